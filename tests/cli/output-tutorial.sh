# docs/output-tutorial.md is what its commands print, but for addresses and counts.
. "$(dirname "$0")/../debug_lib.sh"
need_gcc_12

split_tutorial output-tutorial.md
cp "$TOP/examples/invoice.c" .
follow block1 0 || expect_same wanted got
sed -E 's/^\(warpback [0-9:]+\) /> /' block[2-5] | as_transcript | transcript invoice.wb
follow block6 0 || expect_same wanted got

# The command that locate gives does what it says.
tail -n 1 stdout >given
bash given >session
expect_match session '^3 kinds, total 264$'
