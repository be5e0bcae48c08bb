/* Invariants:
 * - A value, once stored, never changes. The header is the one exception.
 * - Records wait in batches, and a commit takes all of them at one instant. Chunks and blobs are
 *   stored before their put returns. So a commit holds everything that was put before any record
 *   in it, and a record never names something that the file lacks.
 * - `store_lock` comes before `batch_lock`. Only the former is held during I/O, and chunks and
 *   blobs are compressed under neither. */
#include "trace/volume.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/out_of_memory.h"
#include "trace/writer.h"

static_assert((int)TRACE_CHUNK_BYTES <= (int)PIECE_BYTES, "a chunk is one value");

/* LMDB keeps a transaction's pages in memory, so this bounds the writer's. */
enum { COMMIT_BYTES = 1 << 20 };
static const size_t largest_trace = (size_t)4 << 40;

struct batch {
    struct stream stream;
    uint32_t pieces; /* stored so far; under store_lock */
    size_t records;  /* put so far */
    byte_vec bytes;
};

struct packer {
    struct packer *next;
    ZSTD_CCtx *context;
    uint8_t value[VALUE_BYTES];
};

struct volume {
    char *path;
    int fd; /* LMDB's */
    bool size_is_limited;

    pthread_mutex_t store_lock;
    MDB_env *env;
    MDB_txn *txn; /* NULL when nothing has been stored since the last commit */
    MDB_dbi dbi;
    uint64_t digest;
    struct error failure;
    atomic_bool failed;
    atomic_size_t pending; /* bytes since the last commit, roughly */

    pthread_mutex_t batch_lock;
    struct map batches; /* by table and space */
    VEC(struct batch *) waiting;
    struct packer *idle_packers;
};

/* Both need store_lock. */
static void fail(struct volume *v, const char *cause)
{
    if (!v->failed)
        error_set(&v->failure, "cannot write %s: %s", v->path, cause);
    v->failed = true;
}

static void check(struct volume *v, int code)
{
    struct statvfs disk;
    /* LMDB reports a short write as EIO, which would hide its usual cause. A full ext4 may
     * by now have given back blocks that it had reserved. */
    if (code == EIO && fstatvfs(v->fd, &disk) == 0 && disk.f_bavail * disk.f_frsize < 4 << 20)
        code = ENOSPC;
    if (code == MDB_MAP_FULL)
        fail(v, v->size_is_limited ? "it has reached the file size limit (ulimit -f)"
                                   : "it has reached the largest size of a trace, 4 TiB");
    else if (code)
        fail(v, mdb_strerror(code));
}

static struct packer *packer_take(struct volume *v)
{
    pthread_mutex_lock(&v->batch_lock);
    struct packer *packer = v->idle_packers;
    if (packer)
        v->idle_packers = packer->next;
    pthread_mutex_unlock(&v->batch_lock);
    if (!packer) {
        packer = xreallocarray(NULL, 1, sizeof *packer);
        packer->context = ZSTD_createCCtx();
    }
    return packer;
}

static void packer_return(struct volume *v, struct packer *packer)
{
    pthread_mutex_lock(&v->batch_lock);
    packer->next = v->idle_packers;
    v->idle_packers = packer;
    pthread_mutex_unlock(&v->batch_lock);
}

/* Its size is 0 if memory ran out. */
static MDB_val pack(struct packer *packer, const struct key *key, const void *piece, size_t size)
{
    size_t packed =
        packer->context ? value_pack(packer->context, key, piece, size, packer->value) : 0;
    return (MDB_val){packed, packer->value};
}

/* This and the functions down to commit_locked need store_lock. */
static bool begin(struct volume *v)
{
    if (!v->failed && !v->txn)
        check(v, mdb_txn_begin(v->env, NULL, 0, &v->txn));
    return !v->failed;
}

static void store(struct volume *v, struct key key, MDB_val value)
{
    if (!value.mv_size)
        check(v, ENOMEM);
    if (!begin(v))
        return;
    bool is_header = key.bytes[0] == TABLE_HEADER;
    MDB_val name = {sizeof key, &key};
    int code = mdb_put(v->txn, v->dbi, &name, &value, is_header ? 0 : MDB_NOOVERWRITE);
    if (code == MDB_KEYEXIST && key.bytes[0] == TABLE_BLOB)
        return; /* another thread is storing the same bytes */
    check(v, code);
    if (!is_header)
        v->digest += key_digest(&key, value.mv_size);
    v->pending += sizeof key + value.mv_size;
}

static void store_batch(struct volume *v, struct packer *packer, struct batch *batch,
                        byte_vec bytes)
{
    for (size_t at = 0; at < bytes.count; at += PIECE_BYTES) {
        size_t size = bytes.count - at < PIECE_BYTES ? bytes.count - at : PIECE_BYTES;
        struct key key = key_make(batch->stream, batch->pieces++);
        store(v, key, pack(packer, &key, bytes.at + at, size));
    }
    free(bytes.at);
}

static void store_batches(struct volume *v, struct packer *packer)
{
    pthread_mutex_lock(&v->batch_lock);
    size_t count = v->waiting.count;
    struct taken {
        struct batch *batch;
        byte_vec bytes;
    } *taken = xcalloc(count, sizeof *taken);
    for (size_t i = 0; i < count; i++) {
        taken[i] = (struct taken){v->waiting.at[i], v->waiting.at[i]->bytes};
        taken[i].batch->bytes = (byte_vec){0};
    }
    v->waiting.count = 0;
    pthread_mutex_unlock(&v->batch_lock);

    for (size_t i = 0; i < count; i++)
        store_batch(v, packer, taken[i].batch, taken[i].bytes);
    free(taken);
}

static void store_header(struct volume *v, struct packer *packer)
{
    byte_vec bytes = {0};
    record_encode(TABLE_HEADER, &(struct header){TRACE_FORMAT_VERSION, v->digest}, &bytes);
    store_batch(v, packer, &(struct batch){.stream.table = TABLE_HEADER}, bytes);
}

static void commit_locked(struct volume *v)
{
    struct packer *packer = packer_take(v);
    store_batches(v, packer);
    if (v->txn)
        store_header(v, packer);
    packer_return(v, packer);

    if (v->txn && v->failed)
        mdb_txn_abort(v->txn);
    else if (v->txn)
        check(v, mdb_txn_commit(v->txn));
    v->txn = NULL;
    v->pending = 0;
}

static void commit_if_due(struct volume *v)
{
    /* Whoever holds the lock is committing, or looks here next. */
    if (v->pending >= COMMIT_BYTES && pthread_mutex_trylock(&v->store_lock) == 0) {
        commit_locked(v);
        pthread_mutex_unlock(&v->store_lock);
    }
}

void volume_put_value(struct volume *v, struct key key, const void *value, size_t size)
{
    pthread_mutex_lock(&v->store_lock);
    if (v->pending >= COMMIT_BYTES)
        commit_locked(v);
    store(v, key, (MDB_val){size, (void *)value});
    pthread_mutex_unlock(&v->store_lock);
}

static void put_piece(struct volume *v, struct key key, const void *piece, size_t size)
{
    if (v->failed)
        return;
    struct packer *packer = packer_take(v);
    MDB_val value = pack(packer, &key, piece, size);
    volume_put_value(v, key, value.mv_data, value.mv_size);
    packer_return(v, packer);
}

/* Needs batch_lock. */
static struct batch *batch_of(struct volume *v, enum table table, uint32_t space)
{
    uint64_t name = (uint64_t)space << 32 | table;
    struct batch *batch = (struct batch *)(uintptr_t)map_get(&v->batches, name);
    if (!batch) {
        batch = xcalloc(1, sizeof *batch);
        batch->stream = (struct stream){table, space, 0};
        map_put(&v->batches, name, (uintptr_t)batch);
    }
    return batch;
}

/* Stops at what a reader would refuse, so that the trace stays good. */
static void fail_at_limit(struct volume *v, enum table table)
{
    struct error cause;
    error_set(&cause, "a trace holds at most %d %s records", RECORDS_LIMIT, table_name(table));
    pthread_mutex_lock(&v->store_lock);
    fail(v, cause.text);
    pthread_mutex_unlock(&v->store_lock);
}

void volume_put_record(struct volume *v, enum table table, uint32_t space, const void *record)
{
    if (v->failed)
        return;
    pthread_mutex_lock(&v->batch_lock);
    struct batch *batch = batch_of(v, table, space);
    bool fits = batch->records++ < RECORDS_LIMIT;
    if (fits) {
        size_t before = batch->bytes.count;
        if (!before)
            *VEC_PUSH(&v->waiting) = batch;
        record_encode(table, record, &batch->bytes);
        v->pending += batch->bytes.count - before;
    }
    pthread_mutex_unlock(&v->batch_lock);
    if (fits)
        commit_if_due(v);
    else
        fail_at_limit(v, table);
}

/* Stored pieces are whole records only when put together, as they are in `to` again. */
void volume_copy_blocks(struct volume *to, uint32_t to_space, struct volume *from,
                        uint32_t from_space)
{
    pthread_mutex_lock(&from->store_lock);
    commit_locked(from);
    pthread_mutex_lock(&from->batch_lock);
    struct batch source = *batch_of(from, TABLE_BLOCK, from_space);
    pthread_mutex_unlock(&from->batch_lock);
    byte_vec bytes = {0};
    for (uint32_t piece = 0; piece < source.pieces && begin(from); piece++) {
        struct key key = key_make(source.stream, piece);
        MDB_val name = {sizeof key, &key}, value = {0};
        check(from, mdb_get(from->txn, from->dbi, &name, &value));
        long size = from->failed ? -1 : value_piece_size(&key, value.mv_data, value.mv_size);
        VEC_RESERVE(&bytes, bytes.count + PIECE_BYTES);
        if (size >= 0 && value_unpack(value.mv_data, value.mv_size, bytes.at + bytes.count, size))
            bytes.count += size;
        else
            fail(from, "what it has stored is damaged");
    }
    bool lacks_some = from->failed;
    pthread_mutex_unlock(&from->store_lock);

    struct packer *packer = packer_take(to);
    pthread_mutex_lock(&to->store_lock);
    if (lacks_some && !to->failed) {
        to->failure = from->failure;
        to->failed = true;
    }
    pthread_mutex_lock(&to->batch_lock);
    struct batch *batch = batch_of(to, TABLE_BLOCK, to_space);
    batch->records += source.records;
    pthread_mutex_unlock(&to->batch_lock);
    store_batch(to, packer, batch, bytes);
    pthread_mutex_unlock(&to->store_lock);
    packer_return(to, packer);
}

uint64_t volume_bytes(struct volume *v)
{
    struct stat status = {0};
    fstat(v->fd, &status);
    return status.st_size + v->pending;
}

void volume_put_chunk(struct volume *v, const struct trace_segment *segment, const void *log,
                      size_t size)
{
    assert(segment->chunks > 0 && size <= TRACE_CHUNK_BYTES);
    struct stream stream = {TABLE_LOG, segment->thread, segment->index};
    put_piece(v, key_make(stream, segment->chunks - 1), log, size);
    volume_put_record(v, TABLE_SEGMENT, 0, segment);
}

static struct key blob_key(struct trace_hash hash, uint32_t piece)
{
    return key_make((struct stream){TABLE_BLOB, hash.high, hash.low}, piece);
}

/* An empty blob has one piece too. */
static uint32_t blob_pieces(size_t size)
{
    return size ? (size - 1) / PIECE_BYTES + 1 : 1;
}

static size_t blob_piece_size(size_t size, uint32_t piece)
{
    size_t left = size - (size_t)piece * PIECE_BYTES;
    return left < PIECE_BYTES ? left : PIECE_BYTES;
}

/* Pieces are stored in order, so the last stands for all. */
static bool blob_is_stored(struct volume *v, struct trace_hash hash, size_t size)
{
    struct key key = blob_key(hash, blob_pieces(size) - 1);
    MDB_val name = {sizeof key, &key}, value;
    pthread_mutex_lock(&v->store_lock);
    bool stored = begin(v) && mdb_get(v->txn, v->dbi, &name, &value) == 0;
    pthread_mutex_unlock(&v->store_lock);
    return stored;
}

struct trace_hash volume_put_blob(struct volume *v, const void *bytes, size_t size)
{
    struct trace_hash hash = blob_hash(bytes, size);
    if (blob_is_stored(v, hash, size))
        return hash;
    for (uint32_t piece = 0; piece < blob_pieces(size); piece++)
        put_piece(v, blob_key(hash, piece), (const char *)bytes + (size_t)piece * PIECE_BYTES,
                  blob_piece_size(size, piece));
    return hash;
}

/* Reads a piece, and gives the hash of the file up to its end. */
static bool read_piece(int fd, size_t size, uint32_t piece, void *bytes, XXH3_state_t *state,
                       struct trace_hash *so_far)
{
    ssize_t wanted = blob_piece_size(size, piece);
    if (TEMP_FAILURE_RETRY(pread(fd, bytes, wanted, (off_t)piece * PIECE_BYTES)) != wanted)
        return false;
    if (piece == 0)
        XXH3_128bits_reset(state);
    XXH3_128bits_update(state, bytes, wanted);
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    *so_far = (struct trace_hash){.low = hash.low64, .high = hash.high64};
    return true;
}

/* Keys need the hash, so the file is read twice. A piece is stored only if it is still what was
 * hashed; else it would spoil that hash for a later blob. */
struct trace_hash volume_put_blob_from(struct volume *v, int fd, size_t size)
{
    uint32_t pieces = blob_pieces(size);
    struct trace_hash *hashes = xcalloc(pieces, sizeof *hashes), again;
    void *bytes = xreallocarray(NULL, blob_piece_size(size, 0), 1);
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        out_of_memory();
    bool good = true;
    for (uint32_t piece = 0; good && piece < pieces; piece++)
        good = read_piece(fd, size, piece, bytes, state, &hashes[piece]);
    struct trace_hash hash = hashes[pieces - 1];

    bool is_new = good && !blob_is_stored(v, hash, size);
    for (uint32_t piece = 0; is_new && good && piece < pieces; piece++) {
        good = read_piece(fd, size, piece, bytes, state, &again) &&
               trace_hash_equals(again, hashes[piece]);
        if (good)
            put_piece(v, blob_key(hash, piece), bytes, blob_piece_size(size, piece));
    }
    XXH3_freeState(state);
    free(bytes);
    free(hashes);
    return good ? hash : (struct trace_hash){0};
}

int volume_commit(struct volume *v, struct error *err)
{
    pthread_mutex_lock(&v->store_lock);
    commit_locked(v);
    bool failed = v->failed;
    if (failed)
        *err = v->failure;
    pthread_mutex_unlock(&v->store_lock);
    return failed ? -1 : 0;
}

static void volume_free(struct volume *v)
{
    for (size_t i = 0; i < v->batches.capacity; i++) {
        struct batch *batch = (struct batch *)(uintptr_t)v->batches.slots[i].value;
        if (batch)
            free(batch->bytes.at);
        free(batch);
    }
    while (v->idle_packers) {
        struct packer *packer = packer_take(v);
        ZSTD_freeCCtx(packer->context);
        free(packer);
    }
    mdb_env_close(v->env);
    map_free(&v->batches);
    free(v->waiting.at);
    free(v->path);
    free(v);
}

int volume_close(struct volume *v, struct error *err)
{
    /* LMDB also keeps the root of the commit before last, and damage can make it pick that one.
     * Committing twice makes both of them the whole trace. */
    commit_locked(v);
    begin(v);
    int status = volume_commit(v, err);
    volume_free(v);
    return status;
}

static int open_database(struct volume *v, const char *file)
{
    /* A map no larger than the limit gives an error where a write past it would raise SIGXFSZ. */
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    v->size_is_limited = limit.rlim_cur < largest_trace;
    size_t page = sysconf(_SC_PAGESIZE);
    size_t size = v->size_is_limited ? limit.rlim_cur / page * page : largest_trace;
    if (size < 2 * page)
        return MDB_MAP_FULL;

    int code = mdb_env_create(&v->env);
    code = code ?: mdb_env_set_mapsize(v->env, size);
    code = code ?: mdb_env_open(v->env, file, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600);
    code = code ?: mdb_env_get_fd(v->env, &v->fd);
    code = code ?: mdb_txn_begin(v->env, NULL, 0, &v->txn);
    code = code ?: mdb_dbi_open(v->txn, NULL, 0, &v->dbi);
    if (code)
        return code;
    flock(v->fd, LOCK_EX | LOCK_NB); /* only tells readers that the file is still growing */
    return fcntl(v->fd, F_SETFD, FD_CLOEXEC) < 0 ? errno : 0;
}

struct volume *volume_create(const char *file, const char *path, struct error *err)
{
    struct volume *v = xcalloc(1, sizeof *v);
    v->path = xstrdup(path);
    v->fd = -1;
    pthread_mutex_init(&v->store_lock, NULL);
    pthread_mutex_init(&v->batch_lock, NULL);
    int code = open_database(v, file);
    if (code == ENOMEM)
        fail(v, "no address space for its map (is there a limit, ulimit -v?)");
    check(v, code);
    if (volume_commit(v, err) == 0)
        return v;
    volume_free(v);
    unlink(file);
    errno = EIO;
    return NULL;
}
