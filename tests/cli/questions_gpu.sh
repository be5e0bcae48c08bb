# Whole-run questions on a real GPU have the CPU's answers.
. "$(dirname "$0")/../questions_lib.sh"
need_gpu
try_questions "$WARPBACK"
