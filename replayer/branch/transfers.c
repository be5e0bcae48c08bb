/* Reading and writing. A file answers by offset, a stream from outside in the order of its bytes,
 * and a channel from what the branch wrote to it. What is written to the outside is only logged. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/path.h"

enum { CHANNEL_BYTES = 1 << 20, MOST_BYTES = 0x7ffff000, BYTES_AN_INSTRUCTION = 4 };

struct transfer {
    bool writes, has_offset;
    uint32_t flags; /* of send or recv */
    enum { PLAIN, VECTOR, MESSAGE } shape;
};

static bool transfers(const struct call *call, struct transfer *t)
{
    const uint64_t *args = call->made.args;
    switch (call->made.number) {
#define BOTH(read, write, ...)                                             \
    case read:                                                             \
    case write:                                                            \
        *t = (struct transfer){call->made.number == (write), __VA_ARGS__}; \
        return true;
        BOTH(SYS_read, SYS_write, false, 0, PLAIN)
        BOTH(SYS_pread64, SYS_pwrite64, true, 0, PLAIN)
        BOTH(SYS_readv, SYS_writev, false, 0, VECTOR)
        BOTH(SYS_preadv, SYS_pwritev, true, 0, VECTOR)
        BOTH(SYS_preadv2, SYS_pwritev2, args[3] != UINT64_MAX, 0, VECTOR)
        BOTH(SYS_recvfrom, SYS_sendto, false, args[3], PLAIN)
        BOTH(SYS_recvmsg, SYS_sendmsg, false, args[2], MESSAGE)
#undef BOTH
    default:
        return false;
    }
}

typedef VEC(struct range) buffer_vec;

/* The buffers of one of the branch's own calls, and their total size; or -1. */
static int64_t find_buffers(const struct world *w, const struct call *call, struct transfer t,
                            buffer_vec *buffers)
{
    uint64_t vector = call->made.args[1], count = call->made.args[2], total = 0;
    struct msghdr message;
    if (t.shape == MESSAGE) {
        if (!revived_read(w->supervisor, vector, &message, sizeof message))
            return -1;
        vector = (uint64_t)message.msg_iov;
        count = message.msg_iovlen;
    }
    if (t.shape != PLAIN && count > IOV_MAX)
        return -1;
    buffers->count = t.shape == PLAIN ? 1 : count;
    VEC_RESERVE(buffers, buffers->count + 1);
    buffers->at[0] = (struct range){vector, count};
    if (t.shape != PLAIN &&
        !revived_read(w->supervisor, vector, buffers->at, count * sizeof *buffers->at))
        return -1;
    for (size_t i = 0; i < buffers->count; i++)
        total += buffers->at[i].size = min_u64(buffers->at[i].size, MOST_BYTES - total);
    return (int64_t)total;
}

/* Moves bytes out of the buffers, or into them, `skip` bytes along. */
static bool move(const struct world *w, const buffer_vec *buffers, bool out, uint64_t skip,
                 const uint8_t *bytes, uint64_t size)
{
    for (const struct range *b = buffers->at; size && b < buffers->at + buffers->count; b++) {
        uint64_t passed = min_u64(skip, b->size), part = min_u64(size, b->size - passed);
        if (out ? !revived_read(w->supervisor, b->address + passed, (void *)bytes, part)
                : !revived_write(w->supervisor, b->address + passed, bytes, part))
            return false;
        skip -= passed;
        bytes += part;
        size -= part;
    }
    return true;
}

static bool is_seekable(const struct description *d)
{
    return S_ISREG(d->node->mode) || S_ISBLK(d->node->mode);
}

static uint64_t offset_of(const struct description *d, const struct call *call, struct transfer t)
{
    if (t.writes && d->flags & O_APPEND)
        return node_size(d->node) == SIZE_UNKNOWN ? d->node->end : node_size(d->node);
    return t.has_offset ? call->made.args[3] : d->offset;
}

static bool is_fleeting(int64_t result)
{
    return result == -EAGAIN || result == -EINTR;
}

const struct arrival *source_next(const struct source *source)
{
    for (size_t i = source->next; i < source->arrivals.count; i++)
        if (!is_fleeting(source->arrivals.at[i].call->made.result))
            return &source->arrivals.at[i];
    return NULL;
}

bool channel_is_readable(const struct channel *c)
{
    return c->is_counter ? c->counter > 0 : c->start < c->bytes.count || !c->has_writer;
}

bool channel_is_writable(const struct channel *c)
{
    return c->bytes.count - c->start < CHANNEL_BYTES || !c->has_reader;
}

static void channel_put(struct channel *c, const uint8_t *bytes, uint64_t size)
{
    int64_t added = 0;
    uint64_t owed = min_u64(c->owed, size);
    c->writes++;
    if (c->is_counter) {
        memcpy(&added, bytes, min_u64(size, sizeof added));
        c->counter += added;
    } else if (size > owed) {
        VEC_RESERVE(&c->bytes, c->bytes.count + size);
        memcpy(c->bytes.at + c->bytes.count, bytes + owed, size - owed);
        c->bytes.count += size - owed;
    }
    c->owed -= owed;
}

static void channel_take(struct channel *c, uint64_t size)
{
    if (c->has_messages) {
        c->owed_messages += c->next_message == c->messages.count;
        size = c->next_message < c->messages.count ? c->messages.at[c->next_message++] : 0;
    }
    if (c->next_message == c->messages.count)
        c->next_message = c->messages.count = 0;
    uint64_t had = min_u64(size, c->bytes.count - c->start);
    c->owed += size - had;
    c->start += had;
    if (c->start > c->bytes.count / 2) {
        memmove(c->bytes.at, c->bytes.at + c->start, c->bytes.count -= c->start);
        c->start = 0;
    }
}

/* After a write that began when it had `before` bytes. */
static void channel_end_write(struct channel *c, size_t before)
{
    if (!c->has_messages || c->bytes.count == before)
        return;
    *VEC_PUSH(&c->messages) = c->bytes.count - before;
    if (c->owed_messages) {
        c->owed_messages--;
        channel_take(c, 0);
    }
}

/* The kernel's name for a file joins the paths by which the program opened it. */
static void learn_file(struct world *w, struct description *d, const struct trace_file *file)
{
    uint64_t key = XXH64(file->path, path_live_length(file->path), 0);
    struct node *same = (struct node *)map_get(&w->nodes_by_path, key);
    d->file = d->source->file = file->id;
    if (same && same != d->node && S_ISREG(file->mode) && !d->node->path &&
        path_fate(w, d->name) <= 0 && !node_is_changed(d->node)) {
        d->node = same;
        map_put(&w->nodes, d->name, (uint64_t)same);
    }
    map_put(&w->nodes_by_path, key, (uint64_t)d->node);
    d->node->mode = file->mode;
    d->node->path = file->path;
}

static void learn_read(struct world *w, const struct call *call, struct description *d,
                       uint64_t offset)
{
    struct arrival arrival = {call, d->node->void_from, false};
    uint64_t left = call->made.result > 0 && is_seekable(d) ? call->made.result : 0;
    if (!call->made.result && is_seekable(d) && !node_is_changed(d->node) &&
        d->node->first_size == SIZE_UNKNOWN && call->made.args[2])
        d->node->first_size = offset;
    arrival.is_own = !call->made.result && offset < d->node->end;
    for (size_t i = 0; left && i < call->piece_count; i++) {
        const struct piece *piece = &w->recorded->pieces.at[call->first_piece + i];
        uint64_t size = piece->kind == EVENT_WRITE ? min_u64(piece->size, left) : 0;
        arrival.is_own |= node_learn(d->node, offset, piece, size);
        offset += size;
        left -= size;
    }
    if (call->made.result != -EINTR)
        *VEC_PUSH(&d->source->arrivals) = arrival;
}

static void note_read(struct world *w, const struct call *call, struct description *d,
                      uint64_t offset)
{
    struct source *source = d->source;
    int64_t result = call->made.result, taken = 0;
    const struct arrival *next = source_next(source);
    if (w->is_learning) {
        learn_read(w, call, d, offset);
    } else if (d->in && result > 0) {
        if (!d->in->is_counter)
            channel_take(d->in, result);
        else if (call_peek(w, call, EVENT_WRITE, call->made.args[1], &taken, sizeof taken))
            d->in->counter -= taken;
        actors_stir(w);
    } else if (result == -EAGAIN) {
        source->next +=
            source->next < source->arrivals.count && next != source->arrivals.at + source->next;
    } else if (next && result != -EINTR &&
               (!is_seekable(d) || next->call->made.offset == offset || !result)) {
        source->next = next - source->arrivals.at;
        source->taken += result > 0 ? result : 0;
        if (is_seekable(d) || (int64_t)source->taken >= next->call->made.result) {
            source->next++;
            source->taken = 0;
        }
    }
}

static void note_bytes(struct description *d, uint64_t offset, const uint8_t *bytes, uint64_t size)
{
    if (d->out && bytes)
        channel_put(d->out, bytes, size);
    else if (is_seekable(d))
        node_write(d->node, offset, bytes, size);
}

static uint32_t stream_of(const struct world *w, const struct description *d)
{
    const struct trace *trace = w->parent;
    return d->file && d->file <= trace->file_count ? trace->files[d->file - 1].stream : 0;
}

static void note_write(struct world *w, const struct call *call, struct transfer t,
                       struct description *d, uint64_t offset)
{
    uint64_t size = call->made.result, before = d->out ? d->out->bytes.count : 0;
    if (w->is_learning && d->flags & O_APPEND && !node_is_changed(d->node))
        d->node->first_size = offset;
    if (stream_of(w, d)) {
        w->printed += stream_of(w, d) == 1 ? size : 0;
        d->node->end = max_u64(d->node->end, offset + size);
    } else if (w->book) {
        for (size_t i = 0; i < call->piece_count; i++) {
            const struct piece *piece = &w->book->pieces.at[call->first_piece + i];
            if (piece->kind == EVENT_SENT) {
                note_bytes(d, offset, w->is_learning ? NULL : piece->bytes, piece->size);
                offset += piece->size;
            }
        }
    } else if (d->out || is_seekable(d)) {
        buffer_vec buffers = {0};
        uint8_t *bytes = xreallocarray(NULL, size, 1);
        if (find_buffers(w, call, t, &buffers) > 0 && move(w, &buffers, true, 0, bytes, size))
            note_bytes(d, offset, bytes, size);
        free(bytes);
        free(buffers.at);
    }
    if (d->out) {
        channel_end_write(d->out, before);
        actors_stir(w);
    }
}

void transfers_note(struct world *w, const struct call *call)
{
    struct description *d = description_of(w, (int)call->made.args[0]);
    uint64_t number = call->made.number;
    int64_t result = call->made.result;
    struct transfer t;
    if (d && number == SYS_lseek && result >= 0) {
        if (w->is_learning && call->made.args[2] == SEEK_END && !node_is_changed(d->node))
            d->node->first_size = result - call->made.args[1];
        d->offset = result;
    } else if (d && (number == SYS_accept || number == SYS_accept4) && result >= 0) {
        if (w->is_learning)
            *VEC_PUSH(&d->source->arrivals) = (struct arrival){.call = call};
        d->source->next += !w->is_learning && d->source->next < d->source->arrivals.count;
    }
    if (!d || !transfers(call, &t) || t.flags & MSG_PEEK || result == -EFAULT || result == -EBADF)
        return;
    if (w->is_learning && call->made.file && call->made.file != d->source->file)
        learn_file(w, d, &w->book->trace->files[call->made.file - 1]);
    d->file = call->made.file ? call->made.file : d->file;
    uint64_t offset =
        call->made.flags & SYSCALL_HAS_OFFSET ? call->made.offset : offset_of(d, call, t);
    if (!t.writes)
        note_read(w, call, d, offset);
    else if (result > 0)
        note_write(w, call, t, d, offset);
    if (result > 0 && !t.has_offset)
        d->offset = offset + result;
}

/* Gives what a recorded read got, from `skip` bytes along. */
static enum service deliver(struct world *w, struct call *call, const buffer_vec *buffers,
                            const struct call *from, uint64_t skip, uint64_t wanted)
{
    if (from->made.result <= 0)
        return served(call, from->made.result);
    uint64_t size = min_u64(wanted, from->made.result - skip), passed = 0;
    for (size_t i = 0; i < from->piece_count; i++) {
        const struct piece *piece = &w->recorded->pieces.at[from->first_piece + i];
        struct range both =
            range_common((struct range){passed, piece->size}, (struct range){skip, size});
        if (piece->kind != EVENT_WRITE)
            continue;
        if (both.size &&
            !move(w, buffers, false, both.address - skip,
                  logbook_bytes(w->recorded, piece) + (both.address - passed), both.size))
            return served(call, -EFAULT);
        /* The sender's address and the like follow the data. */
        bool is_same = call->made.number == from->made.number;
        if (passed >= (uint64_t)from->made.result && is_same && call->made.number == SYS_recvfrom) {
            unsigned arg = piece->address == from->made.args[5] ? 5 : 4;
            revived_write(w->supervisor, call->made.args[arg], logbook_bytes(w->recorded, piece),
                          piece->size);
        } else if (passed >= (uint64_t)from->made.result && is_same &&
                   call->made.args[1] == from->made.args[1]) {
            revived_write(w->supervisor, piece->address, logbook_bytes(w->recorded, piece),
                          piece->size);
        }
        passed += piece->size;
    }
    return served(call, (int64_t)size);
}

static enum service read_file(struct world *w, struct actor *actor, struct call *call,
                              struct description *d, const buffer_vec *buffers, uint64_t offset,
                              uint64_t wanted)
{
    struct node *node = d->node;
    const struct arrival *next = source_next(d->source);
    /* Others may have changed the file between reads. The very same read gets the same again. */
    if (next && !next->is_own && next->void_from == node->void_from &&
        next->call->made.number == call->made.number &&
        next->call->made.args[2] == call->made.args[2] &&
        (next->call->made.result > 0 ? next->call->made.offset == offset
                                     : node_size(node) == SIZE_UNKNOWN ||
                                           offset >= node_size(node) || next->call->made.result) &&
        !node_is_written(node, offset, wanted))
        return deliver(w, call, buffers, next->call, 0, wanted);
    if (node->lacks_writes)
        return world_forget(w, actor, d);
    size_t whole_size = 0;
    const uint8_t *whole = node->object
                               ? object_contents(&w->objects, w->recorded->trace, node->object,
                                                 &whole_size, &(struct error){""})
                               : NULL;
    uint8_t bytes[TRACE_EVENT_BYTES];
    uint64_t done = 0;
    for (uint64_t got = sizeof bytes; got == sizeof bytes; done += got) {
        got = node_read(node, whole, whole ? whole_size : 0, offset + done, bytes,
                        min_u64(wanted - done, sizeof bytes));
        if (!move(w, buffers, false, done, bytes, got))
            return served(call, -EFAULT);
    }
    if (done || offset >= node_size(node))
        return served(call, (int64_t)done);
    return world_stop(w, actor, BRANCH_STARVED,
                      "thread %u reads %.300s at offset %llu, which was never recorded", actor->id,
                      description_path(w, d), (unsigned long long)offset);
}

static enum service read_stream(struct world *w, struct actor *actor, struct call *call,
                                const struct description *d, const buffer_vec *buffers,
                                uint64_t wanted, bool blocks)
{
    const struct source *source = d->source;
    const struct arrival *next = source_next(source);
    bool had_ended = !next && source->arrivals.count &&
                     !source->arrivals.at[source->arrivals.count - 1].call->made.result;
    if (had_ended || strcmp(description_path(w, d), "/dev/null") == 0)
        return served(call, 0);
    if (!blocks && (!next || next != source->arrivals.at + source->next))
        return served(call, -EAGAIN);
    if (!next) {
        struct error what;
        error_set(&what, "more input from %.300s", description_path(w, d));
        return actor_starve(w, actor, what.text);
    }
    if (!source->taken && answers_wait(w, actor, next->call))
        return WAITS;
    return deliver(w, call, buffers, next->call, source->taken, wanted);
}

static enum service read_channel(struct world *w, struct actor *actor, struct call *call,
                                 const struct channel *c, const buffer_vec *buffers,
                                 uint64_t wanted, bool blocks)
{
    if (!channel_is_readable(c))
        return blocks ? actor_block(w, actor, FOREVER) : served(call, -EAGAIN);
    int64_t count = c->is_semaphore ? 1 : c->counter;
    uint64_t size = min_u64(wanted, c->is_counter ? sizeof count : c->bytes.count - c->start);
    if (c->next_message < c->messages.count)
        size = min_u64(size, c->messages.at[c->next_message]);
    const uint8_t *bytes = c->is_counter ? (uint8_t *)&count : c->bytes.at + c->start;
    return served(call, move(w, buffers, false, 0, bytes, size) ? (int64_t)size : -EFAULT);
}

/* The bytes that can be read: the log must hold all that is said to be written. */
static uint64_t readable_bytes(const struct world *w, const buffer_vec *buffers)
{
    uint64_t total = 0;
    for (const struct range *b = buffers->at; b < buffers->at + buffers->count; b++) {
        uint64_t at = b->address, end = at + b->size;
        for (const struct region *r; at < end && (r = regions_at(&w->regions, at)) && r->prot;)
            at = min_u64(end, r->address + r->size);
        total += at - b->address;
        if (at < end)
            break;
    }
    return total;
}

static bool is_expected(const struct world *w, const buffer_vec *buffers, uint64_t size)
{
    struct expectation expected = w->request->expected;
    if (!expected.bytes || w->printed + size > expected.size)
        return !expected.bytes;
    uint8_t *bytes = xreallocarray(NULL, size, 1);
    bool is_same =
        move(w, buffers, true, 0, bytes, size) && !memcmp(bytes, expected.bytes + w->printed, size);
    free(bytes);
    return is_same;
}

static enum service serve_write(struct world *w, struct actor *actor, struct call *call,
                                const struct description *d, struct transfer t, uint64_t size,
                                bool blocks)
{
    const struct call *answer = d->out ? NULL : answers_peek(w, call, 0);
    int64_t result = size ? (int64_t)size : -EFAULT;
    if (answer && answer->made.result < 0 && !is_fleeting(answer->made.result))
        result = answer->made.result;
    if (d->out && !channel_is_writable(d->out))
        return blocks ? actor_block(w, actor, FOREVER) : served(call, -EAGAIN);
    if (d->out && !d->out->has_reader)
        result = -EPIPE;
    if (result == -EPIPE && !(t.flags & MSG_NOSIGNAL))
        signal_send(w, actor, SIGPIPE);
    w->outcome->spent += size / BYTES_AN_INSTRUCTION;
    return served(call, result);
}

static enum service serve_seek(struct world *w, struct call *call, const struct description *d)
{
    int whence = (int)call->made.args[2];
    uint64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? d->offset : node_size(d->node);
    if (!is_seekable(d) && answers_last(w, call))
        return NOT_MINE;
    if (!is_seekable(d) && d->node->mode && !S_ISDIR(d->node->mode))
        return served(call, -ESPIPE);
    if (whence > SEEK_END || from == SIZE_UNKNOWN)
        return NOT_MINE;
    int64_t to = (int64_t)(from + call->made.args[1]);
    return served(call, to < 0 ? -EINVAL : to);
}

static enum service serve(struct world *w, struct actor *actor, struct call *call,
                          struct description *d, struct transfer t, buffer_vec *buffers)
{
    int64_t size = find_buffers(w, call, t, buffers);
    bool blocks = !(d->flags & O_NONBLOCK) && !(t.flags & MSG_DONTWAIT);
    uint64_t offset = offset_of(d, call, t);
    if ((d->flags & O_ACCMODE) == (t.writes ? O_RDONLY : O_WRONLY))
        return served(call, -EBADF);
    if (size <= 0)
        return served(call, size ? -EFAULT : 0);
    if ((int64_t)offset < 0 && t.has_offset)
        return served(call, -EINVAL);
    if (t.writes && !d->node->mode && !answers_last(w, call))
        d->node->mode = S_IFREG;
    actor->rt->steering.file = call->made.file = description_file(w, d);
    actor->rt->steering.offset = is_seekable(d) ? (int64_t)offset : -1;
    if (t.writes && stream_of(w, d) == 1 && !is_expected(w, buffers, size))
        return world_stop(w, actor, BRANCH_UNEXPECTED, "its output is not what is expected");
    if (t.writes)
        return serve_write(w, actor, call, d, t, readable_bytes(w, buffers), blocks);
    if (t.shape == MESSAGE) /* no control data, and no flags */
        revived_write(w->supervisor, call->made.args[1] + offsetof(struct msghdr, msg_controllen),
                      (uint32_t[3]){0}, sizeof(uint32_t[3]));
    if (d->in)
        return read_channel(w, actor, call, d->in, buffers, size, blocks);
    return is_seekable(d) ? read_file(w, actor, call, d, buffers, offset, size)
                          : read_stream(w, actor, call, d, buffers, size, blocks);
}

enum service transfers_serve(struct world *w, struct actor *actor, struct call *call)
{
    struct description *d = description_of(w, (int)call->made.args[0]);
    struct transfer t;
    if (d && call->made.number == SYS_lseek)
        return serve_seek(w, call, d);
    if (call->made.number == SYS_copy_file_range)
        return PERFORMS; /* the recorder refuses it */
    if (!transfers(call, &t))
        return NOT_MINE;
    buffer_vec buffers = {0};
    enum service service = d ? serve(w, actor, call, d, t, &buffers) : served(call, -EBADF);
    free(buffers.at);
    return service;
}
