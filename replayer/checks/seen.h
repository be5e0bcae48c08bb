/* What a thread has touched since its latest release, so that the shadow hears of a byte about
 * once. It may forget anything, and what it forgets depends only on the touches that it was given.
 *
 * It starts small and grows while that saves forgetting, so only threads that work on much memory
 * between releases pay for a large one. All zero is closed. */
#ifndef REPLAYER_CHECKS_SEEN_H
#define REPLAYER_CHECKS_SEEN_H

#include "replayer/checks/steps.h"

struct seen_slot {
    struct touch touch;
    uint64_t releases;
};

struct seen {
    struct seen_slot *lines, *pages; /* lines that were touched whole take a bit in a page */
    size_t line_mask, page_mask, most_lines;
    size_t forgotten; /* lines, since it last grew */
};

/* For one of `threads`, which share a limit on memory. */
void seen_open(struct seen *seen, size_t threads);
void seen_close(struct seen *seen);
/* Call it now and then. */
void seen_adapt(struct seen *seen);

static inline bool touch_is_whole(struct touch touch)
{
    return ((touch.read + 1) | (touch.written + 1)) <= 1 && !(touch.line & TOUCH_PAGE);
}

static inline struct touch touch_as_page(struct touch whole)
{
    uint64_t bit = UINT64_C(1) << whole.line / LINE_BYTES % TOUCH_PAGE_LINES;
    return (struct touch){(whole.line & -TOUCH_PAGE_BYTES) | TOUCH_PAGE, whole.read & bit,
                          whole.written & bit};
}

static inline struct seen_slot *seen_line(const struct seen *seen, uint64_t address)
{
    return &seen->lines[address / LINE_BYTES & seen->line_mask];
}

static inline struct seen_slot *seen_page(const struct seen *seen, uint64_t address)
{
    return &seen->pages[address / TOUCH_PAGE_BYTES & seen->page_mask];
}

static inline uint64_t seen_holds(const struct seen_slot *slot, uint64_t line, uint64_t releases)
{
    return -(uint64_t)((slot->touch.line == line) & (slot->releases == releases));
}

static inline struct touch seen_merge(struct seen_slot *slot, struct touch touch, uint64_t releases)
{
    uint64_t same = seen_holds(slot, touch.line, releases);
    uint64_t read = slot->touch.read & same, written = slot->touch.written & same;
    *slot = (struct seen_slot){{touch.line, read | touch.read, written | touch.written}, releases};
    return (struct touch){touch.line, touch.read & ~read, touch.written & ~written};
}

/* Remembers a touch, and returns a part of it that holds all that is new. `releases` is how many
 * the thread has made. */
static inline __attribute__((always_inline)) struct touch
seen_sift(struct seen *seen, struct touch touch, uint64_t releases)
{
    struct seen_slot *page = seen_page(seen, touch.line);
    if (touch.line & TOUCH_PAGE)
        return seen_merge(page, touch, releases);
    if (touch_is_whole(touch)) {
        struct touch fresh = seen_merge(page, touch_as_page(touch), releases);
        return fresh.read | fresh.written ? touch : fresh;
    }
    struct touch as_page = touch_as_page((struct touch){touch.line, UINT64_MAX, UINT64_MAX});
    uint64_t bit = as_page.read & seen_holds(page, as_page.line, releases);
    touch.read &= -(uint64_t) !(page->touch.read & bit);
    touch.written &= -(uint64_t) !(page->touch.written & bit);
    struct seen_slot *line = seen_line(seen, touch.line);
    seen->forgotten += (line->touch.line != touch.line) & (line->releases == releases);
    return seen_merge(line, touch, releases);
}

#endif
