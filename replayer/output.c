/* Segments replay side by side, so their output is spooled to a file until all that is earlier in
 * time has been seen. */
#include "replayer/output.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/processors.h"
#include "replayer/player.h"

enum { BUFFER_BYTES = 1 << 20 };

struct spooled {
    struct player_piece piece;
    uint64_t offset;
};

struct replay {
    const struct trace *trace;
    output_sink *sink;
    void *context;
    struct worker *workers;
    size_t worker_count;
    uint64_t horizon; /* later output may follow some that the trace lacks */

    pthread_mutex_t lock;               /* for the rest */
    const struct trace_segment **order; /* by start time */
    size_t next;
    FILE *spool;
    uint64_t spool_size;
    VEC(struct spooled) waiting;
    uint64_t earliest_waiting;
    bool stopped, failed;
    struct error *err;
};

struct worker {
    struct replay *replay;
    struct player *player;
    uint8_t *buffer;
    pthread_t thread;
    uint64_t reached; /* its segment has no more output before this time */
};

static int by_start_time(const void *a, const void *b)
{
    const struct trace_segment *x = *(const struct trace_segment *const *)a,
                               *y = *(const struct trace_segment *const *)b;
    return (x->start_time > y->start_time) - (x->start_time < y->start_time);
}

static int by_time(const void *a, const void *b)
{
    const struct spooled *x = a, *y = b;
    if (x->piece.time != y->piece.time)
        return x->piece.time < y->piece.time ? -1 : 1;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

static void fail(struct replay *r, const struct error *err)
{
    if (!r->failed)
        *r->err = *err;
    r->failed = r->stopped = true;
}

static void fail_spooling(struct replay *r)
{
    struct error err;
    error_errno(&err, "cannot use a temporary file in " P_tmpdir " for the output");
    fail(r, &err);
}

static void deliver(struct replay *r, uint8_t *buffer)
{
    uint64_t settled =
        r->next < r->trace->segment_count ? r->order[r->next]->start_time : UINT64_MAX;
    for (size_t i = 0; i < r->worker_count; i++)
        settled = r->workers[i].reached < settled ? r->workers[i].reached : settled;
    if (!r->waiting.count || r->earliest_waiting > settled)
        return;
    qsort(r->waiting.at, r->waiting.count, sizeof *r->waiting.at, by_time);
    size_t done = 0;
    for (; !r->stopped && done < r->waiting.count && r->waiting.at[done].piece.time <= settled;
         done++) {
        const struct spooled *s = &r->waiting.at[done];
        if (pread(fileno(r->spool), buffer, s->piece.size, (off_t)s->offset) != s->piece.size)
            fail_spooling(r);
        else
            r->stopped = !r->sink(r->context, s->piece.stream, buffer, s->piece.size);
    }
    r->waiting.count -= done;
    memmove(r->waiting.at, r->waiting.at + done, r->waiting.count * sizeof *r->waiting.at);
    r->earliest_waiting = r->waiting.count ? r->waiting.at->piece.time : UINT64_MAX;
    if (!r->waiting.count)
        r->spool_size = 0;
}

static void spool(struct replay *r, const uint8_t *buffer, size_t size)
{
    for (ssize_t done = 0, part; done < (ssize_t)size; done += part) {
        part = pwrite(fileno(r->spool), buffer + done, size - done, (off_t)r->spool_size + done);
        if (part < 0) {
            fail_spooling(r);
            return;
        }
    }
    struct player_piece piece;
    for (size_t at = 0; at + sizeof piece <= size; at += (piece.size + 7ULL) & -8ULL) {
        memcpy(&piece, buffer + at, sizeof piece);
        at += sizeof piece;
        if (piece.size > size - at)
            break;
        if (piece.time > r->horizon)
            continue;
        *VEC_PUSH(&r->waiting) = (struct spooled){piece, r->spool_size + at};
        r->earliest_waiting = piece.time < r->earliest_waiting ? piece.time : r->earliest_waiting;
    }
    r->spool_size += size;
}

/* Called and left with the lock held. */
static void replay_segment(struct worker *w, const struct trace_segment *segment)
{
    struct replay *r = w->replay;
    struct error err;
    struct player_fill fill = {0};
    w->reached = segment->start_time;
    for (int cursor = -1; !r->stopped && !fill.done;) {
        pthread_mutex_unlock(&r->lock);
        if (cursor < 0)
            cursor = player_start(w->player, segment, PLAYER_PLAIN, &err);
        bool failed =
            cursor < 0 || player_output(w->player, cursor, w->buffer, BUFFER_BYTES, &fill, &err);
        if (fill.done)
            player_drop(w->player, cursor);
        pthread_mutex_lock(&r->lock);
        if (failed) {
            fail(r, &err);
            return;
        }
        spool(r, w->buffer, fill.size);
        w->reached = fill.done ? UINT64_MAX : fill.time;
        deliver(r, w->buffer);
    }
}

static void *work(void *argument)
{
    struct worker *w = argument;
    struct replay *r = w->replay;
    pthread_mutex_lock(&r->lock);
    while (!r->stopped && r->next < r->trace->segment_count)
        replay_segment(w, r->order[r->next++]);
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

static void run_workers(struct replay *r, uint8_t *buffers)
{
    for (size_t i = 0; i < r->worker_count && !r->failed; i++) {
        uint8_t *buffer = buffers + i * BUFFER_BYTES;
        r->workers[i] =
            (struct worker){.replay = r,
                            .buffer = buffer,
                            .reached = UINT64_MAX,
                            .player = player_open(r->trace, buffer, BUFFER_BYTES, r->err)};
        r->failed = r->stopped = !r->workers[i].player;
    }
    size_t started = 1; /* this thread is the first, and does it all if no other can be made */
    while (!r->failed && started < r->worker_count &&
           !pthread_create(&r->workers[started].thread, NULL, work, &r->workers[started]))
        started++;
    work(r->workers);
    for (size_t i = 1; i < started; i++)
        pthread_join(r->workers[i].thread, NULL);
    for (size_t i = 0; i < r->worker_count; i++)
        player_close(r->workers[i].player);
}

int output_replay(const struct trace *trace, output_sink *sink, void *context, struct error *err)
{
    if (!trace->segment_count)
        return 0;
    size_t count = processor_count();
    count = count < trace->segment_count ? count : trace->segment_count;
    struct replay r = {.trace = trace,
                       .sink = sink,
                       .context = context,
                       .workers = xcalloc(count, sizeof *r.workers),
                       .worker_count = count,
                       .horizon = trace_whole_until(trace),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .order = xcalloc(trace->segment_count, sizeof *r.order),
                       .spool = tmpfile(),
                       .earliest_waiting = UINT64_MAX,
                       .err = err};
    for (size_t i = 0; i < trace->segment_count; i++)
        r.order[i] = &trace->segments[i];
    qsort(r.order, trace->segment_count, sizeof *r.order, by_start_time);
    uint8_t *buffers =
        mmap(NULL, count * BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (r.spool && buffers != MAP_FAILED)
        run_workers(&r, buffers);
    else
        fail_spooling(&r);
    if (buffers != MAP_FAILED)
        munmap(buffers, count * BUFFER_BYTES);
    if (r.spool)
        fclose(r.spool);
    free(r.waiting.at);
    free(r.order);
    free(r.workers);
    return r.failed ? -1 : 0;
}
