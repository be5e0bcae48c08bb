/* The table of descriptors, and the calls that make, copy and close them. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"

enum { MOST_DESCRIPTORS = 1 << 20, CHANGEABLE_FLAGS = O_APPEND | O_NONBLOCK | O_ASYNC };

struct description *description_of(const struct world *w, int64_t fd)
{
    return (uint64_t)fd < w->descriptors.count ? w->descriptors.at[fd].description : NULL;
}

uint64_t name_of_path(const struct world *w, const struct call *call, int64_t directory,
                      uint64_t path)
{
    const struct description *d = description_of(w, (int)directory);
    return mix(d ? d->name : w->directory, call_hash(w, call, path, 0));
}

bool call_opens(const struct world *w, const struct call *call, struct opening *opening)
{
    const uint64_t *args = call->made.args;
    uint64_t number = call->made.number;
    bool is_at = number == SYS_openat;
    if (!is_at && number != SYS_open && number != SYS_creat)
        return false;
    *opening = (struct opening){
        name_of_path(w, call, is_at ? (int64_t)args[0] : AT_FDCWD, args[is_at]), args[is_at],
        number == SYS_creat ? O_CREAT | O_WRONLY | O_TRUNC : args[is_at + 1]};
    return true;
}

const char *description_path(const struct world *w, const struct description *d)
{
    const struct trace *trace = w->parent;
    if (d->file && d->file <= trace->file_count)
        return trace->files[d->file - 1].path;
    return d->node->path ? d->node->path : d->in || d->out ? "pipe" : "a descriptor";
}

uint32_t description_file(struct world *w, struct description *d)
{
    if (!d->file) {
        struct trace_file file = {++w->file_count, description_path(w, d), .inode = d->name >> 1,
                                  .mode = d->node->mode ? d->node->mode : S_IFIFO,
                                  .flags = d->flags};
        trace_put_file(w->writer, &file);
        d->file = file.id;
    }
    return d->file;
}

static void put(struct world *w, int64_t fd, struct description *d, bool closes_on_exec)
{
    if ((uint64_t)fd >= MOST_DESCRIPTORS)
        return;
    while (d && (uint64_t)fd >= w->descriptors.count)
        *VEC_PUSH(&w->descriptors) = (struct descriptor){0};
    struct description *old = description_of(w, fd);
    if (d)
        d->users++;
    if (d || old)
        w->descriptors.at[fd] = (struct descriptor){d, closes_on_exec};
    if (!old || --old->users)
        return;
    if (old->in)
        old->in->has_reader = false;
    if (old->out)
        old->out->has_writer = false;
    if (old->in || old->out)
        actors_stir(w);
    free(old->interests.at);
    free(old);
}

/* `origin` is what made it in the recording; 0 if nothing did. */
static struct description *describe(struct world *w, int64_t fd, uint64_t name, uint64_t origin,
                                    uint32_t flags)
{
    struct source *source = origin ? (struct source *)map_get(&w->sources, origin) : NULL;
    if (!source)
        source = xcalloc(1, sizeof *source);
    if (origin)
        map_put(&w->sources, origin, (uint64_t)source);
    struct description *d = xcalloc(1, sizeof *d);
    *d = (struct description){.name = name,
                              .flags = flags & ~(O_CLOEXEC | O_CREAT | O_EXCL | O_TRUNC),
                              .file = source->file,
                              .node = node_named(w, name),
                              .source = source};
    put(w, fd, d, flags & O_CLOEXEC);
    return d;
}

void descriptors_begin(struct world *w)
{
    const struct trace *trace = w->recorded->trace;
    struct map shared = {0};
    for (size_t fd = 0; fd < w->descriptors.count; fd++)
        put(w, (int64_t)fd, NULL, false);
    for (size_t i = 0; i < trace->descriptor_count; i++) {
        const struct trace_descriptor *record = &trace->descriptors[i];
        if (record->space != w->recorded->lineage.at[0] || !record->file ||
            (unsigned)record->fd >= MOST_DESCRIPTORS)
            continue;
        const struct trace_file *file = &trace->files[record->file - 1];
        struct description *d = (struct description *)map_get(&shared, file->id);
        if (d) {
            put(w, record->fd, d, false);
            continue;
        }
        d = describe(w, record->fd, mix(0, file->id), file->id, file->flags);
        d->file = d->source->file = file->id;
        d->node->mode = file->mode;
        d->offset = file->offset;
        /* An earlier program of the process may have moved it. */
        const struct arrival *first = source_next(d->source);
        if (first && first->call->made.number == SYS_read &&
            first->call->made.flags & SYSCALL_HAS_OFFSET && w->recorded->lineage.at[0] > 1)
            d->offset = first->call->made.offset;
        map_put(&shared, file->id, (uint64_t)d);
    }
    map_free(&shared);
}

static uint32_t process_of(const struct world *w, const struct call *call)
{
    return w->book ? w->book->trace->threads[call->thread - 1].process : w->process->id;
}

/* One that has no path. `end` tells those of one call apart. */
static struct description *describe_made(struct world *w, const struct call *call,
                                         const struct call *answer, int64_t fd, unsigned end,
                                         uint32_t flags)
{
    const struct call *maker = answer ? answer : call;
    uint64_t name = mix(mix(mix(!answer, maker->thread), maker->count), end);
    struct description *d = describe(w, fd, name, answer ? name : 0, flags);
    if (w->is_learning)
        d->source->has_peer = process_of(w, call) != w->process->id;
    return d;
}

static void join(struct description *writer, struct description *reader)
{
    if (writer->source->has_peer || reader->source->has_peer)
        return;
    writer->out = reader->in = xcalloc(1, sizeof *reader->in);
    reader->in->has_reader = reader->in->has_writer = true;
}

static void note_pair(struct world *w, const struct call *call, const struct call *answer)
{
    const uint64_t *args = call->made.args;
    bool is_pipe = call->made.number != SYS_socketpair;
    uint32_t flags = (call->made.number == SYS_pipe ? 0 : args[1]) & (O_CLOEXEC | O_NONBLOCK);
    int fds[2];
    if (!call_peek(w, call, EVENT_WRITE, args[is_pipe ? 0 : 3], fds, sizeof fds) ||
        fds[0] == fds[1])
        return;
    struct description *a = describe_made(w, call, answer, fds[0], 0,
                                          flags | (is_pipe ? O_RDONLY : O_RDWR)),
                       *b = describe_made(w, call, answer, fds[1], 1,
                                          flags | (is_pipe ? O_WRONLY : O_RDWR));
    a->node->mode = b->node->mode = is_pipe ? S_IFIFO : S_IFSOCK;
    if (w->is_learning)
        return;
    join(b, a);
    if (is_pipe)
        return;
    join(a, b);
    if (a->in)
        a->in->has_messages = b->in->has_messages = ((uint32_t)args[1] & ~flags) != SOCK_STREAM;
}

static void note_open(struct world *w, const struct call *call, const struct call *answer,
                      struct opening opening)
{
    uint64_t origin = answer ? mix(answer->thread, answer->count) : 0;
    if ((opening.flags & O_TMPFILE) == O_TMPFILE)
        opening = (struct opening){origin ? origin : mix(call->thread, call->count), opening.path,
                                   (opening.flags & ~O_TMPFILE) | O_CREAT | O_EXCL};
    bool is_new = opening.flags & O_CREAT &&
                  (opening.flags & O_EXCL || path_fate(w, opening.name) < 0 ||
                   (!answer && !path_fate(w, opening.name) && !node_named(w, opening.name)->mode));
    if (opening.flags & O_CREAT)
        path_created(w, opening.name);
    struct node *node = describe(w, call->made.result, opening.name, origin, opening.flags)->node;
    if (is_new || (opening.flags & O_TRUNC && (opening.flags & O_ACCMODE) != O_RDONLY))
        node_truncate(node, 0);
    if (!answer && !node->mode)
        node->mode = S_IFREG | 0644;
    const char *path = w->is_learning || node->path ? NULL : call_string(w, call, opening.path);
    if (path) {
        bool is_relative = *path != '/' && !w->directory;
        node->path = is_relative ? text_format("%s/%s", w->recorded->trace->run.directory, path)
                                 : xstrdup(path);
    }
}

static void note_counter(struct world *w, const struct call *call, const struct call *answer)
{
    uint32_t flags = call->made.number == SYS_eventfd2 ? call->made.args[1] : 0;
    struct description *d =
        describe_made(w, call, answer, call->made.result, 0, O_RDWR | (flags & ~EFD_SEMAPHORE));
    if (!w->is_learning)
        join(d, d);
    if (d->in) {
        d->in->is_counter = true;
        d->in->is_semaphore = flags & EFD_SEMAPHORE;
        d->in->counter = (uint32_t)call->made.args[0];
    }
}

/* The argument that holds O_NONBLOCK and O_CLOEXEC, if a call's result is a new descriptor with no
 * path: 6 if there is none. Else -1. */
static int flags_argument(const struct call *call)
{
    switch (call->made.number) {
    case SYS_epoll_create1:
    case SYS_inotify_init1:
        return 0;
    case SYS_socket:
    case SYS_timerfd_create:
        return 1;
    case SYS_accept4:
        return 3;
    case SYS_signalfd4:
    case SYS_signalfd:
        return (int)call->made.args[0] >= 0 ? -1 : call->made.number == SYS_signalfd4 ? 3 : 6;
    case SYS_accept:
    case SYS_epoll_create:
    case SYS_inotify_init:
    case SYS_pidfd_open:
    case SYS_memfd_create:
        return 6;
    default:
        return -1;
    }
}

static void note_control(struct world *w, const struct call *call, struct description *d)
{
    const uint64_t *args = call->made.args;
    int command = (int)args[1], on;
    if (call->made.number == SYS_ioctl) {
        if (command == FIONBIO && call_peek(w, call, EVENT_INPUT, args[2], &on, sizeof on))
            d->flags = on ? d->flags | O_NONBLOCK : d->flags & ~O_NONBLOCK;
    } else if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
        put(w, call->made.result, d, command == F_DUPFD_CLOEXEC);
    } else if (command == F_SETFD) {
        w->descriptors.at[(int)args[0]].closes_on_exec = args[2] & FD_CLOEXEC;
    } else if (command == F_SETFL) {
        d->flags = (d->flags & ~CHANGEABLE_FLAGS) | (args[2] & CHANGEABLE_FLAGS);
    }
}

static bool makes_process(const struct world *w, const struct call *call)
{
    const struct trace *trace = w->book->trace;
    uint64_t number = call->made.number;
    if (number != SYS_clone && number != SYS_clone3)
        return number == SYS_fork || number == SYS_vfork;
    for (size_t i = 0; i < trace->process_count; i++)
        if (trace->processes[i].pid == call->made.result)
            return true;
    return false;
}

void descriptors_note(struct world *w, const struct call *call, const struct call *answer)
{
    enum { ONLY_ON_EXEC = 4 };
    const uint64_t *args = call->made.args;
    uint64_t number = call->made.number;
    int64_t result = call->made.result;
    struct description *d = description_of(w, (int)args[0]);
    struct opening opening;
    int flags_at = flags_argument(call);
    if (result >= MOST_DESCRIPTORS && (flags_at >= 0 || call_opens(w, call, &opening)))
        return;
    if (call_opens(w, call, &opening)) {
        note_open(w, call, answer, opening);
    } else if (flags_at >= 0) {
        d = describe_made(w, call, answer, result, 0,
                          O_RDWR | (flags_at < 6 ? args[flags_at] & (O_NONBLOCK | O_CLOEXEC) : 0));
        if (number == SYS_socket || number == SYS_accept || number == SYS_accept4)
            d->node->mode = S_IFSOCK;
        if (number == SYS_memfd_create) {
            d->node->mode = S_IFREG | 0777;
            node_truncate(d->node, 0);
        }
    } else if (number == SYS_pipe || number == SYS_pipe2 || number == SYS_socketpair) {
        note_pair(w, call, answer);
    } else if ((number == SYS_eventfd || number == SYS_eventfd2) && result < MOST_DESCRIPTORS) {
        note_counter(w, call, answer);
    } else if (d && (number == SYS_dup || number == SYS_dup2 || number == SYS_dup3)) {
        put(w, result, d, number == SYS_dup3 && args[2] & O_CLOEXEC);
    } else if (d && (number == SYS_fcntl || number == SYS_ioctl)) {
        note_control(w, call, d);
    } else if (d && number == SYS_shutdown && d->out && args[1] != SHUT_RD) {
        d->out->has_writer = false;
        actors_stir(w);
    } else if (number == SYS_close || (number == SYS_close_range && !(args[2] & ONLY_ON_EXEC))) {
        uint64_t last = (uint32_t)args[number == SYS_close_range];
        for (uint64_t fd = (uint32_t)args[0]; fd <= last && fd < w->descriptors.count; fd++)
            put(w, (int64_t)fd, NULL, false);
    } else if (w->is_learning && result && makes_process(w, call)) {
        for (size_t fd = 0; fd < w->descriptors.count; fd++)
            if (description_of(w, (int64_t)fd))
                description_of(w, (int64_t)fd)->source->has_peer = true;
    }
}

static int64_t lowest_free(const struct world *w, uint64_t from)
{
    while (description_of(w, (int64_t)from))
        from++;
    return from < MOST_DESCRIPTORS ? (int64_t)from : -EMFILE;
}

static enum service serve_open(struct world *w, struct actor *actor, struct call *call,
                               struct opening opening)
{
    const struct call *answer = answers_peek(w, call, 0);
    int fate = path_fate(w, opening.name);
    bool creates = opening.flags & O_CREAT || (opening.flags & O_TMPFILE) == O_TMPFILE;
    if (fate < 0 && !creates && (!answer || w->recorded->trace->process_count == 1))
        return served(call, -ENOENT);
    if (!answer && fate > 0 && creates && opening.flags & O_EXCL)
        return served(call, -EEXIST);
    if (!answer && !creates)
        answer = answers_last(w, call);
    if (answer && answer->made.result < 0 && !(fate > 0 && answer->made.result == -ENOENT))
        return served(call, answer->made.result);
    if (!answer && !creates && fate <= 0 && !node_named(w, opening.name)->mode &&
        strcmp(world_string(w, opening.path), "/dev/null") != 0 &&
        (opening.flags & O_ACCMODE) != O_WRONLY)
        return world_stop(w, actor, BRANCH_STARVED,
                          "thread %u opens %.300s, which the recording never did", actor->id,
                          world_string(w, opening.path));
    return served(call, lowest_free(w, 0));
}

static enum service serve_control(struct world *w, struct call *call, const struct description *d)
{
    const uint64_t *args = call->made.args;
    int command = (int)args[1];
    if (call->made.number == SYS_ioctl) {
        if (command != FIONREAD || !d->in)
            return command == FIONBIO || command == FIOCLEX ? served(call, 0) : NOT_MINE;
        int size = (int)(d->in->bytes.count - d->in->start);
        return served(call,
                      revived_write(w->supervisor, args[2], &size, sizeof size) ? 0 : -EFAULT);
    }
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return served(call, lowest_free(w, (uint32_t)args[2]));
    if (command == F_GETFD)
        return served(call, w->descriptors.at[(int)args[0]].closes_on_exec);
    if (command == F_GETFL && !answers_peek(w, call, 0))
        return served(call, d->flags);
    return NOT_MINE;
}

enum service descriptors_serve(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    const struct description *d = description_of(w, (int)args[0]);
    struct opening opening;
    int fds[2];
    if (call_opens(w, call, &opening))
        return serve_open(w, actor, call, opening);
    switch (call->made.number) {
    case SYS_close:
        return served(call, d ? 0 : -EBADF);
    case SYS_close_range:
        return served(call, 0);
    case SYS_dup:
        return served(call, d ? lowest_free(w, 0) : -EBADF);
    case SYS_dup2:
    case SYS_dup3:
        return served(call, d && (uint32_t)args[1] < MOST_DESCRIPTORS ? (int)args[1] : -EBADF);
    case SYS_fcntl:
    case SYS_ioctl:
        return d ? serve_control(w, call, d) : served(call, -EBADF);
    case SYS_pipe:
    case SYS_pipe2:
    case SYS_socketpair:
        fds[0] = (int)lowest_free(w, 0);
        if (fds[0] < 0 || (fds[1] = (int)lowest_free(w, fds[0] + 1)) < 0)
            return served(call, -EMFILE);
        return served(call, revived_write(w->supervisor,
                                          args[call->made.number == SYS_socketpair ? 3 : 0], fds,
                                          sizeof fds)
                                ? 0
                                : -EFAULT);
    case SYS_eventfd:
    case SYS_eventfd2:
    case SYS_epoll_create:
    case SYS_epoll_create1:
    case SYS_memfd_create:
        return served(call, lowest_free(w, 0));
    default:
        break;
    }
    if (flags_argument(call) < 0)
        return NOT_MINE;
    if ((call->made.number == SYS_accept || call->made.number == SYS_accept4) && d &&
        d->flags & O_NONBLOCK && !answers_peek(w, call, 0))
        return served(call, -EAGAIN);
    enum service service = answers_serve(w, actor, call);
    return service == SERVED && call->made.result >= 0 ? served(call, lowest_free(w, 0)) : service;
}
