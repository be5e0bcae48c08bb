# Whole-run questions on the mock device have the CPU's answers, also if it is small or it fails.
. "$(dirname "$0")/../questions_lib.sh"
need_mock
try_questions "$MOCK"

echo "Whenever the device fails, the CPU takes over"
TRACE=short.wb
questions=('history rare' 'calls seldom' 'break visit if round == 77' continue position)
MOCK_CALLS=calls agree 'round=77' '.questions == 3' "${questions[@]}"
takeovers=0
for ((call = 1; call <= $(<calls); call++)); do
    MOCK_FAIL_AT=$call ask enable "${questions[@]}"
    expect_same answers-disable answers-enable
    takeovers=$((takeovers + $(grep -c 'took over the questions: .*injected failure' stderr || true)))
done
# The last calls only clean up.
((takeovers > call * 3 / 4 && takeovers < call)) || fail "$takeovers of $call failures were told"

MOCK_MEMORY=100 ask enable "${questions[@]}"
expect_same answers-disable answers-enable
expect_match stderr '^warpback: the CPU took over the questions: the GPU has 100 MiB free'
MOCK_TAKEN=1 agree 'round=77' '.kept == 0 and .skipped == 0' "${questions[@]}"

echo "What does not fit is left to the CPU"
compile programs/debug_sweeps.c
TRACE=sweeps.wb
expect 0 "$WARPBACK" record -o $TRACE -- ./debug_sweeps
questions=('history sweeps' 'break swept if sweep == 2' continue position
    'condition 1 sweep == 90' continue position 'condition 1 sweep == 3' reverse-continue position)
MOCK_MEMORY=2000 agree 'main = 100$' '.searched < .off' "${questions[@]}"
whole=$(jq .kept figures)
MOCK_MEMORY=256 agree 'sweep=90' ".cuts == 1 and .kept > $whole / 4 and .kept < $whole * 3 / 4" \
    "${questions[@]}"
