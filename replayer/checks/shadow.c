#include "replayer/checks/shadow.h"

#include <string.h>

enum { CROWD = 6 /* cells */, LOOKAHEAD = 32 /* entries */ };

/* Some bytes of a line, and one access to them. */
struct cell {
    uint64_t bytes;
    access_t access;
};

/* Most lines have one writer and one reader, which fit in place. An unused cell has no bytes. */
struct shadow_line {
    union {
        struct cell own[2];
        struct {
            struct cell *cells;
            uint64_t count, capacity;
            uint64_t marker; /* SPILLED, which no access is */
        };
    };
};

#define SPILLED UINT64_MAX

/* Arrays are mostly touched in whole lines, which the page keeps as a line keeps bytes. A line's
 * cells are all its own if it is `fine`, and otherwise all in `whole`. */
struct __attribute__((aligned(64))) shadow_page {
    uint64_t fine;
    struct shadow_line *lines; /* NULL until one is fine */
    struct shadow_line whole;
};

enum { LINES_BYTES = TOUCH_PAGE_LINES * sizeof(struct shadow_line) };

/* The conflicts of one kind on one line. */
struct trouble {
    uint64_t bytes; /* that have been in a suspect */
    uint64_t conflicts;
    size_t suspect; /* the latest */
};

static unsigned shard_of(uint64_t address)
{
    /* Another multiplier than the map's, which would find all of a shard's pages in one corner. */
    return (address / TOUCH_PAGE_BYTES * 0xbf58476d1ce4e5b9 >> 40) % SHADOW_SHARDS;
}

static uint64_t shards_of(const struct span *span)
{
    const uint64_t all = (UINT64_C(1) << SHADOW_SHARDS) - 1;
    uint64_t shards = 0, end = span->address + span->size;
    for (uint64_t page = span->address & -TOUCH_PAGE_BYTES; page < end && shards != all;
         page += TOUCH_PAGE_BYTES)
        shards |= UINT64_C(1) << shard_of(page);
    return shards;
}

static void measure_parts(const struct round *round, size_t starts[SHADOW_SHARDS + 1])
{
    size_t sizes[SHADOW_SHARDS] = {0};
    for (size_t i = 0; i < round->spans.count; i++) {
        const struct span *span = &round->spans.at[i];
        for (size_t k = 0; span->clock && k < span->size; k++)
            sizes[shard_of(span->touches[k].line)]++;
        for (uint64_t shards = span->clock ? 0 : shards_of(span); shards; shards &= shards - 1)
            sizes[__builtin_ctzll(shards)]++;
    }
    starts[0] = 0;
    for (size_t i = 0; i < SHADOW_SHARDS; i++)
        starts[i + 1] = starts[i] + sizes[i];
}

void shadow_scatter(const struct round *round, struct shadow_parts *parts)
{
    uint64_t rank = round->first_rank;
    struct shadow_entry *next[SHADOW_SHARDS];
    measure_parts(round, parts->starts);
    VEC_RESERVE(&parts->entries, parts->starts[SHADOW_SHARDS] + 1);
    for (size_t i = 0; i < SHADOW_SHARDS; i++)
        next[i] = parts->entries.at + parts->starts[i];
    for (size_t i = 0; i < round->spans.count; i++) {
        const struct span span = round->spans.at[i];
        for (size_t k = 0; span.clock && k < span.size; k++)
            *next[shard_of(span.touches[k].line)]++ =
                (struct shadow_entry){span.touches[k], span.clock, span.access, ++rank};
        for (uint64_t shards = span.clock ? 0 : shards_of(&span); shards; shards &= shards - 1)
            *next[__builtin_ctzll(shards)]++ =
                (struct shadow_entry){.touch = {span.address, span.size, 0}};
    }
}

/* Suspects. Finding a suspect's instructions costs a replay, so a conflict becomes one only if it
 * has new bytes or is the 2nd, 4th, 8th... on its line; the others are counted. */

static struct trouble *trouble_at(struct shard *shard, uint64_t key)
{
    uint64_t index = map_get(&shard->troubles, key);
    if (!index) {
        *VEC_PUSH(&shard->trouble) = (struct trouble){0};
        index = shard->trouble.count;
        map_put(&shard->troubles, key, index);
    }
    return &shard->trouble.at[index - 1];
}

static __attribute__((noinline)) void conflict(struct shard *shard,
                                               const struct shadow_entry *entry, access_t earlier,
                                               access_t later, uint64_t bytes)
{
    if (shard->full_at)
        return;
    uint64_t line = entry->touch.line;
    unsigned kind = conflict_kind(earlier, later);
    struct conflict_run *run = &shard->runs[kind];
    if (bytes != UINT64_MAX || run->access != later ||
        line + LINE_BYTES - run->next_line > LINE_BYTES)
        *run = (struct conflict_run){.access = later};
    run->next_line = line + LINE_BYTES;
    if (++run->length > RUN_SAMPLES) {
        shard->suspects.at[run->suspect].count++;
        shard->suspects.at[run->suspect].last_line = line;
        return;
    }

    struct trouble *trouble = trouble_at(shard, line | kind);
    uint64_t seen = trouble->conflicts++;
    bool is_sample = !(seen & (seen + 1)) && shard->suspects.count < SHARD_SUSPECTS / 2;
    if (is_sample || bytes & ~trouble->bytes) {
        if (shard->suspects.count == SHARD_SUSPECTS) {
            shard->full_at = entry->rank;
            return;
        }
        trouble->bytes |= bytes;
        trouble->suspect = shard->suspects.count;
        *VEC_PUSH(&shard->suspects) =
            (struct suspect){entry->rank, line, bytes, {earlier, later}, 0, line};
    }
    run->suspect = trouble->suspect;
    shard->suspects.at[trouble->suspect].count++;
}

/* Lines */

static inline bool follows(const struct shadow_entry *entry, access_t earlier)
{
    uint32_t slot = access_slot(earlier);
    return (slot == access_slot(entry->access)) |
           (access_tick(earlier) < clock_tick(entry->clock, slot));
}

static struct cell *cells_of(struct shadow_line *line, size_t *count)
{
    *count = line->marker == SPILLED ? line->count : COUNT_OF(line->own);
    return line->marker == SPILLED ? line->cells : line->own;
}

/* The first `count` cells are in use, and at most two more are wanted. Returns where they all are
 * now. */
static struct cell *make_room(struct slab *slab, struct shadow_line *line, size_t count,
                              size_t wanted)
{
    bool is_spilled = line->marker == SPILLED;
    size_t had = is_spilled ? line->capacity : COUNT_OF(line->own), capacity = 2 * had;
    struct cell *old = is_spilled ? line->cells : line->own;
    if (wanted <= had)
        return old;
    struct cell *cells = slab_take(slab, capacity * sizeof *cells);
    memcpy(cells, old, count * sizeof *cells);
    if (is_spilled)
        slab_give(slab, old, had * sizeof *cells);
    *line = (struct shadow_line){.cells = cells, .capacity = capacity, .marker = SPILLED};
    return cells;
}

static void set_count(struct shadow_line *line, size_t count)
{
    if (line->marker == SPILLED)
        line->count = count;
    else
        for (; count < COUNT_OF(line->own); count++)
            line->own[count].bytes = 0;
}

/* On a line that many threads keep reading, most reads only move their own earlier one on. */
static bool reads_again(struct cell *cells, size_t count, const struct shadow_entry *entry)
{
    const access_t who = (1 << (ACCESS_SLOT_BITS + ACCESS_FLAG_BITS)) - 1;
    struct cell *own = NULL;
    for (struct cell *cell = cells; cell < cells + count; cell++) {
        if (cell->access & ACCESS_WRITE && cell->bytes & entry->touch.read &&
            !follows(entry, cell->access))
            return false;
        own = (!((cell->access ^ entry->access) & who)) & (cell->bytes == entry->touch.read) ? cell
                                                                                             : own;
    }
    if (own)
        own->access = entry->access;
    return own != NULL;
}

/* An access that this one follows is dropped, as whatever races with it and comes later races
 * with this one too. A read cannot stand in for a write in that way, nor an atomic for a plain
 * access. */
static inline void check_line(struct shard *shard, struct shadow_line *line,
                              const struct shadow_entry *entry)
{
    const uint64_t read = entry->touch.read, written = entry->touch.written;
    uint64_t all_read = read, all_written = written; /* with those of the epoch's earlier touches */
    const access_t reading = entry->access, writing = reading | ACCESS_WRITE;
    size_t count, kept = 0;
    struct cell *cells = cells_of(line, &count);
    if (count > CROWD && !written && reads_again(cells, count, entry))
        return;
    for (size_t i = 0; i < count; i++) {
        struct cell cell = cells[i];
        bool wrote = cell.access & ACCESS_WRITE;
        if ((cell.access | ACCESS_WRITE) == writing) {
            all_written |= wrote ? cell.bytes : 0;
            all_read |= cell.bytes;
            continue;
        }
        if (cell.bytes & (read | written)) {
            if (follows(entry, cell.access)) {
                if (!(reading & ~cell.access & ACCESS_SYNC))
                    cell.bytes &= ~(wrote ? written : read | written);
            } else if (!(cell.access & reading & (ACCESS_SYNC | ACCESS_STDIO))) {
                if (wrote && cell.bytes & read)
                    conflict(shard, entry, cell.access, reading, cell.bytes & read);
                if (cell.bytes & written)
                    conflict(shard, entry, cell.access, writing, cell.bytes & written);
            }
        }
        cells[kept] = cell;
        kept += cell.bytes != 0;
    }
    all_read &= ~all_written;
    cells = make_room(&shard->slab, line, kept, kept + !!all_written + !!all_read);
    if (all_written)
        cells[kept++] = (struct cell){all_written, writing};
    if (all_read)
        cells[kept++] = (struct cell){all_read, reading};
    set_count(line, kept);
}

/* Pages */

static struct shadow_page *page_at(struct shard *shard, uint64_t address)
{
    uint64_t number = address / TOUCH_PAGE_BYTES;
    if (number != shard->cached_number || !shard->cached_page) {
        shard->cached_number = number;
        shard->cached_page = (struct shadow_page *)map_get(&shard->pages, number);
        if (!shard->cached_page) {
            shard->cached_page = slab_take(&shard->slab, sizeof *shard->cached_page);
            *shard->cached_page = (struct shadow_page){0};
            map_put(&shard->pages, number, (uintptr_t)shard->cached_page);
        }
    }
    return shard->cached_page;
}

static void empty_line(struct shard *shard, struct shadow_line *line)
{
    if (line->marker == SPILLED)
        slab_give(&shard->slab, line->cells, line->capacity * sizeof *line->cells);
    *line = (struct shadow_line){0};
}

static void clear_bytes(struct shadow_line *line, uint64_t bytes)
{
    size_t count;
    struct cell *cells = cells_of(line, &count);
    while (count--)
        cells[count].bytes &= ~bytes;
}

static __attribute__((noinline)) void make_fine(struct shard *shard, struct shadow_page *page,
                                                size_t index)
{
    if (!page->lines)
        page->lines = memset(slab_take(&shard->slab, LINES_BYTES), 0, LINES_BYTES);
    page->fine |= UINT64_C(1) << index;
    struct shadow_line *line = &page->lines[index];
    size_t count, kept = 0;
    const struct cell *cells = cells_of(&page->whole, &count);
    for (size_t i = 0; i < count; i++) {
        if (cells[i].bytes >> index & 1) {
            make_room(&shard->slab, line, kept, kept + 1)[kept] =
                (struct cell){UINT64_MAX, cells[i].access};
            set_count(line, ++kept);
        }
    }
    clear_bytes(&page->whole, UINT64_C(1) << index);
}

static inline struct shadow_line *fine_line(struct shard *shard, struct shadow_page *page,
                                            size_t index)
{
    if (!(page->fine >> index & 1))
        make_fine(shard, page, index);
    return &page->lines[index];
}

/* The lines of a page's touch that are unordered with its whole cells. */
static uint64_t troubled_lines(struct shadow_page *page, const struct shadow_entry *entry)
{
    uint64_t troubled = 0;
    size_t count;
    const struct cell *cells = cells_of(&page->whole, &count);
    for (const struct cell *cell = cells; cell < cells + count; cell++) {
        uint64_t met = cell->bytes & (entry->touch.written |
                                      (cell->access & ACCESS_WRITE ? entry->touch.read : 0));
        troubled |= met && !follows(entry, cell->access) ? met : 0;
    }
    return troubled;
}

/* Conflicts are found on fine lines only. One that is left with just this write is whole again. */
static void check_page(struct shard *shard, struct shadow_page *page,
                       const struct shadow_entry *entry)
{
    struct touch touch = entry->touch;
    struct shadow_entry part = *entry;
    uint64_t fine = (page->fine & (touch.read | touch.written)) | troubled_lines(page, entry);
    for (; fine; fine &= fine - 1) {
        size_t index = __builtin_ctzll(fine), count;
        struct shadow_line *line = fine_line(shard, page, index);
        part.touch = (struct touch){touch.line - TOUCH_PAGE + index * LINE_BYTES,
                                    -(touch.read >> index & 1), -(touch.written >> index & 1)};
        check_line(shard, line, &part);
        const struct cell *cells = cells_of(line, &count);
        if (part.touch.written && (count == 1 || (count == 2 && !cells[1].bytes))) {
            empty_line(shard, line);
            page->fine &= ~(UINT64_C(1) << index);
        }
    }
    part.touch = (struct touch){touch.line, touch.read & ~page->fine, touch.written & ~page->fine};
    if (part.touch.read | part.touch.written)
        check_line(shard, &page->whole, &part);
}

static void free_page(struct shard *shard, struct shadow_page *page)
{
    for (uint64_t fine = page->fine; fine; fine &= fine - 1)
        empty_line(shard, &page->lines[__builtin_ctzll(fine)]);
    empty_line(shard, &page->whole);
    if (page->lines)
        slab_give(&shard->slab, page->lines, LINES_BYTES);
    slab_give(&shard->slab, page, sizeof *page);
}

static void forget_in_page(struct shard *shard, uint64_t number, uint64_t start, uint64_t end)
{
    struct shadow_page *page = (struct shadow_page *)map_get(&shard->pages, number);
    uint64_t base = number * TOUCH_PAGE_BYTES, whole = 0;
    if (!page)
        return;
    start = start > base ? start - base : 0;
    end = end - base < TOUCH_PAGE_BYTES ? end - base : TOUCH_PAGE_BYTES;
    if (end - start == TOUCH_PAGE_BYTES) {
        free_page(shard, page);
        map_put(&shard->pages, number, 0);
        shard->cached_page = NULL;
        return;
    }
    for (; start < end; start = (start | (LINE_BYTES - 1)) + 1) {
        uint64_t bytes = line_bytes(start % LINE_BYTES, end - start), index = start / LINE_BYTES;
        if (bytes == UINT64_MAX && !(page->fine >> index & 1))
            whole |= UINT64_C(1) << index;
        else
            clear_bytes(fine_line(shard, page, index), bytes);
    }
    if (whole)
        clear_bytes(&page->whole, whole);
}

static void forget(struct shard *shard, uint64_t start, uint64_t size)
{
    uint64_t first = start / TOUCH_PAGE_BYTES, last = (start + size - 1) / TOUCH_PAGE_BYTES;
    if (last - first < shard->pages.capacity) {
        for (uint64_t number = first; number <= last; number++)
            forget_in_page(shard, number, start, start + size);
        return;
    }
    VEC(uint64_t) numbers = {0};
    for (size_t i = 0; i < shard->pages.capacity; i++)
        if (shard->pages.slots[i].value && shard->pages.slots[i].key - first <= last - first)
            *VEC_PUSH(&numbers) = shard->pages.slots[i].key;
    for (size_t i = 0; i < numbers.count; i++)
        forget_in_page(shard, numbers.at[i], start, start + size);
    free(numbers.at);
}

static inline size_t line_index(const struct shadow_entry *entry)
{
    return entry->touch.line / LINE_BYTES % TOUCH_PAGE_LINES;
}

/* With room for the two that a touch may add. A call that only prefetches would be dropped. */
static inline __attribute__((always_inline)) void fetch_cells(const struct shadow_line *line)
{
    for (size_t i = 0; i < line->count + 2 && i < LOOKAHEAD; i += LINE_BYTES / sizeof(struct cell))
        __builtin_prefetch(&line->cells[i], 1);
}

/* Looks up the touches that come next, a level at a time, so that their cache misses overlap.
 * Returns how many there are. */
static size_t fetch_pages(struct shard *shard, const struct shadow_entry *entries, size_t count,
                          struct shadow_page *pages[LOOKAHEAD])
{
    size_t run = 0;
    for (; run < count && run < LOOKAHEAD && entries[run].clock; run++) {
        pages[run] = page_at(shard, entries[run].touch.line);
        __builtin_prefetch(&entries[run + LOOKAHEAD]);
        __builtin_prefetch(pages[run], 1);
        __builtin_prefetch(entries[run].clock);
        __builtin_prefetch(entries[run].clock->ticks + 8);
    }
    for (size_t i = 0; i < run; i++)
        if (pages[i]->lines)
            __builtin_prefetch(&pages[i]->lines[line_index(&entries[i])], 1);
    for (size_t i = 0; i < run; i++)
        if (pages[i]->lines && pages[i]->lines[line_index(&entries[i])].marker == SPILLED)
            fetch_cells(&pages[i]->lines[line_index(&entries[i])]);
    return run;
}

void shard_check(struct shard *shard, const struct shadow_entry *entries, size_t count)
{
    while (count) {
        struct shadow_page *pages[LOOKAHEAD];
        size_t run = fetch_pages(shard, entries, count, pages);
        for (size_t i = 0; i < run; i++) {
            if (entries[i].touch.line & TOUCH_PAGE)
                check_page(shard, pages[i], &entries[i]);
            else
                check_line(shard, fine_line(shard, pages[i], line_index(&entries[i])), &entries[i]);
        }
        if (!run) {
            forget(shard, entries->touch.line, entries->touch.read);
            run = 1;
        }
        entries += run;
        count -= run;
    }
}

void shard_free(struct shard *shard)
{
    slab_free(&shard->slab);
    map_free(&shard->pages);
    map_free(&shard->troubles);
    free(shard->trouble.at);
    free(shard->suspects.at);
    *shard = (struct shard){0};
}
