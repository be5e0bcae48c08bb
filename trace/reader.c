#include "trace/reader.h"

#include <assert.h>
#include <sys/user.h>

#include "base/search.h"
#include "trace/store.h"
#include "trace/volume.h"
#include "trace/writer.h"

static_assert((int)TRACE_CHUNK_BYTES == (int)PIECE_BYTES, "any piece fits a caller's buffer");

/* Years of running, and far from where sums of counts would overflow. */
static const uint64_t most_instructions = (uint64_t)1 << 60;

static struct stream log_stream(const struct trace_segment *segment)
{
    return (struct stream){TABLE_LOG, segment->thread, segment->index};
}

static int check_segments(struct trace *trace, struct error *err)
{
    for (size_t i = 0; i < trace->segment_count; i++) {
        const struct trace_segment *segment = &trace->segments[i];
        const struct trace_segment *before =
            i && segment[-1].thread == segment->thread ? segment - 1 : NULL;
        const char *fault = NULL;
        if (segment->index != (before ? before->index + 1 : 0) ||
            segment->first != (before ? before->end : 0))
            fault = "does not begin where the one before it ends";
        else if (segment->end < segment->first ||
                 segment->end - segment->first > most_instructions - trace->instructions)
            fault = "has an impossible length";
        else if (!segment->chunks ||
                 segment->chunks > store_pieces(trace->store, log_stream(segment)))
            fault = "lacks part of its log";
        if (fault)
            return error_set(err, "segment %u of thread %u %s", segment->index, segment->thread,
                             fault);
        trace->instructions += segment->end - segment->first;
    }
    return 0;
}

static bool is_page_range(uint64_t address, uint64_t size)
{
    return (address | size) % PAGE_SIZE == 0 && address + size >= address;
}

static bool mapping_is_possible(const struct trace_mapping *mapping)
{
    if (mapping->op > TRACE_FORGET || !is_page_range(mapping->address, mapping->size))
        return false;
    if (mapping->op == TRACE_REMAP)
        return is_page_range(mapping->offset, mapping->old_size);
    return !mapping->object || mapping->offset + mapping->size >= mapping->offset;
}

static int check_records(struct trace *trace, struct error *err)
{
    for (enum table table = TABLE_RUN; table < COUNT_OF(trace->store->tables); table++)
        if (records_check_ids(table, trace->store->tables, err) < 0)
            return -1;
    for (size_t i = 0; i < trace->thread_count; i++)
        if (trace->threads[i].end > TRACE_END_DETACHED)
            return error_set(err, "thread %zu ends in an unknown way", i + 1);
    for (size_t i = 0; i < trace->file_count; i++)
        if (trace->files[i].stream > 2)
            return error_set(err, "file %zu is an unknown standard stream", i + 1);
    for (size_t i = 0; i < trace->mapping_count; i++)
        if (!mapping_is_possible(&trace->mappings[i]))
            return error_set(err, "mapping record %zu is impossible", i + 1);
    return check_segments(trace, err);
}

static const void *table_records(const struct trace *trace, enum table table, size_t *count)
{
    *count = trace->store->tables[table].count;
    return trace->store->tables[table].at;
}

static int load(struct trace *trace, struct error *err)
{
    struct trace_store *store = trace->store;
    for (enum table table = TABLE_RUN; table < COUNT_OF(store->tables); table++)
        if (store_read_records(store, (struct stream){.table = table}, &store->tables[table], err))
            return -1;

    static const char *const no_arguments[] = {NULL};
    static const struct trace_run no_run = {
        .argv = no_arguments, .directory = "", .processor = "", .problem = ""};
    size_t runs;
    const struct trace_run *run = table_records(trace, TABLE_RUN, &runs);
    trace->run = runs ? *run : no_run;
    trace->path = store->path;
    trace->file_size = store->file_size;
    trace->format_version = TRACE_FORMAT_VERSION;
    trace->processes = table_records(trace, TABLE_PROCESS, &trace->process_count);
    trace->spaces = table_records(trace, TABLE_SPACE, &trace->space_count);
    trace->threads = table_records(trace, TABLE_THREAD, &trace->thread_count);
    trace->objects = table_records(trace, TABLE_OBJECT, &trace->object_count);
    trace->files = table_records(trace, TABLE_FILE, &trace->file_count);
    trace->segments = table_records(trace, TABLE_SEGMENT, &trace->segment_count);
    trace->mappings = table_records(trace, TABLE_MAPPING, &trace->mapping_count);
    trace->descriptors = table_records(trace, TABLE_DESCRIPTOR, &trace->descriptor_count);
    return check_records(trace, err) < 0 ? store_damaged(store, err) : 0;
}

struct trace *trace_open(const char *path, struct error *err)
{
    return trace_open_over(path, NULL, err);
}

struct trace *trace_open_over(const char *path, const struct trace *lender, struct error *err)
{
    struct trace *trace = xcalloc(1, sizeof *trace);
    trace->store = xcalloc(1, sizeof *trace->store);
    int status = store_open(trace->store, path, err);
    if (status == 0 && lender)
        store_borrow(trace->store, lender->store);
    if (status == 0 && load(trace, err) == 0)
        return trace;
    trace_close(trace);
    return NULL;
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    store_close(trace->store);
    free(trace->store);
    free(trace);
}

int trace_save(const struct trace *trace, const char *path, struct error *err)
{
    const struct trace_store *store = trace->store;
    struct volume *volume = volume_create(path, path, err);
    if (!volume)
        return -1;
    for (const struct entry *e = store->entries.at; e < store->entries.at + store->entries.count;
         e++)
        if (e->key.bytes[0] != TABLE_HEADER)
            volume_put_value(volume, e->key, store_value(store, e), e->size);
    return volume_close(volume, err);
}

/* The index of the first segment that lies after instruction `count` of `thread`. */
static size_t segment_after(const struct trace *trace, uint32_t thread, uint64_t count)
{
    const struct trace_segment *all = trace->segments;
    return PARTITION_POINT(i, trace->segment_count,
                           all[i].thread < thread ||
                               (all[i].thread == thread && all[i].first <= count));
}

const struct trace_segment *trace_thread_segments(const struct trace *trace, uint32_t thread,
                                                  size_t *count)
{
    size_t first = thread ? segment_after(trace, thread - 1, UINT64_MAX) : 0;
    *count = segment_after(trace, thread, UINT64_MAX) - first;
    return trace->segments + first;
}

uint64_t trace_thread_instructions(const struct trace *trace, uint32_t thread)
{
    size_t count;
    const struct trace_segment *segments = trace_thread_segments(trace, thread, &count);
    return count ? segments[count - 1].end : 0;
}

/* A recorder that broke off has left a time that all logs reach, even those of threads that had
 * long been blocked. */
uint64_t trace_horizon(const struct trace *trace,
                       bool (*counts)(const void *context, const struct trace *trace,
                                      const struct trace_segment *last),
                       const void *context)
{
    bool breaks_off = trace_breaks_off(&trace->run);
    uint64_t horizon = UINT64_MAX;
    for (uint32_t id = 1; id <= trace->thread_count; id++) {
        size_t count;
        const struct trace_segment *segments = trace_thread_segments(trace, id, &count);
        const struct trace_thread *thread = &trace->threads[id - 1];
        uint64_t reached = count ? segments[count - 1].end_time : thread->start_time;
        if (thread->end == TRACE_END_UNKNOWN && reached < horizon &&
            (count ? !counts || counts(context, trace, &segments[count - 1]) : breaks_off))
            horizon = reached;
    }
    return breaks_off && trace->run.end_time > horizon ? trace->run.end_time : horizon;
}

const struct trace_segment *trace_segment_at(const struct trace *trace, uint32_t thread,
                                             uint64_t count)
{
    size_t after = segment_after(trace, thread, count);
    const struct trace_segment *segment = after ? &trace->segments[after - 1] : NULL;
    return segment && segment->thread == thread && count <= segment->end ? segment : NULL;
}

int trace_read_chunk(const struct trace *trace, const struct trace_segment *segment, uint32_t chunk,
                     void *log, size_t *size, struct error *err)
{
    assert(chunk < segment->chunks);
    long got = store_read_piece(trace->store, log_stream(segment), chunk, log, err);
    if (got < 0)
        return error_set(err, "%s (thread %u, segment %u)", err->text, segment->thread,
                         segment->index);
    *size = got;
    return 0;
}

void *trace_read_blob(const struct trace *trace, struct trace_hash hash, size_t *size,
                      struct error *err)
{
    struct stream stream = {TABLE_BLOB, hash.high, hash.low};
    if (!store_pieces(trace->store, stream)) {
        error_set(err, "%s does not hold that content", trace->path);
        return NULL;
    }
    uint8_t *bytes = store_read(trace->store, stream, size, err);
    if (!bytes)
        return NULL;
    if (trace_hash_equals(blob_hash(bytes, *size), hash))
        return bytes;
    free(bytes);
    error_set(err, "stored content does not match its hash");
    store_damaged(trace->store, err);
    return NULL;
}
