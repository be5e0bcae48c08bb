#!/bin/bash
# slice, origin, prune and sbreak.
. "$(dirname "$0")/../debug_lib.sh"
need_gcc_12
export OMP_WAIT_POLICY=passive

# marked_slices NAME FLAG...: the slice of each variable a to h has the lines that are marked with
# it, and no others but the openings of functions, where parameters are stored.
marked_slices() {
    local name=$1 source=$TOP/tests/programs/$1.c variable commands=()
    compile "programs/$name.c" "${@:2}"
    record "$name" <"$source"
    for variable in {a..h}; do commands+=(-ex "slice $variable" -ex "print/c '$variable'"); done
    expect 0 "$WARPBACK" debug --batch -ex 'goto end' "${commands[@]}" "$name.wb"
    awk 'FILENAME != "stdout" { opens[FNR] = $0 == "{"; next }
         match($0, /\.c:[0-9]+ /) && !opens[n = substr($0, RSTART + 3) + 0] { lines[n] }
         /^\$/ { for (n in lines) print substr($NF, 2, 1), n; delete lines }' "$source" stdout | sort >got
    for variable in {a..h}; do
        sed -nE "\,// ([a-h] )*$variable\b,=" "$source" | sed "s/^/$variable /"
    done | sort >wanted
    expect_same wanted got
}

marked_slices slice_basics -O0
marked_slices slice_basics -O2
marked_slices slice_frames -O2
marked_slices slice_threads -O2 -fopenmp
marked_slices slice_threads -O0 -fopenmp

transcript slice_threads.wb <<'END'
> break through_growth
Breakpoint 1 at 0x...: file slice_threads.c, line 111.
> continue
Breakpoint 1, through_growth () at slice_threads.c:111
111 int *block = malloc(1 << 20); // h
> origin a
1:N slice_threads.c:35 across_threads copied it
2:N slice_threads.c:24 produce computed it
24 handed = *(int *)argument * 11; // a
> origin c
1:N slice_threads.c:56 from_input copied it
1:N slice_threads.c:55 from_input read it from slice_threads.c, at offset 3
55 noise = fread(text, 1, sizeof text, stdin); // c
> origin seed
It is the initial value of seed: the trace shows no write of it.
> next
112 block[5] = seed * 41; // h
> origin block
1:N slice_threads.c:111 through_growth got it from the allocator
111 int *block = malloc(1 << 20); // h
END
expect 0 "$WARPBACK" debug --batch -ex 'goto end' -ex 'origin b' slice_threads.wb
expect_match stdout ':47 across_processes read it from pipe:'
expect_match stdout '^3:[0-9]+ .*:46 across_processes copied it$'
expect_match stdout '^1:[0-9]+ .*:43 across_processes computed it$'

for level in -O2 -O0; do
    compile programs/slice_session.c $level
    expect 139 "$WARPBACK" record --force -o session.wb ./slice_session crash
    # However many updates the race lost, each that counted is in the slice and no other is.
    counter=$(tail -n 1 stdout)
    expect 0 "$WARPBACK" debug --batch -ex 'goto end' -ex 'slice counter' -ex 'origin cell' session.wb
    expect_match stdout ":24 bump at .* and $((counter - 3)) more$"
    expect_match stdout ':45 main made it from a constant$'

    expect 0 "$WARPBACK" debug --batch -ex 'break 34' -ex continue -ex 'set var off = 1' \
        -ex 'break show' -ex 'continue' -ex 'slice price' session.wb
    [[ $(sed -nE 's/.*\.c:([0-9]+) [a-z]+ at .*/\1/p' stdout | xargs) == '34 30' ]] ||
        fail "$level, on a branch: $(cat stdout)"
    expect_match stdout '^It goes back to the alteration at 1:[0-9]+\.$'

    # At -O2 these are in registers, the second time in those of a caller.
    for move in 'break 34;continue' 'break show;continue;up'; do
        tr ';' '\n' <<<"$move;slice gross - off;prune off" >commands
        expect 0 "$WARPBACK" debug --batch -x commands session.wb
        [[ $(sed -nE 's/.*\.c:([0-9]+) [a-z]+ at .*/\1/p' stdout | grep -vx 11 | xargs) == '32 13 12 30 30' ]] ||
            fail "$level, $move: $(cat stdout)"
    done
done

transcript session.wb <<'END'
> sbreak
warpback: There is no slice yet. Try "slice EXPR"
> slice 3 + 4
warpback: it is a constant here: no register or memory holds it
> slice price
warpback: the slice is empty: no line of the program has a part in it
> tbreak 36
Temporary breakpoint 1 at 0x...: file slice_session.c, line 37.
> continue
Temporary breakpoint 1, main (argc=2, argv=0x...) at slice_session.c:37
37 for (int i = 0; i < 2; i++)
> slice price
slice_session.c:34 main at 1:N
slice_session.c:32 main at 1:N
slice_session.c:13 discount at 1:N
slice_session.c:12 discount at 1:N
slice_session.c:11 discount at 1:N
slice_session.c:30 main at 1:N
> sbreak
Breakpoint 2 at the 6 lines of the slice.
> prune 31
warpback: 31 is not in the slice
> prune slice_session.c:12
slice_session.c:34 main at 1:N
slice_session.c:32 main at 1:N
slice_session.c:13 discount at 1:N
slice_session.c:11 discount at 1:N
slice_session.c:30 main at 1:N
> prune discount
slice_session.c:34 main at 1:N
slice_session.c:32 main at 1:N
slice_session.c:30 main at 1:N
> prune gross
slice_session.c:34 main at 1:N
slice_session.c:32 main at 1:N
> info slice 32
1:N slice_session.c:32 main
> reverse-continue 2
Breakpoint 2, main (argc=2, argv=0x...) at slice_session.c:32
32 int off = discount(base);
END

expect 0 "$WARPBACK" debug --batch -ex 'goto end' -ex slice session.wb
[[ $(sed -nE 's/.*\.c:([0-9]+) main at .*/\1/p' stdout | xargs) == '46 45 44 29' ]] ||
    fail "the slice of the crash: $(cat stdout)"
