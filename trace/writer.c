/* A writer hands what it is given to one epoch or, in a ring, to two that overlap. The elder is the
 * file at the writer's path. When a third begins, the younger takes that place, so the file always
 * holds at least one whole epoch. */
#include "trace/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "trace/epoch.h"

struct trace_writer {
    pthread_rwlock_t lock;   /* held for writing only to change `epochs` */
    struct epoch *epochs[3]; /* the elder first; ends with NULL */
    char *path;
    char *draft;                  /* the file of the newest epoch, until it is moved to `path` */
    struct trace_writer *younger; /* writes only to the younger epoch */
};

static struct trace_writer *writer_new(void)
{
    struct trace_writer *w = xcalloc(1, sizeof *w);
    w->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return w;
}

/* A file beside the path, to be renamed over it. That leaves the old one whole for its readers. */
static struct volume *create_draft(struct trace_writer *w, struct error *err)
{
    char *draft = text_format("%s.XXXXXX", w->path);
    int fd = mkostemp(draft, O_CLOEXEC);
    struct volume *volume = NULL;
    if (fd < 0 || close(fd))
        error_errno(err, "cannot create a file beside %s", w->path);
    else
        volume = volume_create(draft, w->path, err);
    if (volume)
        w->draft = draft;
    else
        free(draft);
    return volume;
}

static int move_draft(struct trace_writer *w, struct epoch *epoch, struct error *err)
{
    if (volume_commit(epoch_volume(epoch), err))
        return -1;
    if (w->draft && rename(w->draft, w->path))
        return error_errno(err, "cannot replace %s", w->path);
    free(w->draft);
    w->draft = NULL;
    return 0;
}

static struct volume *create_first(struct trace_writer *w, bool force, struct error *err)
{
    struct stat old;
    if (force && lstat(w->path, &old) == 0) {
        if (S_ISREG(old.st_mode) || S_ISLNK(old.st_mode))
            return create_draft(w, err);
        error_set(err, "cannot replace %s: it is not a regular file", w->path);
        errno = EINVAL;
        return NULL;
    }
    int fd = open(w->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && !close(fd))
        return volume_create(w->path, w->path, err);
    error_errno(err, "cannot create %s", w->path);
    return NULL;
}

static void writer_free(struct trace_writer *w)
{
    if (w->draft)
        unlink(w->draft);
    free(w->younger);
    free(w->draft);
    free(w->path);
    free(w);
}

struct trace_writer *trace_writer_create(const char *path, bool force, struct error *err)
{
    struct trace_writer *w = writer_new();
    w->path = xstrdup(path);
    struct volume *volume = create_first(w, force, err);
    if (!volume) {
        writer_free(w);
        return NULL;
    }
    w->epochs[0] = epoch_new(volume, 0, 0);
    return w;
}

int trace_writer_replace(struct trace_writer *w, struct error *err)
{
    return move_draft(w, w->epochs[0], err);
}

static void put_record(struct trace_writer *w, enum table table, uint32_t space, const void *record)
{
    pthread_rwlock_rdlock(&w->lock);
    for (struct epoch **e = w->epochs; *e; e++)
        epoch_put_record(*e, table, space, record);
    pthread_rwlock_unlock(&w->lock);
}

void trace_put_run(struct trace_writer *w, const struct trace_run *run)
{
    put_record(w, TABLE_RUN, 0, run);
}

void trace_put_process(struct trace_writer *w, const struct trace_process *process)
{
    put_record(w, TABLE_PROCESS, 0, process);
}

void trace_put_space(struct trace_writer *w, const struct trace_space *space)
{
    put_record(w, TABLE_SPACE, 0, space);
}

void trace_put_thread(struct trace_writer *w, const struct trace_thread *thread)
{
    put_record(w, TABLE_THREAD, 0, thread);
}

void trace_put_object(struct trace_writer *w, const struct trace_object *object)
{
    put_record(w, TABLE_OBJECT, 0, object);
}

void trace_put_file(struct trace_writer *w, const struct trace_file *file)
{
    put_record(w, TABLE_FILE, 0, file);
}

void trace_put_block(struct trace_writer *w, uint32_t space, const struct trace_block *block)
{
    put_record(w, TABLE_BLOCK, space, block);
}

void trace_put_mapping(struct trace_writer *w, const struct trace_mapping *mapping)
{
    put_record(w, TABLE_MAPPING, 0, mapping);
}

void trace_put_descriptor(struct trace_writer *w, const struct trace_descriptor *descriptor)
{
    put_record(w, TABLE_DESCRIPTOR, 0, descriptor);
}

void trace_put_chunk(struct trace_writer *w, const struct trace_segment *segment, const void *log,
                     size_t size)
{
    pthread_rwlock_rdlock(&w->lock);
    for (struct epoch **e = w->epochs; *e; e++)
        epoch_put_chunk(*e, segment, log, size);
    pthread_rwlock_unlock(&w->lock);
}

struct trace_hash trace_put_blob(struct trace_writer *w, const void *bytes, size_t size)
{
    struct trace_hash hash = {0};
    pthread_rwlock_rdlock(&w->lock);
    for (struct epoch **e = w->epochs; *e; e++)
        hash = volume_put_blob(epoch_volume(*e), bytes, size);
    pthread_rwlock_unlock(&w->lock);
    return hash;
}

struct trace_hash trace_put_blob_from(struct trace_writer *w, int fd, size_t size)
{
    pthread_rwlock_rdlock(&w->lock);
    struct trace_hash hash = volume_put_blob_from(epoch_volume(w->epochs[0]), fd, size);
    struct trace_hash again =
        w->epochs[1] ? volume_put_blob_from(epoch_volume(w->epochs[1]), fd, size) : hash;
    pthread_rwlock_unlock(&w->lock);
    return trace_hash_equals(hash, again) ? hash : (struct trace_hash){0};
}

int trace_writer_commit(struct trace_writer *w, struct error *err)
{
    int status = 0;
    pthread_rwlock_rdlock(&w->lock);
    for (struct epoch **e = w->epochs; *e && !status; e++)
        status = volume_commit(epoch_volume(*e), err);
    pthread_rwlock_unlock(&w->lock);
    return status;
}

uint64_t trace_writer_bytes(struct trace_writer *w)
{
    return volume_bytes(epoch_volume(w->epochs[w->epochs[1] ? 1 : 0]));
}

static void discard(struct epoch *epoch)
{
    struct error ignored;
    volume_close(epoch_free(epoch), &ignored);
}

static int drop_elder(struct trace_writer *w, struct error *err)
{
    if (move_draft(w, w->epochs[1], err))
        return -1;
    discard(w->epochs[0]);
    w->epochs[0] = w->epochs[1];
    w->epochs[1] = NULL;
    return 0;
}

struct trace_writer *trace_begin_epoch(struct trace_writer *w, uint64_t time, uint64_t unix_ns,
                                       struct error *err)
{
    if (!w->younger)
        w->younger = writer_new();
    pthread_rwlock_wrlock(&w->lock);
    struct volume *volume = w->epochs[1] && drop_elder(w, err) ? NULL : create_draft(w, err);
    if (volume)
        w->younger->epochs[0] = w->epochs[1] = epoch_new(volume, time, unix_ns);
    pthread_rwlock_unlock(&w->lock);
    return volume ? w->younger : NULL;
}

void trace_adopt_thread(struct trace_writer *w, const struct trace_thread *thread, uint32_t segment,
                        uint64_t count)
{
    epoch_adopt_thread(w->epochs[1], thread->id, segment, count);
    trace_put_thread(w->younger, thread);
}

void trace_adopt_blocks(struct trace_writer *w, uint32_t space)
{
    epoch_copy_blocks(w->epochs[1], w->epochs[0], space);
}

void trace_writer_abandon(struct trace_writer *w)
{
    for (struct epoch **e = w->epochs; *e; e++)
        discard(*e);
    writer_free(w);
}

int trace_writer_close(struct trace_writer *w, struct error *err)
{
    int status = 0;
    if (w->epochs[1])
        discard(w->epochs[1]);
    else
        status = trace_writer_replace(w, err);
    status |= volume_close(epoch_free(w->epochs[0]), err);
    writer_free(w);
    return status;
}
