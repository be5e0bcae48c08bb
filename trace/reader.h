/* Reading a trace. An open trace never changes. Any thread may use it, and so may a forked
 * child, which needs no system call for that but madvise and those of malloc. */
#ifndef TRACE_READER_H
#define TRACE_READER_H

#include "base/error.h"
#include "trace/catalog.h"

struct trace_store;

/* Loaded and checked at open: every id in a record is 0 or in range. The record of id N is at
 * index N - 1. Everything lives until trace_close. */
struct trace {
    const char *path;
    uint64_t file_size;
    uint32_t format_version;
    struct trace_run run;
    uint64_t instructions; /* in all threads */

    const struct trace_process *processes;
    const struct trace_space *spaces;
    const struct trace_thread *threads;
    const struct trace_object *objects;
    const struct trace_file *files;
    const struct trace_segment *segments;       /* by thread, then index */
    const struct trace_mapping *mappings;       /* by space, then in the order they were put */
    const struct trace_descriptor *descriptors; /* by space */
    size_t process_count, space_count, thread_count, object_count, file_count;
    size_t segment_count, mapping_count, descriptor_count;

    struct trace_store *store; /* private */
};

/* It forks briefly. A trace that is still being recorded is refused. */
struct trace *trace_open(const char *path, struct error *err);
/* The same for a file that lacks `lender`'s blobs, and the chunks of each log before its own first.
 * The lender must outlast every use of the result. */
struct trace *trace_open_over(const char *path, const struct trace *lender, struct error *err);
/* Writes all of it, with what it borrows, into the empty file at `path`. */
int trace_save(const struct trace *trace, const char *path, struct error *err);
void trace_close(struct trace *trace);

/* A thread's segments, in order. There are none if it never ran. */
const struct trace_segment *trace_thread_segments(const struct trace *trace, uint32_t thread,
                                                  size_t *count);
/* How many of a thread's instructions the trace holds. */
uint64_t trace_thread_instructions(const struct trace *trace, uint32_t thread);
/* A time that the logs of all unfinished threads reach, or UINT64_MAX if there are none. `counts`
 * may pick threads by their last segment. */
uint64_t trace_horizon(const struct trace *trace,
                       bool (*counts)(const void *context, const struct trace *trace,
                                      const struct trace_segment *last),
                       const void *context);
/* Where a trace breaks off, what came after this time may follow something that it lacks. Of any
 * other trace, UINT64_MAX. */
static inline uint64_t trace_whole_until(const struct trace *trace)
{
    return trace_breaks_off(&trace->run) ? trace_horizon(trace, NULL, NULL) : UINT64_MAX;
}
/* The segment that holds the instruction at `count`, or the thread's last segment if `count` is
 * its end; NULL past that. */
const struct trace_segment *trace_segment_at(const struct trace *trace, uint32_t thread,
                                             uint64_t count);

/* Unpacks and checks a piece of a segment's log. `log` has room for TRACE_CHUNK_BYTES. */
int trace_read_chunk(const struct trace *trace, const struct trace_segment *segment, uint32_t chunk,
                     void *log, size_t *size, struct error *err);

/* Unpacks and checks stored bytes. The caller frees them. */
void *trace_read_blob(const struct trace *trace, struct trace_hash hash, size_t *size,
                      struct error *err);

/* The blocks of one space, by address and then version. */
struct trace_code {
    const struct trace_block *blocks;
    size_t count;
};

struct trace_code *trace_code_load(const struct trace *trace, uint32_t space, struct error *err);
void trace_code_free(struct trace_code *code);
/* The block that a thread at `version` runs at `address`, or NULL. */
const struct trace_block *trace_code_find(const struct trace_code *code, uint64_t address,
                                          uint32_t version);

#endif
