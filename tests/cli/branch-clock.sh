# An unaltered branch reads the recorded times, even where the kernel's updates cut into readings.
. "$(dirname "$0")/../branch_lib.sh"

no_change="set var \$r15 = \$r15"
compile programs/branch_clock.c -O0 -Wl,-z,now

# Threads take turns in the middle of readings, and read the counter right after them.
expect 0 "$WARPBACK" record -o both.wb ./branch_clock both
mv stdout recorded
alter both.wb 'tbreak main' continue "$no_change"
expect_same recorded stdout

# Readings that were made twice before the branch do not shift those after it.
record branch_clock
mv stdout recorded
alter branch_clock.wb 'tbreak finish' continue "$no_change"
expect_same recorded stdout

# The last sample before each update: its length and first position, the longest first.
{
    echo 'break after_update'
    for _ in {1..50}; do
        printf '%s\n' continue 'tbreak sample' reverse-continue position finish position continue
    done
} >commands
expect 0 "$WARPBACK" debug --batch -x commands branch_clock.wb
sed -n 's/^1:\([0-9]*\)$/\1/p' stdout | paste - - | awk '{ print $2 - $1, $1 }' | sort -rn >samples
[[ $(wc -l <samples) == 50 ]] || fail "some samples are missing"
read -r usual _ < <(tail -n 1 samples)
read -r _ first < <(awk -v usual="$usual" '$1 > usual + 10' samples | tail -n 1) ||
    skip "no update cut into a reading"

# digest_from COUNT [COMMAND]: prints the digest a few samples later.
digest_from() {
    expect 0 "$WARPBACK" debug --batch -ex "goto 1:$1" -ex "${2:-position}" -ex 'tbreak after_update' \
        -ex continue -ex finish -ex 'print digests[0]' branch_clock.wb
    tail -n 1 stdout
}

digest_from "$first" >wanted
expect_match wanted '= [0-9]+$'
for ((count = first; count < first + usual; count += 8)); do
    digest_from "$count" "$no_change" >got
    expect_same wanted got
done
