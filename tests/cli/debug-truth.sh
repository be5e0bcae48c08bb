# The shell says what gdb says of a live run of the same deterministic program.
. "$(dirname "$0")/../debug_lib.sh"
need gdb clang clang++

# Addresses differ from run to run, as does `side` until it is set, and gdb also gives the values that
# parameters had on entry. It ends a line's code at the next column.
plain() {
    sed -E '0,/^(Temporary b|B)reakpoint [0-9]+, /d; /^$|^\(More stack|^side = /d; s/0x[0-9a-f]{5,}/0x.../g; s/[a-z_]+@entry=//g
            s/ and ends at .*//'
}

# compare PROGRAM [REGEX]: both run ./commands, and agree on the lines that match.
compare() {
    record "$1"
    expect 0 "$WARPBACK" debug --batch -x commands "$1.wb"
    plain <stdout | grep -E "${2:-.}" >ours
    sed '0,/^continue$/s//run/' commands >commands.gdb
    DEBUGINFOD_URLS='' expect 0 gdb -nx -batch -iex 'set debug-file-directory /nowhere' -x commands.gdb "$1"
    plain <stdout | grep -E "${2:-.}" >live
    (($(wc -l <live) > 10)) || fail "$(<live)"
    expect_same live ours
}

cp "$TOP"/tests/programs/debug_{truth.c,containers.cc} .
{
    printf 'break 37\nbreak 52\ncontinue\n'
    for ((i = 0; i < 20; i++)); do
        printf '%s\n' continue 'backtrace 3' 'info locals' up 'info args' 'print seed' \
            'print histogram' 'print/x *root' 'print root->weight * 2' 'print main::keys'
    done
} >commands
for how in 'gcc -gdwarf-4 -O0' 'gcc -gdwarf-5 -O2' 'clang -gdwarf-5 -O0' 'clang -gdwarf-4 -O2' \
    'g++ -x c++ -gdwarf-5 -O0' 'g++ -x c++ -gdwarf-4 -O2' 'clang++ -x c++ -gdwarf-4 -O0' \
    'clang++ -x c++ -gdwarf-5 -O2'; do
    read -ra words <<<"$how"
    "${words[@]}" -o truth debug_truth.c
    echo "$how"
    compare truth
done

{
    printf 'tbreak main\ncontinue\n'
    for ((i = 0; i < 60; i++)); do printf 'step\nstep\nnext\n'; done
} >commands
for compiler in gcc clang; do
    "$compiler" -g -O0 -o truth debug_truth.c
    compare truth '^[0-9]'
done

{
    printf 'break look\ncontinue\nup\n'
    printf 'print all->%s\n' brief empty lengthy points nested queue list map set table wide own
} >commands
for how in 'g++ -O2' 'clang++ -O0 -fstandalone-debug'; do
    read -ra words <<<"$how"
    "${words[@]}" -g -o containers debug_containers.cc
    compare containers
done

cp "$TOP/tests/programs/debug_loops.c" .
printf '%s\n' 'tbreak 32' continue until until 'info line' 'info line 32' 'info line add' \
    'info line 28' "info line *\$pc" 'tbreak fibonacci' continue 'until 15' 'advance 16' 'print n' \
    'until 6' 'until 16' 'print n' 'frame function main' 'until 34' step until until >commands
for compiler in gcc clang; do
    $compiler -g -O0 -DROUNDS=30 -DDEPTH=6 -o loops debug_loops.c
    compare loops
done

# In optimized code, next shows only lines of main, and reverse-next goes back by the same stops.
for compiler in g++ clang++; do
    $compiler -g -O2 -o containers debug_containers.cc
    record containers
    {
        echo start
        for ((i = 0; i < 50; i++)); do printf 'position\nnext\n'; done
        for ((i = 0; i < 50; i++)); do printf 'reverse-next\nposition\n'; done
    } >commands
    expect 0 "$WARPBACK" debug --batch -x commands containers.wb
    grep -E '^1:[0-9]+$' stdout >stops
    expect_same <(head -n 50 stops | tac) <(tail -n 50 stops)
    [[ $(grep -P '^\d+\t' stdout | cut -f 1 | sort -nu | paste -sd ' ') == '39 40 41 42' ]] || fail "$(<stdout)"
done
