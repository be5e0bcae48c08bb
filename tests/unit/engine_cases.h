/* What every engine must do with a hand-made parcel. The state is the engine. */
#ifndef TESTS_UNIT_ENGINE_CASES_H
#define TESTS_UNIT_ENGINE_CASES_H

#include "tests/unit/loop_parcel.h"
#include "tests/unit/run_parcel.h"

enum { INTERVALS = 70 }; /* more than two warps */

static char parcel[ENGINE_SLOT_BYTES] __attribute__((aligned(64)));
static struct interval *intervals[INTERVALS];

/* Every ninth interval is long, and the rest short. */
static size_t make_parcel(uint32_t long_rounds)
{
    uint64_t seed = 1;
    size_t size = 0;
    for (size_t i = 0; i < INTERVALS; i++) {
        uint32_t rounds = i % 9 == 4 ? long_rounds : 1 + test_random(&seed) % 8;
        intervals[i] = loop_interval(parcel + size, rounds, 1U << test_random(&seed) % 10, &seed);
        size += intervals[i]->size;
    }
    return size;
}

static struct engine_job run_parcel(struct engine *engine, size_t size, bool hooked, bool findings)
{
    struct lane_program *program = loop_program(hooked);
    struct engine_job job = {.program = program, .wants_findings = findings};
    struct error err;
    if (engine_run_parcel(engine, &job, parcel, size, &err))
        fail_msg("%s", err.text);
    free(program);
    assert_int_equal(job.results.count, size ? INTERVALS : 0);
    return job;
}

/* The findings name just the table's bytes that the loop wrote, and each call if it is hooked. */
static void check_findings(const struct interval *interval, const struct finding *findings,
                           uint32_t count, bool hooked)
{
    uint64_t wanted[LOOP_MAX_LINES] = {0}, written[LOOP_MAX_LINES] = {0};
    uint32_t rounds = interval->instructions / LOOP_INSTRUCTIONS, calls = 0;
    for (uint32_t i = 0; i < rounds; i++) {
        uint64_t word = loop_word(interval, UINT32_MAX - i);
        wanted[word / 8] |= (uint64_t)0xff << word % 8 * 8;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint64_t kind = findings[i].head & FINDING_KIND_MASK;
        uint64_t line = (findings[i].head - LOOP_TABLE) / INTERVAL_LINE_BYTES;
        if (kind == FINDING_LINE && line < LOOP_MAX_LINES)
            written[line] |= findings[i].b;
        for (unsigned k = 0; kind == FINDING_PAGE && k < 64; k++)
            if (line + k < LOOP_MAX_LINES)
                written[line + k] |= finding_line_of(&findings[i], k).b;
        calls += kind == FINDING_CALL;
    }
    assert_memory_equal(written, wanted, sizeof wanted);
    assert_int_equal(calls, hooked ? rounds : 0);
    assert_int_equal(findings[count - 1].head & FINDING_KIND_MASK, FINDING_END);
}

static void check_verified(const struct engine_job *job, bool hooked, size_t except)
{
    const struct finding *findings = job->findings.at;
    for (size_t i = 0; i < INTERVALS; i++) {
        if (i == except)
            continue;
        assert_int_equal(job->results.at[i].status, LANE_VERIFIED);
        check_findings(intervals[i], findings, job->results.at[i].finding_count, hooked);
        findings += job->results.at[i].finding_count;
    }
    assert_ptr_equal(findings, job->findings.at + job->findings.count);
}

static bool is_gpu(const struct engine *engine)
{
    return strcmp(engine->name, "gpu") == 0;
}

static void each_interval_gets_its_own_findings(void **state)
{
    struct engine_job job = run_parcel(*state, make_parcel(3000), false, true);
    check_verified(&job, false, INTERVALS);
    assert_int_equal(job.handed_back, 0);
    engine_job_free(&job);
}

static void findings_can_be_left_out(void **state)
{
    struct engine_job job = run_parcel(*state, make_parcel(3000), true, false);
    for (size_t i = 0; i < INTERVALS; i++)
        assert_int_equal(job.results.at[i].status, LANE_VERIFIED);
    assert_int_equal(job.findings.count, 0);
    assert_int_equal(job.handed_back, 0);
    engine_job_free(&job);
}

static void a_flood_of_findings_loses_none(void **state)
{
    struct engine_job job = run_parcel(*state, make_parcel(20000), true, true);
    check_verified(&job, true, INTERVALS);
    assert_int_equal(job.handed_back, is_gpu(*state) ? 8 : 0);
    engine_job_free(&job);
}

static void an_unusual_rounding_mode_verifies(void **state)
{
    size_t size = make_parcel(100);
    intervals[0]->mxcsr = intervals[33]->mxcsr = intervals[INTERVALS - 1]->mxcsr = 0x3f80;
    struct engine_job job = run_parcel(*state, size, false, true);
    check_verified(&job, false, INTERVALS);
    assert_int_equal(job.handed_back, is_gpu(*state) ? 3 : 0);
    engine_job_free(&job);
}

static void a_wrong_end_state_fails_alone(void **state)
{
    size_t size = make_parcel(100);
    intervals[13]->end.gpr[GPR_RBX] ^= 1;
    struct engine_job job = run_parcel(*state, size, false, true);
    assert_int_equal(job.results.at[13].status, LANE_WRONG_REGISTER);
    assert_int_equal(job.results.at[13].detail, GPR_RBX);
    check_verified(&job, false, 13);
    engine_job_free(&job);
}

static void an_empty_parcel_passes_through(void **state)
{
    struct engine_job job = run_parcel(*state, 0, false, true);
    assert_int_equal(job.findings.count, 0);
    engine_job_free(&job);
}

static void a_malformed_parcel_is_refused(void **state)
{
    size_t size = make_parcel(1);
    intervals[5]->note_count = 1;
    struct engine_job job = {0};
    struct error err;
    assert_int_equal(engine_run_parcel(*state, &job, parcel, size, &err), -1);
    assert_non_null(strstr(err.text, "malformed"));
    intervals[5]->note_count = 0;
    assert_int_equal(engine_run_parcel(*state, &job, parcel, size - 64, &err), -1);
}

static int run_engine_cases(struct engine *engine)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_interval_gets_its_own_findings, engine),
        cmocka_unit_test_prestate(findings_can_be_left_out, engine),
        cmocka_unit_test_prestate(a_flood_of_findings_loses_none, engine),
        cmocka_unit_test_prestate(an_unusual_rounding_mode_verifies, engine),
        cmocka_unit_test_prestate(a_wrong_end_state_fails_alone, engine),
        cmocka_unit_test_prestate(an_empty_parcel_passes_through, engine),
        cmocka_unit_test_prestate(a_malformed_parcel_is_refused, engine),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    engine->close(engine);
    return failures;
}

#endif
