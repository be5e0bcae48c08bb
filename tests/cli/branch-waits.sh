# A branch's waits end as the kernel's do: their time left, restarts, signal masks and messages.
. "$(dirname "$0")/../branch_lib.sh"

no_change="set var \$r15 = \$r15"
compile programs/branch_waits.c -O0 -w

for name in time_left exact_time_left never_restarted masks messages; do
    expect 0 "$WARPBACK" record -o $name.wb ./branch_waits $name
    mv stdout recorded
    expect_match recorded .
    ! grep -q 'not implemented' recorded || continue # before Linux 5.11
    alter $name.wb 'tbreak main' continue "$no_change"
    expect_same recorded stdout
    expect_verified branch.wb
done

# Messages that were sent before the branch keep their bounds too.
alter messages.wb 'tbreak halfway' continue "$no_change"
expect_same recorded stdout

# The recording's time left is of no use once the time-out is another.
alter exact_time_left.wb 'tbreak exact_time_left' continue 'set var patience = 7'
expect_match stdout '^left (7\.0|6\.9)'
