# Breakpoints, watchpoints and stepping, forwards and backwards.
. "$(dirname "$0")/../debug_lib.sh"
need_gcc_12

compile programs/debug_steps.c -O0
record debug_steps <<<abc

transcript debug_steps.wb <<'END'
> tbreak main
Temporary breakpoint 1 at 0x...: file debug_steps.c, line 43.
> continue
Temporary breakpoint 1, main () at debug_steps.c:43
43 int product = factorial(4);
> next 10
44 struct pair half = halve(product + 1);
45 signal(SIGUSR1, on_signal);
46 raise(SIGUSR1);
47 if (!setjmp(escape))
48 give_up();
main () at debug_steps.c:47
47 if (!setjmp(escape))
50 for (int i = 0; i < 100000; i++) total += i & 1;
52 total = 50000;
53 total = read(STDIN_FILENO, input, 3);
54 return half.whole - abs(-12);
> info locals
product = 24
half = {whole = 12, real = 12.5}
> reverse-next 8
53 total = read(STDIN_FILENO, input, 3);
52 total = 50000;
50 for (int i = 0; i < 100000; i++) total += i & 1;
47 if (!setjmp(escape))
48 give_up();
47 if (!setjmp(escape))
46 raise(SIGUSR1);
45 signal(SIGUSR1, on_signal);
> reverse-step 2
halve (n=25) at debug_steps.c:29
29 }
28 return result;
> reverse-finish
Run back to call of #0 halve (n=25) at debug_steps.c:28
0x... in main () at debug_steps.c:44
44 struct pair half = halve(product + 1);
> print *(unsigned char *)$pc
$1 = 232 '\350'
> step
halve (n=25) at debug_steps.c:27
27 struct pair result = {n / 2, n / 2.0};
> finish
Run till exit from #0 halve (n=25) at debug_steps.c:27
0x... in main () at debug_steps.c:44
44 struct pair half = halve(product + 1);
Value returned is $2 = {whole = 12, real = 12.5}
> list 31,33
31 static void on_signal(int number)
32 {
33 signals += number;
END

transcript debug_steps.wb <<'END'
> break factorial if missing
warpback: No symbol "missing" in current context
> break factorial if n % 2 == 0
Breakpoint 1 at 0x...: file debug_steps.c, line 20.
> continue 2
Breakpoint 1, factorial (n=2) at debug_steps.c:20
20 if (n <= 1)
> checkpoint
Checkpoint 1 at 1:N
> backtrace 2
#0 factorial (n=2) at debug_steps.c:20
#1 0x... in factorial (n=3) at debug_steps.c:22
(More stack frames follow...)
> reverse-continue
Breakpoint 1, factorial (n=4) at debug_steps.c:20
20 if (n <= 1)
> next 2
22 return n * factorial(n - 1);
Breakpoint 1, factorial (n=2) at debug_steps.c:20
20 if (n <= 1)
> calls factorial
1:N factorial (n=4) = 24
1:N factorial (n=3) = 6
1:N factorial (n=2) = 2
1:N factorial (n=1) = 1
> calls give_up
1:N give_up () never returns
> disable 1
> watch total if total >= 300
Watchpoint 2: total
> rwatch signals
Read watchpoint 3: signals
> watch input
Watchpoint 4: input
> continue
Read watchpoint 3: signals
Value = 0
0x... in on_signal (number=10) at debug_steps.c:33
33 signals += number;
> continue
Watchpoint 2: total
Old value = 299
New value = 300
0x... in main () at debug_steps.c:50
50 for (int i = 0; i < 100000; i++) total += i & 1;
> rollback 1
factorial (n=2) at debug_steps.c:20
20 if (n <= 1)
> delete 1 2 3
> info breakpoints
Num Type Disp Enb Address What
4 watchpoint keep y 0x... input
END

# The kernel's write is the only one. The store of an equal value is no change, but it is a write.
expect 0 "$WARPBACK" debug --batch -ex 'watch input' -ex c -ex rc -ex "x/i \$pc" -ex 'history input' \
    debug_steps.wb
expect_match stdout '^New value = "abc\\000'
expect_match stdout '^Old value = "abc\\000'
expect_match stdout '^=> .*syscall$'
expect_match stdout '^1:[0-9]+ .* = "abc\\000'
expect 0 "$WARPBACK" debug --batch -ex 'watch total' -ex 'goto end' -ex 'rc 2' debug_steps.wb
expect_match stdout '^New value = 49999'

# Registers are the same however a position is reached.
expect 0 "$WARPBACK" debug --batch -ex 'break halve' -ex c -ex position -ex 'info registers' debug_steps.wb
position=$(grep -E '^1:[0-9]+$' stdout)
grep -E '^(r|eflags)[a-z0-9]* ' stdout >first
expect 0 "$WARPBACK" debug --batch -ex "goto $position" -ex 'stepi 1000' -ex 'reverse-stepi 999' \
    -ex rsi -ex 'info registers' debug_steps.wb
grep -E '^(r|eflags)[a-z0-9]* ' stdout >second
expect_same first second
expect_match first '^rdi +0x19 +25$'
expect_match first '^rip .*<halve\+'

expect 0 "$WARPBACK" debug --batch -ex 'break halve' -ex c -ex disassemble debug_steps.wb
expect_match stdout '^ +0x[0-9a-f]{16} <\+0>:.push %rbp$'
expect_match stdout '^=> 0x[0-9a-f]{16} <\+[1-9]'

transcript debug_steps.wb <<'END'
> break halve
Breakpoint 1 at 0x...: file debug_steps.c, line 27.
> break factorial
Breakpoint 2 at 0x...: file debug_steps.c, line 20.
> run
Breakpoint 2, factorial (n=4) at debug_steps.c:20
20 if (n <= 1)
> clear 20
Deleted breakpoint 2
> clear factorial
warpback: No breakpoint at factorial
> advance 21
factorial (n=1) at debug_steps.c:21
21 return 1;
> up 3
#3 0x... in factorial (n=4) at debug_steps.c:22
22 return n * factorial(n - 1);
> advance 52
0x... in main () at debug_steps.c:43
43 int product = factorial(4);
> advance 52
Breakpoint 1, halve (n=25) at debug_steps.c:27
27 struct pair result = {n / 2, n / 2.0};
> delete
> up
#1 0x... in main () at debug_steps.c:44
44 struct pair half = halve(product + 1);
> advance 52
main () at debug_steps.c:52
52 total = 50000;
> info breakpoints
No breakpoints or watchpoints.
END

# These pass millions of rounds and calls, which must not be taken one at a time.
compile programs/debug_loops.c -O0 -DROUNDS=3000000 -DDEPTH=29
record debug_loops
transcript debug_loops.wb <<'END'
> advance 32
main () at debug_loops.c:32
32 add(i);
> until
31 for (long i = 1; i <= ROUNDS; i++)
> until
33 add(fibonacci(DEPTH));
> print total
$1 = 4500001500000
> step
fibonacci (n=29) at debug_loops.c:13
13 int sum = n < 2 ? n : 0;
> until 16
fibonacci (n=29) at debug_loops.c:16
16 add(0);
> print sum
$2 = 514229
> until 13
main () at debug_loops.c:33
33 add(fibonacci(DEPTH));
> until nowhere
warpback: Function "nowhere" not defined
> info line *0
warpback: No program or library holds address 0x0
END
expect 0 "$WARPBACK" debug --batch -ex start -ex finish -ex 'info line 33' -ex 'info line 34' debug_loops.wb
expect_match stdout 'exited normally'
expect_match stdout "^Line 34 .* starts at address $(sed -n 's/^Line 33 .* ends at \(0x[0-9a-f]*\).*/\1/p' stdout) <main"

compile programs/debug_long_lines.c -O0
record debug_long_lines
transcript debug_long_lines.wb <<'END'
> advance work
work (rounds=5000000) at debug_long_lines.c:23
23 total++;
> next 4
24 add_all(rounds);
25 total++;
26 for (long i = 1; i <= rounds; add(i++)) {
28 total++;
> print total
$1 = 25000005000228
> reverse-next
26 for (long i = 1; i <= rounds; add(i++)) {
> print total
$2 = 12500002500115
> reverse-next 2
25 total++;
24 add_all(rounds);
> print total
$3 = 1
> step
add_all (rounds=5000000) at debug_long_lines.c:17
17 for (long i = 1; i <= rounds; i++)
> finish
Run till exit from #0 add_all (rounds=5000000) at debug_long_lines.c:17
work (rounds=5000000) at debug_long_lines.c:25
25 total++;
> print total
$4 = 12500002500114
END
expect 0 "$WARPBACK" debug --batch -ex 'advance work' -ex 'next 2' -ex 'reverse-stepi 5' \
    -ex reverse-finish -ex 'print total' -ex 'print rounds' debug_long_lines.wb
expect_match stdout '^Run back to call of #0 .*add_all'
[[ $(tail -n 2 stdout | cut -d ' ' -f 3 | paste -sd ' ') == '1 5000000' ]] || fail "$(<stdout)"

# The symbols of these are code that picks a version. The shared library also has an old memcpy.
for linking in -static -pie; do
    compile programs/debug_indirect.c -O0 $linking
    record debug_indirect
    expect 0 "$WARPBACK" debug --batch -ex start -ex 'break memcpy' -ex 'break strlen' -ex continue \
        -ex "print \$rdx" -ex continue -ex finish -ex "print \$rax" debug_indirect.wb
    [[ $(sed -n 's/^[$][0-9] = //p' stdout | paste -sd ' ') == '8 7' ]] || fail "$(<stdout)"
done
expect 0 "$WARPBACK" debug --batch -ex 'calls time' debug_indirect.wb
[[ $(wc -l <stdout) == 1 ]] || fail "$(<stdout)"
expect 1 "$WARPBACK" debug --batch -ex 'break wcsrchr' debug_indirect.wb
expect_match stderr 'the trace does not show one being chosen'
