# Input at each stated limit works. Past it, the refusal names the limit, within a cap on memory
# and processor time that reading all of the input would break.
# shellcheck disable=SC2016
. "$(dirname "$0")/../lib.sh"

need /usr/bin/python3
unset WARPBACK_ENGINE WARPBACK_ENABLE # CUDA alone takes more memory than the cap
cp "$TOP/tests/traces/version-1.wb" t.wb

# repeat N TEXT
repeat() { awk -v n="$1" -v text="$2" 'BEGIN { while (n--) printf "%s", text }'; }

# capped COMMAND...: replay reserves gigabytes that it never touches, so no ulimit can cap memory.
# The peak is checked afterwards instead.
capped() {
    (ulimit -t 10 && exec /usr/bin/python3 -c '
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], close_fds=False)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
sys.exit(status if peak < 128 << 10 else f"it took {peak} KiB")' "$@")
}
flood() { head -c 150M /dev/zero | tr '\0' "$1" || true; }

# Expressions: 200 levels.
expect 0 "$WARPBACK" debug --batch -ex "print $(repeat 199 '(')7$(repeat 199 ')')" t.wb
expect_match stdout '^\$1 = 7$'
nested=("$(repeat 200 '(')7$(repeat 200 ')')" "$(repeat 9000 '!')1" "$(repeat 9000 '0?0:')1"
    "$(repeat 9000 '(int)')1" "$(repeat 9000 'clerks[')" "sizeof(int$(repeat 9000 '[1]'))")
printf 'print %s\n' "${nested[@]}" >script
expect 0 capped "$WARPBACK" debug t.wb <script
[[ $(grep -c 'nested more than 200 deep' stderr) == "${#nested[@]}" ]] || fail "$(<stderr)"

# Lines of the shell: 64 KiB, from wherever they come.
longest="print 10$(repeat 32764 +1)"
printf '%s\r\nprint $ + 1\n' "$longest" >script
expect 0 capped "$WARPBACK" debug -ex "$longest" -x script t.wb < <(cat script)
[[ $(cut -d ' ' -f 3 stdout | xargs) == '32774 32774 32775 32774 32775' ]] || fail "$(<stdout)"
too_long='the line is longer than the limit of 64 KiB$'
expect 1 capped "$WARPBACK" debug --batch -ex "${longest}1" t.wb
expect_match stderr "^warpback: $too_long"
expect 1 capped "$WARPBACK" debug --batch -x <(echo position && flood 1) t.wb
expect_match stderr ":2: $too_long"
expect 2 capped "$WARPBACK" debug t.wb < <(flood ' ' && echo position)
expect_match stderr "^warpback: $too_long"
[[ ! -s stdout ]] || fail "the end of a long line was taken for a command"

# Packets: 128 KiB. The server goes on to the next. These runs of @ add nothing to a checksum.
expect 0 capped "$WARPBACK" serve t.wb < <(
    printf '$qSymbol:%s#21' "$(repeat $((131072 - 8)) @)"
    printf '$qSymbol:%s#61' "$(repeat $((131072 - 7)) @)"
    printf '$' && flood @ && printf '#00$qAttached#8f'
)
too_long='E.the packet is longer than the limit of 128 KiB'
[[ $(sed -E 's/#..//g; s/[+$]+/|/g' stdout) == "|OK|$too_long|$too_long|0" ]] || fail "$(<stdout)"

# Suppressions: 4 MiB a file.
{ repeat 32767 "$(printf %-127s function:nobody)\n" && printf '%-127s\n' kind:data-race; } >rules
expect 0 capped "$WARPBACK" check --engine=cpu --suppressions=rules t.wb
echo >>rules
for file in rules /dev/stdin; do
    expect 2 capped "$WARPBACK" check --suppressions="$file" t.wb < <(flood '\n')
    expect_match stderr 'too long for suppressions: the limit is 4 MiB$'
done
