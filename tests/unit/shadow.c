#include "replayer/checks/shadow.h"

#include <string.h>

#include "tests/unit/unit.h"

enum { BASE = 0x100000, PAGES = 2, SLOTS = 3, TOUCHES = 40 };

static void check_one(struct shard *shard, struct shadow_entry entry, struct touch touch)
{
    entry.touch = touch;
    shard_check(shard, &entry, 1);
}

static uint64_t sparse_bits(uint64_t *seed)
{
    return line_bytes(test_random(seed) % 64, 1 + test_random(seed) % 12);
}

/* One shard is given pages, and the other the same lines one by one. */
static void touch_both(struct shard shards[2], struct shadow_entry entry, uint64_t *seed)
{
    uint64_t page = BASE + test_random(seed) % PAGES * TOUCH_PAGE_BYTES;
    uint64_t read = sparse_bits(seed), written = test_random(seed) % 2 ? sparse_bits(seed) : 0;
    unsigned choice = test_random(seed) % 8;
    if (choice < 3) {
        struct touch touch = {page + test_random(seed) % 64 * LINE_BYTES, read, written};
        if (!choice) {
            entry.clock = NULL;
            touch = (struct touch){touch.line + read % 64, 1 + test_random(seed) % 500, 0};
        }
        check_one(&shards[0], entry, touch);
        check_one(&shards[1], entry, touch);
        return;
    }
    check_one(&shards[0], entry, (struct touch){page | TOUCH_PAGE, read, written});
    for (unsigned i = 0; i < TOUCH_PAGE_LINES; i++)
        if ((read | written) >> i & 1)
            check_one(&shards[1], entry,
                      (struct touch){page + i * LINE_BYTES, -(read >> i & 1), -(written >> i & 1)});
}

static uint64_t conflicts_in(const struct shard *shard, uint64_t *racy)
{
    uint64_t count = 0;
    for (size_t i = 0; i < shard->suspects.count; i++) {
        const struct suspect *suspect = &shard->suspects.at[i];
        for (uint64_t line = suspect->line; line <= suspect->last_line; line += LINE_BYTES)
            racy[(line - BASE) / LINE_BYTES] |= suspect->bytes;
        count += suspect->count;
    }
    return count;
}

TEST(a_page_conflicts_as_its_lines_would)
{
    uint64_t seed = 1, total = 0;
    for (int run = 0; run < 3000; run++) {
        struct shard shards[2] = {0};
        struct clock *clocks[SLOTS];
        for (int i = 0; i < SLOTS; i++) {
            clocks[i] = xcalloc(1, sizeof *clocks[i] + SLOTS * sizeof *clocks[i]->ticks);
            clocks[i]->width = SLOTS;
        }
        for (uint64_t tick = 1; tick <= TOUCHES; tick++) {
            uint64_t slot = test_random(&seed) % SLOTS, other = test_random(&seed) % SLOTS;
            clocks[slot]->ticks[slot] = tick;
            for (int i = 0; i < SLOTS; i++)
                if (clocks[other]->ticks[i] > clocks[slot]->ticks[i])
                    clocks[slot]->ticks[i] = clocks[other]->ticks[i];
            access_t access = (tick << ACCESS_SLOT_BITS | slot) << ACCESS_FLAG_BITS;
            touch_both(shards, (struct shadow_entry){{0}, clocks[slot], access, tick}, &seed);
            clocks[slot]->ticks[slot]++;
        }
        uint64_t racy[2][PAGES * TOUCH_PAGE_LINES] = {0};
        uint64_t count = conflicts_in(&shards[0], racy[0]);
        assert_int_equal(count, conflicts_in(&shards[1], racy[1]));
        assert_memory_equal(racy[0], racy[1], sizeof racy[0]);
        total += count;
        for (int i = 0; i < SLOTS; i++)
            free(clocks[i]);
        shard_free(&shards[0]);
        shard_free(&shards[1]);
    }
    assert_true(total > 3000);
}

/* Two threads then store atomically, which is no conflict. The load before one of them still is. */
TEST(an_atomic_does_not_hide_a_plain_access_before_it)
{
    struct shard shard = {0};
    struct clock *clock = xcalloc(1, sizeof *clock + SLOTS * sizeof *clock->ticks);
    clock->width = SLOTS;
    const access_t tick = 1 << (ACCESS_SLOT_BITS + ACCESS_FLAG_BITS), other = 1 << ACCESS_FLAG_BITS;
    const struct touch load = {BASE, 0xff, 0}, store = {BASE, 0, 0xff};
    check_one(&shard, (struct shadow_entry){{0}, clock, tick, 1}, load);
    check_one(&shard, (struct shadow_entry){{0}, clock, 2 * tick | ACCESS_SYNC, 2}, store);
    check_one(&shard, (struct shadow_entry){{0}, clock, tick | other | ACCESS_SYNC, 3}, store);
    assert_int_equal(shard.suspects.count, 1);
    assert_int_equal(shard.suspects.at[0].accesses[0], tick);
    assert_int_equal(shard.suspects.at[0].bytes, 0xff);
    shard_free(&shard);
    free(clock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_conflicts_as_its_lines_would),
        cmocka_unit_test(an_atomic_does_not_hide_a_plain_access_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
