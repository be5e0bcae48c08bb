/* Intervals that fail among others that do not: with compiled loops, each gets just the result that
 * the CPU gives. It needs a GPU, or the mock device and its compiler. */
#include <stdio.h>

#include "gpu/choose.h"
#include "gpu/compiler.h"
#include "gpu/loops_binding.h"
#include "gpu/speculation.h"
#include "tests/unit/loop_parcel.h"
#include "tests/unit/run_parcel.h"

enum { INTERVALS = 70, ROUNDS = 2000, LINES = 64 };

static char parcel[ENGINE_SLOT_BYTES] __attribute__((aligned(64)));
static struct interval *intervals[INTERVALS];
static size_t parcel_size;

static void make_parcel(void)
{
    uint64_t seed = 1;
    parcel_size = 0;
    for (size_t i = 0; i < INTERVALS; i++) {
        intervals[i] = loop_interval(parcel + parcel_size, ROUNDS + i, LINES, &seed);
        parcel_size += intervals[i]->size;
    }
}

static int run(enum engine_choice choice, struct engine_job *job, struct error *err)
{
    struct engine *engine = engine_choose(choice, 0, err);
    int status = engine_run_parcel(engine, job, parcel, parcel_size, err);
    engine->close(engine);
    return status;
}

/* Leaves in `outcomes` what became of each interval's speculation. */
static void compare(bool hooked, uint32_t outcomes[static INTERVALS])
{
    struct techniques techniques = {.enabled = 1 << TECHNIQUE_SPECULATION};
    struct lane_program *program = loop_program(hooked);
    struct engine_job cpu = {.program = program, .wants_findings = true}, gpu = cpu;
    gpu.techniques = &techniques;
    struct error err;
    if (run(ENGINE_CPU, &cpu, &err) || run(ENGINE_GPU, &gpu, &err))
        fail_msg("%s", err.text);
    assert_string_equal(techniques.problems[TECHNIQUE_SPECULATION].text, "");
    assert_int_equal(gpu.results.count, INTERVALS);
    for (size_t i = 0; i < cpu.results.count && i < gpu.results.count; i++) {
        const struct lane_result *wanted = &cpu.results.at[i], *got = &gpu.results.at[i];
        assert_int_equal(got->status, wanted->status);
        assert_int_equal(got->retired, wanted->retired);
        assert_int_equal(got->rip, wanted->rip);
        assert_int_equal(got->finding_count, wanted->finding_count);
        outcomes[i] = got->speculation < LOOPS_COMMITTED ? got->speculation : LOOPS_COMMITTED;
    }
    assert_int_equal(gpu.findings.count, cpu.findings.count);
    assert_memory_equal(gpu.findings.at, cpu.findings.at,
                        cpu.findings.count * sizeof *cpu.findings.at);
    engine_job_free(&cpu);
    engine_job_free(&gpu);
    free(program);
}

TEST(a_fault_is_found_precisely_while_the_rest_commit)
{
    make_parcel();
    uint32_t *numbers = (uint32_t *)((char *)intervals[3] + intervals[3]->numbers_offset);
    numbers[17] += 4096;                   /* a line is missing, some rounds in */
    intervals[31]->end.gpr[GPR_RBX] ^= 1;  /* only the end is wrong */
    intervals[32]->start.gpr[GPR_RCX] = 9; /* the loop ends, and runs off into no code */
    intervals[50]->start.rip = 1;
    intervals[69]->mxcsr = 0x3f80;
    uint32_t outcomes[INTERVALS] = {0};
    compare(false, outcomes);
    for (size_t i = 0; i < INTERVALS; i++) {
        bool faults = i == 3 || i == 31 || i == 32 || i == 50 || i == 69;
        assert_int_equal(outcomes[i], faults ? LOOPS_FAULTED : LOOPS_COMMITTED);
    }
}

/* With a hook in each round, findings outgrow their room after many lines have changed. */
TEST(a_flood_of_findings_starts_again_from_untouched_lines)
{
    make_parcel();
    uint32_t outcomes[INTERVALS] = {0};
    compare(true, outcomes);
    for (size_t i = 0; i < INTERVALS; i++)
        assert_int_equal(outcomes[i], LOOPS_FAULTED);
}

TEST(speculation_rests_while_it_fails)
{
    make_parcel();
    struct techniques techniques = {.enabled = 1 << TECHNIQUE_SPECULATION};
    struct lane_program *program = loop_program(false);
    struct engine_job job = {.program = program, .techniques = &techniques};
    struct speculation *speculation = speculation_new();
    for (uint32_t discarded = 1000; discarded <= 1001; discarded++) {
        for (int i = 0; i < 2; i++)
            assert_non_null(speculation_observe(speculation, &job, parcel, parcel_size).function);
        for (job.results.count = 0; job.results.count < 4000;) {
            uint32_t outcome = job.results.count < discarded ? LOOPS_STRAYED : LOOPS_COMMITTED;
            *VEC_PUSH(&job.results) = (struct lane_result){.speculation = outcome};
        }
        speculation_count(speculation, &job);
    }
    for (int parcels = 5; parcels <= 8; parcels++)
        assert_int_equal(speculation_observe(speculation, &job, parcel, parcel_size).function != 0,
                         parcels == 8);
    speculation_free(speculation);
    engine_job_free(&job);
    free(program);
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc > 1 && strcmp(argv[1], COMPILER_COMMAND) == 0)
        return compiler_serve(argc - 2, argv + 2, &err) ? fputs(err.text, stderr), 2 : 0;
    if (run(ENGINE_GPU, &(struct engine_job){0}, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return strstr(err.text, "no usable GPU") ? 77 : 1;
    }
    setenv("WARPBACK_WAIT_FOR_COMPILER", "0", true);
    unsetenv("HOME"); /* so there is a cache only where $XDG_CACHE_HOME gives one */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_is_found_precisely_while_the_rest_commit),
        cmocka_unit_test(a_flood_of_findings_starts_again_from_untouched_lines),
        cmocka_unit_test(speculation_rests_while_it_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
