#!/bin/bash
# check --against: a sample of the cases, its report, and traces that cannot be compared.
# tests/slow/dependences.sh has every case, in every build.
. "$(dirname "$0")/../dependence_lib.sh"
need gcc jq

compare_case clean_omp_by_hand.c other -O2
compare_case clean_omp_ordered.c other -O2
compare_case clean_omp_straddled_parts.c same -O2
compare_case clean_work_queue.c same -O0
compare_case clean_bounded_buffer.c other -O2
compare_case dependence_omp_previous_element.c other -O2
compare_case dependence_omp_compaction.c same -O0
compare_case dependence_omp_first_comes_last.c other -O2
compare_case dependence_check_then_act.c other -O2
compare_case dependence_lost_deposit.c other -O0
expect_json stdout '.faults[0].summary | test("update of balance is lost")'

# A fault needs no difference in the output.
compare_case dependence_omp_prefix_sum.c other -O0
expect_json stdout 'has("output_difference") and .output_difference == null'
expect_json stdout '.faults[0].notes[-1] | test("stores [0-9]+ in prefix.[0-9]+.; the sequential run has")'
mv sequential.wb unrelated.wb

# Locks hide it from the other checks. The report says where the output departs.
compare_case dependence_carried_state.c other -O2
expected=$("$WARPBACK" replay sequential.wb) actual=$("$WARPBACK" replay parallel.wb)
offset=$(($(cmp -l <(echo "$expected") <(echo "$actual") 2>/dev/null | awk 'NR == 1 { print $1 }' || true) - 1))
expect_json stdout ".output_difference == {stream: \"stdout\", offset: $offset, line: 1,
                                           expected: \"$expected\", actual: \"$actual\"}"
expect 1 "$WARPBACK" check --against=sequential.wb parallel.wb
expect_match stdout '^Fault 1: dependence: state passes between threads in another order'
expect_match stdout "^The output first differs at byte $offset of standard output, in line 1: \"$actual\""
expect_match stdout ': 1 fault '

expect 2 "$WARPBACK" check --against=parallel.wb sequential.wb
expect_match stderr 'cannot be compared with parallel.wb: .*swapped'
expect 2 "$WARPBACK" check --against=unrelated.wb parallel.wb
expect_match stderr 'cannot be compared with unrelated.wb: .*in common'
expect 0 "$WARPBACK" check --only=dependence --against=sequential.wb sequential.wb
expect_match stdout '^Not checked: dependences: no process of this run has a second thread'

compile programs/seeded_sum.c -fopenmp
OMP_NUM_THREADS=1 expect 0 "$WARPBACK" record -o one.wb ./seeded_sum 3
OMP_NUM_THREADS=2 expect 0 "$WARPBACK" record -o other.wb ./seeded_sum 5
expect 2 "$WARPBACK" check --against=one.wb other.wb
expect_match stderr 'input differs before the first thread starts'
