# shellcheck shell=bash disable=SC2016 # the shell's registers
# Whole-run questions with gpu-questions on and off, for a mock device or a real one.

# shellcheck source=tests/gpu_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/gpu_lib.sh"

# record_questions TRACE TURNS: makes it $TRACE.
record_questions() {
    [[ -x debug_questions ]] || compile programs/debug_questions.c
    expect 0 "$WARPBACK" record -o "$1" -- ./debug_questions "$2"
    TRACE=$1
}

# ask SWITCH COMMAND...: has $ASKER run them on $TRACE. Its answers are left in ./answers-SWITCH, and
# its figures in ./figures-SWITCH, as JSON.
ask() {
    local switch=$1 commands=() command own='^warpback: (order search|searched|kept|asked) on the'
    shift
    for command; do commands+=(-ex "$command"); done
    expect 0 "$ASKER" debug --batch --statistics "--$switch=gpu-questions" "${commands[@]}" "$TRACE"
    sed -E "/$own|the CPU took over the questions/d" stdout stderr >"answers-$switch"
    awk '/searched on the CPU/ { printf "{\"searched\": %s", $6 }
         /kept on the GPU/ { printf ", \"cuts\": %s, \"kept\": %s", $6, $11 }
         /asked on the GPU/ { printf ", \"questions\": %s, \"segments\": %s", $6, $8
                              printf ", \"skipped\": %s, \"unverified\": %s", $11, $14 }
         END { print "}" }' stderr >"figures-$switch"
}

# expect_figures FILTER: of the last run with the switch on. `.off` is what one without it searched.
expect_figures() {
    jq -s '.[0] + {off: .[1].searched}' figures-enable figures-disable >figures
    expect_json figures "$1"
}

# agree REGEX FILTER COMMAND...: the answers are the same with the switch on and off, some line of
# them matches, and the figures pass the filter.
agree() {
    local regex=$1 filter=$2
    shift 2
    ask disable "$@"
    ask enable "$@"
    expect_same answers-disable answers-enable
    expect_match answers-enable "$regex"
    ! grep 'took over' stderr || fail "the device failed"
    expect_figures ".questions > 0 and ($filter)"
}

# stops COUNT FILTER COMMAND: as agree, for a run through every stop of a breakpoint or watchpoint
# to the end, and one back to the start. There are COUNT each way.
stops() {
    local moves=() i
    for ((i = 0; i <= $1; i++)); do
        moves=(continue position "${moves[@]}" reverse-continue position)
    done
    agree . "$2" "$3" "${moves[@]}"
    i=$(grep -cE '^(Thread .* hit )?(Breakpoint 1,|(Old v|V)alue =)' answers-enable || true)
    ((i == 2 * $1)) || fail "$3: $i stops, not $((2 * $1))"
}

try_history() {
    agree 'on_signal = 10$' '.segments >= 1 and .searched < .off / 2' 'history rare'
    agree 'work = 250$' '.segments >= 2' 'history often[2]'
    agree 'write' '.searched < .kept / 100' 'history untouched'
    agree 'work reads read_once = 7' '.searched < .off / 10' 'accesses read_once'
    echo "What lanes do not run themselves"
    agree 'work = 7$' '.searched < .off / 10' 'history by_x87'
    agree 'work = 6$' '.segments >= 1' 'history by_atomics'
    agree 'sent' '.searched < .off / 10' 'history by_kernel' 'accesses to_kernel'
    agree ' = \{\[[0-9]+ \.\.\. [0-9]+\] = ' '.searched < .off / 10' 'history signal_stack'
    agree 'work = 1$' '.unverified > 0' 'history in_other_mode'
}

try_stops() {
    echo "Calls, in two processes"
    agree 'seldom \(who=1000\) = 1010' '.questions == 1 and .segments >= 2' 'calls seldom'
    agree 'visit \(round=199, who=200.*= 250' '.questions == 1' 'calls visit'
    echo "Watchpoints"
    stops 4 '.questions == 1 and .searched < .off / 2' 'watch rare'
    stops 1 '.searched < .off / 10' 'rwatch read_once'
    stops 1 '.searched < .off / 10' 'watch by_kernel'
    stops 1 '.skipped > 0' 'watch often[1] if often[1] == 150'
    agree 'New value = 0' '.segments >= 3' 'break work' continue delete 'watch *page' continue \
        'goto end' reverse-continue position
    agree 'Watchpoint 1' '.skipped > 0' 'watch signal_stack' continue position 'goto end' \
        reverse-continue position
    stops 3 '.searched < .off / 10' 'break *&fused_branch'
    stops 1 '.skipped > 0' 'break *&fused_branch if $rdi == 1'
}

try_conditions() {
    local test
    echo "Conditions that lanes test"
    for test in '3 round == 77' '1 round >= 199 && who > 100' '3 balance < -148' '0 $edi < 0' \
        '1 who != 0 && who <= 100 && $rdx == -1' "2 \$edi < 2 && who == 'd'" '0 round == 200' \
        '3 round == 0 && balance > -1'; do
        stops "${test%% *}" '.questions == 1 and .searched < .off / 10' "break visit if ${test#* }"
    done
    echo "And those that they leave to the CPU"
    for test in '3 round + 1 == 78' '2 round == 5 && who == 0 || round == 190 && who == 200' \
        '1 round == 9 && who == 0 && often[0] == 50' '3 round == 50 + 1' '0 who == 256' \
        '3 balance > 18446744073709551614u'; do
        stops "${test%% *}" '.questions == 1' "break visit if ${test#* }"
    done
    agree 'Division by zero' true 'break visit if round == 77 && 1 / (round - 77)' continue position
}

# try_questions WARPBACK
try_questions() {
    ASKER=$1
    record_questions short.wb 1000
    try_history
    try_stops
    try_conditions

    echo "Later questions cut nothing again"
    agree . '.questions == 1' 'calls seldom'
    local first
    first=$(<figures-enable)
    agree . ".questions == 4 and .cuts == $first.cuts and .kept == $first.kept" 'calls seldom' \
        'history rare' 'accesses read_once' 'history rare' 'break visit if round == 3' continue

    echo "A branch has no sieve, but one that was saved does"
    agree . '.questions == 1' 'break seldom' continue 'set var untouched = 9' 'history untouched' \
        delete continue
    ask disable 'break seldom' continue 'set var untouched = 9' delete continue 'save branch.wb'
    TRACE=branch.wb agree '= 9$' '.skipped > 0' 'history untouched'

    echo "Unasked, it takes over only a condition that keeps the CPU long"
    compile programs/debug_hot.c
    expect 0 "$WARPBACK" record -o hot.wb -- ./debug_hot
    expect 0 "$ASKER" debug --batch --statistics -ex 'history total' -ex 'break visit if round == 2' \
        -ex continue hot.wb
    expect_match stdout 'visit \(round=2\)'
    ! grep 'asked on the GPU' stderr || fail "a quick question went to the GPU"
    expect 0 "$ASKER" debug --batch --statistics -ex 'break visit if round == 1900000' -ex continue \
        hot.wb
    expect_match stdout 'visit \(round=1900000\)'
    expect_match stderr 'asked on the GPU: 1 questions'

    echo "Segments that are long enough to search side by side"
    record_questions long.wb 40000
    stops 3 '.searched < .off / 100' 'break visit if round == 190'
    stops 2 '.skipped > 0' 'break visit if round + who == 110 && who < 200'
    agree 'work = 250$' '.segments >= 1' 'history often[2]' 'history often[2]' 'calls seldom'
}
