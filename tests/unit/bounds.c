/* The host refuses a micro-op or an index that is out of range, before any engine has it. */
#include "replayer/lane_bounds.h"
#include "replayer/parcel.h"
#include "tests/unit/loop_parcel.h"
#include "tests/unit/run_parcel.h"
#include "tests/unit/scratch.h"
#include "x86/decode.h"
#include "x86/uop.h"

static struct error err;

/* The loop's first micro-op is `mov rax, rcx`. */
#define EXPECT_PROGRAM_REFUSED(change, cause)                                             \
    do {                                                                                  \
        struct lane_program *program = loop_program(false);                               \
        struct uop *u = (struct uop *)(program + 1) + 1;                                  \
        struct lane_entry *entries = (void *)((char *)program + program->entries_offset); \
        (void)u, (void)entries;                                                           \
        change;                                                                           \
        assert_int_equal(lane_program_check(program, &err), -1);                          \
        assert_contains(err.text, cause);                                                 \
        free(program);                                                                    \
    } while (0)
#define EXPECT_UOP_REFUSED(change) EXPECT_PROGRAM_REFUSED(change, "0x1000 gives a micro-op")

TEST(a_micro_op_out_of_range_is_refused)
{
    EXPECT_UOP_REFUSED(u->handler = UINT16_MAX);
    EXPECT_UOP_REFUSED((u->op = UOP_W_ZERO + 1, u->form |= UOP_VECTOR));
    EXPECT_UOP_REFUSED(u->op = UOP_V_MOVE);
    EXPECT_UOP_REFUSED(u->size = 0);
    EXPECT_UOP_REFUSED(u->width = 64);
    EXPECT_UOP_REFUSED(u->scale = 4);
}

TEST(a_register_out_of_range_is_refused)
{
    for (size_t field = offsetof(struct uop, dst); field <= offsetof(struct uop, index); field++)
        EXPECT_UOP_REFUSED(((uint8_t *)u)[field] = UOP_GPR_COUNT);
    for (size_t field = offsetof(struct uop, dst); field <= offsetof(struct uop, c); field++)
        EXPECT_UOP_REFUSED(
            (u->op = UOP_V_MOVE, u->form |= UOP_VECTOR, ((uint8_t *)u)[field] = UOP_VECTOR_COUNT));
}

TEST(a_way_out_of_the_program_is_refused)
{
    EXPECT_UOP_REFUSED((u->form |= UOP_BRANCH, u->target = -2));
    EXPECT_UOP_REFUSED((u->form |= UOP_FUSED, u->target = (int32_t)program->uop_count - 1));
    EXPECT_UOP_REFUSED(program->uop_count = 2);
    EXPECT_PROGRAM_REFUSED(*entries = ((struct lane_entry){.first = program->uop_count}), "entry");
    EXPECT_PROGRAM_REFUSED(*entries = ((struct lane_entry){.first = -1, .versions = 2}), "entry");
}

static void build_alone(const uint8_t *bytes, size_t *built)
{
    static struct x86_insn insn;
    if (!x86_decode(&insn, LOOP_TOP, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH))
        return;
    struct trace_block block = {LOOP_TOP, 0, insn.z.length, FLAGS_STATUS, bytes};
    struct lane_program *program =
        lane_program_build(&(struct trace_code){&block, 1}, NULL, 0, LANE_TUNED, &err);
    if (!program)
        fail_msg("%s: %s", ZydisMnemonicGetString(insn.z.mnemonic), err.text);
    free(program);
    ++*built;
}

/* Every opcode of every map, with each prefix that selects an instruction, and random operands. */
TEST(no_instruction_gives_such_a_micro_op)
{
    static const char *const maps[] = {"", "\x0f", "\x0f\x38", "\x0f\x3a"};
    uint64_t seed = 1;
    size_t built = 0;
    for (unsigned i = 0; i < 256 * 4 * 4 * 2 * 16; i++) {
        unsigned opcode = i % 256, map = i >> 8 & 3, prefix = i >> 10 & 3, is_vex = i >> 12 & 1;
        uint64_t random[4] = {test_random(&seed), test_random(&seed), 0, test_random(&seed)};
        uint8_t *bytes = (uint8_t *)random, *at = bytes, choice = (uint8_t)random[3];
        if (is_vex) {
            *at++ = 0xc4;
            *at++ = (choice & 0xe0) | map;
            *at++ = (test_random(&seed) & 0xfc) | (choice & 8 ? 0x78 : 0) | prefix;
        } else {
            if (prefix)
                *at++ = "\0\x66\xf3\xf2"[prefix];
            *at++ = 0x40 | (choice & 15);
            at = mempcpy(at, maps[map], strlen(maps[map]));
        }
        *at++ = opcode;
        *at = (uint8_t)test_random(&seed) | (choice & 16 ? 0xc0 : 0);
        build_alone(bytes, &built);
    }
    assert_true(built > 20000);
}

TEST(a_program_may_end_with_a_jump_back)
{
    static const char *const loops[] = {"\x01\xc0\xeb\xfc", "\x01\xc0\x75\xfc", "\x01\xc0\xe2\xfc",
                                        "\xe8\xfb\xff\xff\xff"};
    for (size_t i = 0; i < COUNT_OF(loops); i++) {
        struct trace_block block = {LOOP_TOP, 0, strlen(loops[i]), 0, (const uint8_t *)loops[i]};
        struct lane_program *program =
            lane_program_build(&(struct trace_code){&block, 1}, NULL, 0, LANE_TUNED, &err);
        assert_true(program && program->uop_count > 1);
        free(program);
    }
}

static char parcel[4096] __attribute__((aligned(64)));

/* An interval of two lines, with one event. */
static struct interval *with_event(struct interval_event event)
{
    struct interval *interval = loop_interval(parcel, 1, 1, &(uint64_t){1});
    memcpy(parcel + interval->events_offset, &event, sizeof event);
    interval->events_size = sizeof event + (event.size + 7U) / 8 * 8;
    interval->size += 320;
    return interval;
}

static int check_event(enum interval_event_kind kind, uint16_t line, uint8_t index, uint8_t size)
{
    struct interval *interval = with_event((struct interval_event){0, line, kind, index, size});
    return parcel_check(interval, interval->size, &err);
}

TEST(an_event_out_of_range_is_refused)
{
    assert_int_equal(check_event(INTERVAL_BYTES, 1, 56, 8), 0);
    assert_int_equal(check_event(INTERVAL_BYTES, 2, 56, 8), -1);
    assert_int_equal(check_event(INTERVAL_BYTES, 1, 57, 8), -1);
    assert_int_equal(check_event(INTERVAL_WORD, 0, 19, 8), 0);
    assert_int_equal(check_event(INTERVAL_WORD, 0, 20, 8), -1);
    assert_int_equal(check_event(INTERVAL_YMM, 0, 15, 32), 0);
    assert_int_equal(check_event(INTERVAL_YMM, 0, 16, 32), -1);
    assert_int_equal(check_event(INTERVAL_YMM, 0, 15, 40), -1);
}

/* The engine is NULL, so any use of it would crash. */
#define EXPECT_PARCEL_REFUSED(change)                                                      \
    do {                                                                                   \
        struct interval *interval = with_event((struct interval_event){.size = 8});        \
        change;                                                                            \
        struct engine_job job = {0};                                                       \
        assert_int_equal(engine_run_parcel(NULL, &job, parcel, interval->size, &err), -1); \
        assert_contains(err.text, "malformed");                                            \
    } while (0)

TEST(an_offset_out_of_range_reaches_no_engine)
{
    EXPECT_PARCEL_REFUSED(interval->numbers_offset = interval->size - 4);
    EXPECT_PARCEL_REFUSED(interval->events_offset = UINT32_MAX - 7);
    EXPECT_PARCEL_REFUSED(interval->events_offset += 4);
    EXPECT_PARCEL_REFUSED(interval->events_size = 8);
    EXPECT_PARCEL_REFUSED(interval->events_size = interval->size);
    EXPECT_PARCEL_REFUSED(interval->line_count = interval->size / INTERVAL_LINE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_micro_op_out_of_range_is_refused),
        cmocka_unit_test(a_register_out_of_range_is_refused),
        cmocka_unit_test(a_way_out_of_the_program_is_refused),
        cmocka_unit_test(no_instruction_gives_such_a_micro_op),
        cmocka_unit_test(a_program_may_end_with_a_jump_back),
        cmocka_unit_test(an_event_out_of_range_is_refused),
        cmocka_unit_test(an_offset_out_of_range_reaches_no_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
