# A branch's input comes from the trace, in any sizes; what was never recorded stops it.
. "$(dirname "$0")/../branch_lib.sh"

compile programs/branch_input.c -O0 -w
seq 3000 >data
seq 1000 9000 >large
touch unread
echo 'first second' | "$WARPBACK" record -o run.wb ./branch_input >recorded || skip "no loopback interface"
rm branch_input data large own

for size in 7 4096; do
    alter run.wb 'tbreak main' continue "set var piece = $size"
    sed "s/^own 100/own $size/" recorded | expect_same - stdout
done
expect_verified branch.wb
expect 0 "$WARPBACK" io --extract=own branch.wb
expect_match stdout '^4096$'
[[ ! -e own ]] || fail "the branch made a file"

# From the first instruction, through the dynamic linker; and again from within that branch.
alter run.wb "set var \$r15 = \$r15" 'break digest' continue continue delete 'set var piece = 9'
sed "s/^own 100/own 9/" recorded | expect_same - stdout

# stops_with VARIABLE=VALUE REASON
stops_with() {
    expect 0 "$WARPBACK" debug --batch -ex 'tbreak main' -ex continue -ex "set var $1" -ex continue run.wb
    expect_match stdout "^The branch stops here: thread 1 $2"
}
stops_with lines=2 'waits for more input from pipe:.*, which was never recorded'
stops_with header=5 'reads .*/large at offset 4, which was never recorded'
stops_with extra=1 'opens unread, which the recording never did'

# It does not matter where a call's paths and structures lie.
compile programs/branch_straddle.c -O0
printf abcd >input
record branch_straddle
alter branch_straddle.wb "set var \$r15 = \$r15"
expect_same - stdout <<<'4 abcabc'
