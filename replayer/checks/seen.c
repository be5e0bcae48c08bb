#include "replayer/checks/seen.h"

enum {
    FIRST_LINES = 8192,
    FIRST_PAGES = 4096,
    GROWTH = 4,
    MOST_LINES = 1 << 19,   /* which stand for 32 MiB, and take half as much */
    SHARED_LINES = 1 << 24, /* of all threads */
};

static void make_tables(struct seen *seen, size_t lines)
{
    /* Whole arrays are larger than those that are touched in parts. */
    size_t pages = lines / 16 > FIRST_PAGES ? lines / 16 : FIRST_PAGES;
    seen->lines = xcalloc(lines + pages, sizeof *seen->lines);
    seen->pages = seen->lines + lines;
    seen->line_mask = lines - 1;
    seen->page_mask = pages - 1;
    seen->forgotten = 0;
}

void seen_open(struct seen *seen, size_t threads)
{
    seen->most_lines = SHARED_LINES / threads < MOST_LINES ? SHARED_LINES / threads : MOST_LINES;
    make_tables(seen, FIRST_LINES);
}

void seen_close(struct seen *seen)
{
    free(seen->lines);
    *seen = (struct seen){0};
}

void seen_adapt(struct seen *seen)
{
    size_t wanted = GROWTH * (seen->line_mask + 1);
    if (seen->forgotten < wanted || wanted > seen->most_lines)
        return;
    free(seen->lines);
    make_tables(seen, wanted);
}
