# The trace of a recorder that was killed opens, says so, and replays what it had stored. The
# program dies with it, or has not been touched yet. tests/slow/kills.sh tries many more moments.
. "$(dirname "$0")/../lib.sh"
. "$TOP/tests/failure_lib.sh"

mkfifo never
exec 3<>never
"$WARPBACK" record -o t.wb sh -c 'seq 3; echo waiting; read -r line' <never >recorded 3>&- &
recorder=$!

# A copy is not locked, so it shows how far the commits have come.
until grep -q waiting recorded && cp t.wb copy.wb &&
    [[ $("$WARPBACK" replay copy.wb 2>/dev/null) == *waiting ]]; do
    kill -0 $recorder
    sleep 0.1
done
expect 2 "$WARPBACK" info t.wb
expect_match stderr 'still being recorded'
kill -KILL $recorder
wait $recorder || true

expect 0 "$WARPBACK" info t.wb
expect_match stdout '^Incomplete: +the recorder did not finish'
expect_match stdout '^End: +still running'
expect 0 "$WARPBACK" info --format=json t.wb
expect_json stdout '(.complete | not) and .processes == 2 and .exit_status == null'
"$WARPBACK" replay t.wb >stdout 2>stderr || true
expect_same recorded stdout
expect_match stderr 'incomplete'

# Threads that make no system call are logged too, and one that is blocked hides no race.
shows_race() {
    cp t.wb copy.wb && { "$WARPBACK" check --only=data-race --format=json copy.wb || true; } >stdout &&
        [[ $(jq '.faults != []' stdout) == true ]]
}
"$WARPBACK" record -f -o t.wb ./endless race >recorded &
recorder=$!
eventually grep -q raced recorded
until shows_race; do sleep 0.4; done
kill -KILL $recorder
wait $recorder || true
eventually none_survive
expect 1 "$WARPBACK" check --format=json t.wb
expect_json stdout '[.faults[].variable] == ["racy"] and .verified == .intervals'
expect 0 "$WARPBACK" debug --batch -ex timeline -ex 'thread 3' -ex 'info threads' t.wb
expect 0 "$WARPBACK" info -v --format=json t.wb
expect_json stdout '.seconds > 0'

# A write that has not returned is in no log, so nothing that came after it may be given as if it
# came next. Reading one byte shows that dd's write has begun.
mkfifo full
exec 4<>full
"$WARPBACK" record -f -o t.wb sh -c 'echo early | tee file
    dd if=/dev/zero of=full bs=1M count=1 &
    dd if=full of=/dev/null bs=1 count=1 status=none; echo late >>file; echo late; read -r line' \
    <never >recorded 3>&- 4>&- &
recorder=$!
is_stored() {
    cp t.wb copy.wb && "$WARPBACK" debug --batch -ex 'calls write' copy.wb >stdout 2>stderr &&
        (($(grep -c '^1:' stdout) == 2))
}
eventually grep -q late recorded
eventually is_stored
expect_match stderr 'this list may have holes'
kill -KILL $recorder
wait $recorder || true
expect 0 "$WARPBACK" replay t.wb
expect_same <(echo early) stdout
expect 0 "$WARPBACK" io --extract=file t.wb
expect_same <(echo early) stdout
expect 0 "$WARPBACK" debug --batch -ex 'goto 1:100' t.wb
expect_same /dev/null stderr
expect 0 "$WARPBACK" debug --batch -ex continue -ex reverse-stepi t.wb
expect_same <(echo early) <(grep -x 'early\|late' stdout)
[[ $(grep -c 'log breaks off before here' stderr) == 1 ]] || fail "$(<stderr)"

# Only a SIGKILL that the program did not ask for cuts it off.
expect 137 "$WARPBACK" record -f -o t.wb sh -c '/bin/sh -c "kill -KILL $$"; exit 1'
expect 0 "$WARPBACK" info t.wb
expect_match stdout '^Incomplete: +the program was killed from outside'
expect 0 "$WARPBACK" run --repeat=2 sh -c '/bin/sh -c "kill -KILL $$"; exit 1'
expect_match stderr 'run 2 died of signal 9'
expect 137 "$WARPBACK" record -f -o t.wb sh -c 'kill -KILL $$'
expect 0 "$WARPBACK" info --format=json t.wb
expect_json stdout '.complete and .signal == 9'

for n in 1 3 6; do
    cp old.wb t.wb
    failing store:$n "$WARPBACK" record -f -o t.wb true
    cmp old.wb t.wb
done
kill_in_ring 100
kill_each_attach ptrace 45
