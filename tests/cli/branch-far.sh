# A branch is run only as far as each move needs, and starts without replaying what does not last.
. "$(dirname "$0")/../branch_lib.sh"
need_gcc_12

compile programs/branch_endless.c -O0
record branch_endless

# With this limit, running the branch to its end would take hours.
transcript branch_endless.wb <<'END'
> start
Temporary breakpoint 1 at 0x...: file branch_endless.c, line 33.
Temporary breakpoint 1, main () at branch_endless.c:33
33 spin(10);
> set limit 100000000000000
> set var step = 0
[Branch 1 starts at 1:N]
> next
34 spin(2000000);
> step
spin (rounds=2000000) at branch_endless.c:15
15 int count = 0;
> stepi 10002
spin (rounds=2000000) at branch_endless.c:16
16 while (count < rounds)
> finish
Run till exit from #0 spin (rounds=2000000) at branch_endless.c:16
main () at branch_endless.c:35
35 pthread_create(&other, NULL, work, (void *)2);
Value returned is $1 = 2000000
> branches
 0 the recording: exits with status 0
* 1 from 0 at 1:N, set var step = 0: has not been run to its end
END
expect 0 "$WARPBACK" debug --batch -ex start -ex 'set limit 100000000000000' -ex 'set var step = 0' \
    -ex 'next 3' -ex 'break milestone thread 1' -ex next -ex 'continue 8' branch_endless.wb
[[ $(grep -c '^thread 1 round 0$' stdout) == 8 ]] || fail "not 8 rounds: $(cat stdout)"

# No stop and no output is lost or repeated when a branch is run further.
commands=()
for _ in {1..13}; do commands+=(-ex continue); done
expect 0 "$WARPBACK" debug --batch -ex start -ex 'set var step = 1' -ex 'break milestone' \
    "${commands[@]}" branch_endless.wb
printf '%s\n' {1,2}' '{0..5} >wanted
sed -nE 's/.*Breakpoint 2, milestone \(thread=(.), round=(.).*/\1 \2/p' stdout | sort >got
expect_same wanted got
sed -nE 's/^thread (.) round (.)$/\1 \2/p' stdout | sort >got
expect_same wanted got
expect_match stdout 'exited normally'

# Running to the breakpoint makes the index, by which most threads are then skipped.
compile programs/long_past.c
"$WARPBACK" record -o past.wb ./long_past 16 <"$TOP/README.md" >recorded
alter past.wb 'break ready' continue 'set var reads_log = 0'
expect_same recorded stdout
alter past.wb 'break ready' continue 'set var reads_log = 0' 'stepi 1000' 'set var reads_log = 1'
echo '64 bytes, right' >>recorded
expect_same recorded stdout
