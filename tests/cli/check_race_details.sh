# A race's report has both values, the locks that were held, the last shared synchronisation and
# where its block was allocated.
. "$(dirname "$0")/../check_lib.sh"
need jq g++

check_case races/data-race_heap_field.c
expect_json stdout '.faults[0] | [.sites[] | [.value, .locks]] | sort ==
    [["-7.25", ["ledger"]], ["2.5", ["audit"]]]'
expect_json stdout '.faults[0].synchronisation | test("^pthread_barrier_wait in thread [12], at ")'
expect_json stdout '.faults[0].related[0] |
    .action == "allocation of 64 bytes" and any(.stack[]; .function == "main")'

check_case races/data-race_vector_element.cc
expect_json stdout '.faults[0] | [.sites[] | [.value, .locks]] | sort == [["1", []], ["2", []]]'
expect_json stdout '.faults[0].synchronisation | test("unlock of table->guard in thread 1, at ")'

check_case races/data-race_printed_buffer.c
expect_json stdout '.faults[0].synchronisation | test("^pthread_create in thread 1, at ")'

check_case races/deadlock_one_thread.c
expect_json stdout '.faults[0].sites[0].action == "lock of queue->lock while holding queue->lock"'

compile programs/sleeping_holder.c
expect 142 "$WARPBACK" record -o holder.wb ./sleeping_holder
expect 0 "$WARPBACK" check --format=json holder.wb
expect_json stdout '.unchecked | length == 1 and (.[0] | test("^whether the wait for lock at 2:"))'

check_case races/crash_wild_pointer.c
expect_json stdout '.faults[0] | .signal == "SIGSEGV" and .address == "0x4141414141414141"'

# An access that forgets the lock is one bug, whoever meets it.
check_case races/data-race_one_writer_many_readers.c
expect_json stdout '.faults[0].sites | length == 3 and .[2].action == "another read of 4 bytes"'

# A bug keeps its id, whichever of its lines meet.
compile programs/racing_lines.c -O0
for order in 012 102 021; do
    expect 0 "$WARPBACK" record -o $order.wb ./racing_lines $order
done
expect 1 "$WARPBACK" check --format=json 012.wb 102.wb 021.wb
jq -s . stdout >reports
expect_json reports '[.[].faults[].id] | length == 3 and (unique | length) == 1'

# A stack is right although other memory has displaced a return address.
compile programs/displaced_frame.c
expect 0 "$WARPBACK" record -o displaced.wb ./displaced_frame
expect 1 "$WARPBACK" check --only=data-race --format=json displaced.wb
expect_json stdout '.faults[0].sites | sort_by(.position) | map([.stack[:3][].function]) ==
    [["inner", "middle", "outer"], ["inner", "middle", "outer"]]'
