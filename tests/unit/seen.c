#include "replayer/checks/seen.h"

#include <string.h>

#include "tests/unit/unit.h"

enum { BASE = 0x10000000, LINES = 1 << 16 };

static struct touch random_touch(uint64_t *seed, size_t lines)
{
    uint64_t line = BASE + test_random(seed) % lines * LINE_BYTES, choice = test_random(seed);
    uint64_t bits = line_bytes(test_random(seed) % 64, 1 + test_random(seed) % 12);
    if (choice % 64 == 0)
        line = (line & -TOUCH_PAGE_BYTES) | TOUCH_PAGE;
    else if (choice % 64 == 1)
        bits = UINT64_MAX;
    return (struct touch){line, choice & 192 ? bits : 0, choice & 384 ? 0 : bits};
}

static void add_to(struct touch *lines, struct touch touch)
{
    struct touch *line = &lines[(touch.line - BASE) / LINE_BYTES];
    if (!(touch.line & TOUCH_PAGE)) {
        line->read |= touch.read;
        line->written |= touch.written;
        return;
    }
    for (unsigned i = 0; i < TOUCH_PAGE_LINES; i++) {
        line[i].read |= -(touch.read >> i & 1);
        line[i].written |= -(touch.written >> i & 1);
    }
}

TEST(passes_on_every_byte_between_releases_and_no_other)
{
    static struct touch given[LINES], passed[LINES];
    uint64_t seed = 1;
    struct seen seen;
    seen_open(&seen, 1);
    for (uint64_t releases = 0; releases < 12; releases++) {
        memset(given, 0, sizeof given);
        memset(passed, 0, sizeof passed);
        for (int i = 0; i < 40000; i++) {
            struct touch touch = random_touch(&seed, releases % 3 ? LINES : 1024);
            add_to(given, touch);
            add_to(passed, seen_sift(&seen, touch, releases));
            seen_adapt(&seen);
        }
        assert_memory_equal(given, passed, sizeof given);
    }
    seen_close(&seen);
}

/* Reads a byte of each line again and again. Returns how many of the last sweep were passed on. */
static size_t sweep(size_t threads)
{
    struct seen seen;
    size_t passed = 0;
    seen_open(&seen, threads);
    for (int round = 0; round < 8; round++) {
        seen_adapt(&seen);
        passed = 0;
        for (uint64_t i = 0; i < LINES; i++)
            passed += seen_sift(&seen, (struct touch){BASE + i * LINE_BYTES, 1, 0}, 1).read;
    }
    seen_close(&seen);
    return passed;
}

TEST(grows_to_hold_what_a_thread_keeps_touching_unless_threads_are_many)
{
    assert_int_equal(sweep(16), 0);
    assert_int_equal(sweep(1000), LINES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_on_every_byte_between_releases_and_no_other),
        cmocka_unit_test(grows_to_hold_what_a_thread_keeps_touching_unless_threads_are_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
