# Real gdb on a trace whose program is gone: by a pipe, a port and its machine interface.
. "$(dirname "$0")/../debug_lib.sh"
need gdb python3
PATH=$(dirname "$WARPBACK"):$PATH
export DEBUGINFOD_URLS=''


# session STATUS ARG...: runs `warpback gdb ARG...` on the commands of standard input.
session() {
    cat >commands
    expect "$1" "$WARPBACK" gdb "${@:2}" -nx -batch -x commands
    cat stderr >>stdout
}

values() {
    sed -n 's/^[$][0-9]* = //p' stdout >got
    expect_same - got
}

compile programs/debug_shop.cc -O0
expect 134 "$WARPBACK" record -o "a 'trace'.wb" -- ./debug_shop abort
ln "a 'trace'.wb" run.wb
rm debug_shop

session 0 "a 'trace'.wb" <<'END'
break sell if clerk == 100
continue
next 2
print handled
continue
print handled
print item.name
reverse-continue
print handled
delete
tbreak 56
continue
print stock
print $_inferior_thread_count
watch sold
reverse-continue
reverse-step
print price * count
reverse-finish
stepi
reverse-stepi
print *(unsigned char *)$pc == 0xff
print $eflags & 0x200
print $fs_base != 0 && $mxcsr == 0x1f80 && $ftag == 0xffff
print sizeof $ymm15
info all-registers
delete
continue
backtrace
monitor history sold
monitor goto 2:0
monitor position
print $rax
monitor goto start
print sold
END
values <<'END'
100
100
"item 5"
0
std::map with 3 elements = {["item 3"] = 8, ["item 5"] = 8, ["item 8"] = 8}
1
48
true
512
true
32
0
0
END
expect_match stdout '^Old value = 162$'
expect_match stdout '^sold 162$'
expect_match stdout 'received signal SIGABRT'
expect_match stdout '^#[0-9]+ .* main .*debug_shop.cc:64$'
expect_match stdout '^[23]:[0-9]+ .*debug_shop.cc:34 sell = 162$'
expect_match stdout '^2:0$'

# Going backwards by steps moves the thread that the user chose, and no other.
session 0 run.wb <<'END'
tbreak sell if clerk == 100
continue
thread 1
info threads
set $before = $pc
reverse-stepi
print $_thread
stepi
print (long)$pc - (long)$before
END
values <<<$'1\n0'

address=$(sed -n 's/.*"miDebuggerServerAddress": "\(.*\)",/\1/p' "$TOP/docs/gdb.md")
expect 0 python3 "$TOP/tests/programs/debug_machine.py" "${address/\$\{workspaceFolder\}/$PWD}"

# A port is on the loopback address alone.
mkfifo messages
"$WARPBACK" serve --port=0 --goto=end run.wb 2>messages &
server=$!
exec 3<messages
while read -r line <&3 && [[ $line != *listening* ]]; do :; done
expect_match /proc/net/tcp "0100007F:$(printf %04X "${line##*:}") 0+:0+ 0A"
expect 2 "$WARPBACK" serve --port="${line##*:}" run.wb
expect_match stderr 'cannot listen on 127.0.0.1:[0-9]+: Address already in use'
expect 0 gdb -nx -batch -ex "target remote 127.0.0.1:${line##*:}" -ex 'print sold' \
    -ex 'monitor goto start' -ex 'maintenance flush register-cache' -ex 'print sold' \
    -ex 'monitor source messages' -ex 'monitor save copy.wb'
values <<<$'-1\n0'
expect_match stderr '"source" is not for a port'
expect_match stderr '"save" is not for a port'
wait "$server"

compile programs/debug_family.c -O0
record debug_family 7
session 0 debug_family.wb <<'END'
break report
continue
print generation
continue
print generation
monitor goto 2:0
continue
print generation
END
values <<<$'2\n101\n12'
expect_match stdout '^child: 12$'

# Packets that gdb would not send, and files that the trace does not hold.
packet() {
    local sum=0 i
    for ((i = 0; i < ${#1}; i++)); do sum=$((sum + $(printf %d "'${1:i:1}"))); done
    printf '$%s#%02x' "$1" $((sum % 256))
}
{
    printf "junk\$g#00"
    for text in m mffffffffffffffff,ffff pfff Z9,0,1 Hgp1.1 qGetTLSAddr: vFile:pread:7,1,0 \
        "vFile:open:$(printf %s "$PWD/commands" | od -An -v -tx1 | tr -d ' \n'),0,0" 'vCont;s:p1.1' x; do
        packet "$text"
    done
    printf "\$unfinished"
} >packets
expect 0 "$WARPBACK" serve run.wb <packets
[[ $(sed -E 's/#..//g; s/[+$]+/ /g' stdout) == '- E01 E01 E01 E01 E01 E01 F-1,9 F-1,2 E01 ' ]] ||
    fail "$(<stdout)"

# An interrupt between two steps stops the second, and only that one.
{ packet s && packet m0,1 && printf '\3' && packet s && packet s && packet k; } >packets
expect 0 "$WARPBACK" serve run.wb <packets
[[ $(grep -oE '[$]T..' stdout | tr -d '$\n') == T05T02T05 ]] || fail "$(<stdout)"

expect 2 "$WARPBACK" gdb missing.wb
expect 2 "$WARPBACK" serve --goto=9:0 run.wb
expect 127 env PATH=/nowhere "$WARPBACK" gdb run.wb
expect 5 "$WARPBACK" gdb run.wb -nx -batch -ex 'quit 5'
