#include "replayer/branch/mirror.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WINDOW_BYTES (1ULL << 32)

enum { MOST_WINDOWS = 4096 };

static void want_windows(struct mirror *mirror, const struct trace_mapping *m)
{
    if (m->op != TRACE_REMAP && m->op != TRACE_MAP && m->op != TRACE_PROTECT)
        return;
    bool is_reservation =
        m->op != TRACE_REMAP && !m->prot && !m->object && !trace_hash_is_set(m->content);
    for (uint64_t high = m->address >> 32;
         !is_reservation && high < MIRROR_WINDOWS && high << 32 < m->address + m->size; high++)
        mirror->windows[high] = 1;
}

int mirror_open(struct mirror *mirror, const struct logbook *book, struct error *err)
{
    const struct trace *trace = book->trace;
    *mirror = (struct mirror){.trace = trace, .fd = -1};
    for (size_t k = 0; k < book->lineage.count; k++)
        for (size_t i = 0; i < trace->mapping_count; i++)
            if (trace->mappings[i].space == book->lineage.at[k])
                want_windows(mirror, &trace->mappings[i]);
    uint64_t count = 0;
    for (size_t high = 0; high < MIRROR_WINDOWS; high++)
        if (mirror->windows[high])
            mirror->windows[high] = ++count;
    if (count > MOST_WINDOWS)
        return error_set(err, "cannot branch a process that has mapped more than 16 TiB");
    uint64_t size = (count + 1) * WINDOW_BYTES; /* a store may run past the last */
    void *memory = MAP_FAILED;
    if ((mirror->fd = memfd_create("mirror", MFD_CLOEXEC)) < 0 || ftruncate(mirror->fd, size) ||
        (memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, mirror->fd, 0)) ==
            MAP_FAILED)
        return error_errno(err, "cannot reserve memory for the branch (is a `ulimit` set?)");
    mirror->memory = memory;
    mirror->size = size;
    return 0;
}

void mirror_discard(struct mirror *mirror)
{
    if (mirror->memory) {
        madvise(mirror->memory, mirror->size, MADV_REMOVE);
        munmap(mirror->memory, mirror->size);
    }
    if (mirror->trace && mirror->fd >= 0)
        close(mirror->fd);
    mirror->memory = NULL;
    mirror->fd = -1;
}

uint8_t *mirror_at(const struct mirror *mirror, uint64_t address)
{
    uint64_t window = address >> 32 < MIRROR_WINDOWS ? mirror->windows[address >> 32] : 0;
    return window ? mirror->memory + (window - 1) * WINDOW_BYTES + (uint32_t)address : NULL;
}

/* How much of a range lies in its first window. */
static uint64_t in_window(uint64_t address, uint64_t size)
{
    return min_u64(size, WINDOW_BYTES - (uint32_t)address);
}

void mirror_write(struct mirror *mirror, uint64_t address, const void *bytes, size_t size)
{
    for (uint64_t done = 0, part; done < size; done += part) {
        uint8_t *to = mirror_at(mirror, address + done);
        part = in_window(address + done, size - done);
        if (to)
            memcpy(to, (const uint8_t *)bytes + done, part);
    }
}

static void clear(struct mirror *mirror, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0, part; done < size && (address + done) >> 32 < MIRROR_WINDOWS;
         done += part) {
        uint8_t *to = mirror_at(mirror, address + done);
        part = in_window(address + done, size - done);
        if (to)
            madvise(to, part, MADV_REMOVE);
    }
}

const uint8_t *object_contents(struct map *objects, const struct trace *trace, uint32_t object,
                               size_t *size, struct error *err)
{
    const struct trace_object *record = &trace->objects[object - 1];
    struct contents {
        size_t size;
        const uint8_t *bytes;
    } *contents = (void *)map_get(objects, object);
    if (!contents) {
        contents = xcalloc(1, sizeof *contents);
        contents->bytes = trace_hash_is_set(record->content)
                              ? trace_read_blob(trace, record->content, &contents->size, err)
                              : (const uint8_t *)"";
        map_put(objects, object, (uint64_t)contents);
    }
    *size = contents->size;
    return contents->bytes;
}

static int load_object(struct mirror *mirror, uint32_t object, uint64_t offset, struct range range,
                       struct error *err)
{
    size_t size;
    const uint8_t *bytes = object_contents(&mirror->objects, mirror->trace, object, &size, err);
    if (bytes && offset < size)
        mirror_write(mirror, range.address, bytes + offset, min_u64(range.size, size - offset));
    return bytes ? 0 : -1;
}

static int load(struct mirror *mirror, const struct trace_mapping *m, struct error *err)
{
    if (!trace_hash_is_set(m->content))
        return m->object ? load_object(mirror, m->object, m->offset,
                                       (struct range){m->address, m->size}, err)
                         : 0;
    size_t size;
    void *bytes = trace_read_blob(mirror->trace, m->content, &size, err);
    if (!bytes)
        return -1;
    mirror_write(mirror, m->address, bytes, min_u64(size, m->size));
    free(bytes);
    return 0;
}

/* Private pages go back to zeros, or to their file. */
static int revert(struct mirror *mirror, const region_vec *regions, struct range range,
                  struct error *err)
{
    for (const struct region *r = regions_from(regions, range.address);
         r < regions->at + regions->count && r->address < range.address + range.size; r++) {
        struct range both = range_common(range, (struct range){r->address, r->size});
        if (r->is_open)
            continue;
        clear(mirror, both.address, both.size);
        if (r->object &&
            load_object(mirror, r->object, r->offset + both.address - r->address, both, err) < 0)
            return -1;
    }
    return 0;
}

static void move(struct mirror *mirror, const struct trace_mapping *m)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint64_t kept = min_u64(m->size, m->old_size);
    if (m->address != m->offset) {
        clear(mirror, m->address, m->size);
        for (uint64_t at = 0; at < kept; at += PAGE_BYTES) {
            const uint8_t *page = mirror_at(mirror, m->offset + at);
            if (page && memcmp(page, zeros, PAGE_BYTES) != 0)
                mirror_write(mirror, m->address + at, page, PAGE_BYTES);
        }
        kept = 0;
    }
    clear(mirror, m->offset + kept, m->old_size - kept);
}

int mirror_apply(struct mirror *mirror, region_vec *regions, const struct trace_mapping *m,
                 struct error *err)
{
    if (m->op == TRACE_MAP || m->op == TRACE_UNMAP)
        clear(mirror, m->address, m->size);
    if (m->op == TRACE_REMAP)
        move(mirror, m);
    regions_apply(regions, mirror->trace, m);
    struct range reverted = range_reverted(m);
    if (reverted.size)
        return revert(mirror, regions, reverted, err);
    return m->op == TRACE_MAP ? load(mirror, m, err) : 0;
}

bool mirror_visit(const struct mirror *mirror, struct range range,
                  bool (*visit)(void *context, uint64_t address, const void *bytes, size_t size),
                  void *context)
{
    for (uint64_t done = 0, part; done < range.size; done += part) {
        const uint8_t *start = mirror_at(mirror, range.address + done);
        part = in_window(range.address + done, range.size - done);
        off_t first = start ? start - mirror->memory : 0, end = start ? first + (off_t)part : 0;
        for (off_t at = first;
             at < end && (at = lseek(mirror->fd, at, SEEK_DATA)) >= 0 && at < end;) {
            off_t hole = (off_t)min_u64(lseek(mirror->fd, at, SEEK_HOLE), end);
            madvise(mirror->memory + at, hole - at, MADV_POPULATE_READ);
            if (!visit(context, range.address + done + (at - first), mirror->memory + at,
                       hole - at))
                return false;
            at = hole;
        }
    }
    return true;
}
