#include "trace/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/search.h"

/* A few bytes of a forged file could otherwise unpack to any size. */
static const size_t largest_stream = (size_t)8 << 30;

int store_damaged(const struct trace_store *store, struct error *err)
{
    return error_set(err, "%s is damaged: %s", store->path, err->text);
}

static int bad_piece(const struct trace_store *store, struct stream stream, size_t piece,
                     struct error *err)
{
    error_set(err, "piece %zu of its %s data is missing or fails its checksum", piece,
              table_name(stream.table));
    return store_damaged(store, err);
}

size_t store_seek(const struct trace_store *store, struct stream stream, uint32_t piece)
{
    struct key key = key_make(stream, piece);
    return PARTITION_POINT(middle, store->entries.count,
                           memcmp(&store->entries.at[middle].key, &key, sizeof key) < 0);
}

size_t store_pieces(const struct trace_store *store, struct stream stream)
{
    return store_seek(store, stream, UINT32_MAX) - store_seek(store, stream, 0);
}

/* The checksum covers the key, so an entry of another piece is refused like a damaged one. */
static long piece_size(const struct trace_store *store, size_t index, struct stream stream,
                       uint32_t piece)
{
    if (index >= store->entries.count)
        return -1;
    const struct entry *entry = &store->entries.at[index];
    struct key key = key_make(stream, piece);
    return value_piece_size(&key, store_value(store, entry), entry->size);
}

static bool unpack(const struct trace_store *store, size_t index, void *bytes, size_t size)
{
    const struct entry *entry = &store->entries.at[index];
    return value_unpack(store_value(store, entry), entry->size, bytes, size);
}

/* A log is read once through, so its pages would only add up in the resident set. A fault maps the
 * cached pages around it too, as far as one page table goes. */
static void let_go(const struct trace_store *store, const struct entry *entry)
{
    const uintptr_t table = 2 << 20, file = (uintptr_t)store->file, end = file + store->file_size;
    if (entry->offset >= store->file_size)
        return; /* borrowed */
    uintptr_t first = (file + entry->offset) & -table;
    uintptr_t last = (file + entry->offset + entry->size + table - 1) & -table;
    first = first > file ? first : file;
    madvise((void *)first, (last < end ? last : end) - first, MADV_DONTNEED);
}

long store_read_piece(const struct trace_store *store, struct stream stream, uint32_t piece,
                      void *bytes, struct error *err)
{
    size_t index = store_seek(store, stream, piece);
    long size = piece_size(store, index, stream, piece);
    if (size < 0 || !unpack(store, index, bytes, size))
        return bad_piece(store, stream, piece, err);
    let_go(store, &store->entries.at[index]);
    return size;
}

/* Fills in where each piece ends. */
static int measure(const struct trace_store *store, struct stream stream, size_t pieces,
                   size_t *ends, struct error *err)
{
    size_t first = store_seek(store, stream, 0), total = 0;
    for (size_t piece = 0; piece < pieces; piece++) {
        long size = piece_size(store, first + piece, stream, piece);
        if (size < 0)
            return bad_piece(store, stream, piece, err);
        total += size;
        if (total > largest_stream)
            return error_set(err, "cannot read %s: its %s data exceeds the limit of 8 GiB",
                             store->path, table_name(stream.table));
        ends[piece] = total;
    }
    return 0;
}

static uint8_t *unpack_all(const struct trace_store *store, struct stream stream, size_t pieces,
                           const size_t *ends, size_t *size, struct error *err)
{
    *size = pieces ? ends[pieces - 1] : 0;
    uint8_t *bytes = malloc(*size + 1);
    if (!bytes) {
        error_set(err, "cannot read %s: no memory for %zu bytes of %s data", store->path, *size,
                  table_name(stream.table));
        return NULL;
    }
    size_t first = store_seek(store, stream, 0);
    for (size_t piece = 0, at = 0; piece < pieces; at = ends[piece++]) {
        if (!unpack(store, first + piece, bytes + at, ends[piece] - at)) {
            bad_piece(store, stream, piece, err);
            free(bytes);
            return NULL;
        }
    }
    return bytes;
}

uint8_t *store_read(const struct trace_store *store, struct stream stream, size_t *size,
                    struct error *err)
{
    size_t pieces = store_pieces(store, stream);
    size_t *ends = xcalloc(pieces, sizeof *ends);
    uint8_t *bytes = NULL;
    if (measure(store, stream, pieces, ends, err) == 0)
        bytes = unpack_all(store, stream, pieces, ends, size, err);
    free(ends);
    return bytes;
}

int store_read_records(const struct trace_store *store, struct stream stream,
                       struct records *records, struct error *err)
{
    *records = (struct records){0};
    size_t size;
    uint8_t *bytes = store_read(store, stream, &size, err);
    if (!bytes)
        return -1;
    if (records_decode(stream.table, bytes, size, records, err) < 0)
        return store_damaged(store, err);
    return 0;
}

static int check_version(const struct trace_store *store, struct error *err)
{
    struct stream stream = {.table = TABLE_HEADER};
    if (store_pieces(store, stream) != 1)
        return error_set(err, "%s is not a Warpback trace, or has lost its header", store->path);
    size_t size;
    uint8_t *header = store_read(store, stream, &size, err);
    if (!header)
        return -1;
    /* Not decoded as a record, since another version may have other fields. */
    unsigned version = size ? header[0] : 0;
    free(header);
    if (version != TRACE_FORMAT_VERSION)
        return error_set(err, "%s has format version %u, and this Warpback reads only version %d",
                         store->path, version, TRACE_FORMAT_VERSION);
    return 0;
}

static int check_digest(struct trace_store *store, struct error *err)
{
    struct records *header = &store->tables[TABLE_HEADER];
    if (store_read_records(store, (struct stream){.table = TABLE_HEADER}, header, err) < 0)
        return -1;
    uint64_t digest = 0;
    for (size_t i = 1; i < store->entries.count; i++)
        digest += key_digest(&store->entries.at[i].key, store->entries.at[i].size);
    if (digest == ((const struct header *)header->at)->digest)
        return 0;
    error_set(err, "its index does not match its header");
    return store_damaged(store, err);
}

static int map_and_scan(struct trace_store *store, int fd, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, "cannot read %s", store->path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%s is not a Warpback trace: it is %s", store->path,
                         S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, "%s is still being recorded", store->path);
    if (!status.st_size)
        return error_set(err, "%s is not a Warpback trace: it is empty", store->path);

    if (scan_file(store->path, fd, status.st_size, &store->entries, err) < 0)
        return -1;
    void *file = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return error_errno(err, "cannot map %s", store->path);
    store->file = file;
    store->file_size = status.st_size;
    return 0;
}

int store_open(struct trace_store *store, const char *path, struct error *err)
{
    *store = (struct trace_store){.path = xstrdup(path)};
    /* Opening a FIFO would wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    int status = map_and_scan(store, fd, err);
    close(fd);
    if (status < 0 || check_version(store, err) < 0)
        return -1;
    return check_digest(store, err);
}

void store_borrow(struct trace_store *store, const struct trace_store *lender)
{
    const size_t stream_bytes = sizeof(struct key) - sizeof(uint32_t);
    const struct entry *own = store->entries.at, *own_end = own + store->entries.count;
    entry_vec all = {0};
    for (size_t i = store_seek(lender, (struct stream){.table = TABLE_BLOB}, 0);
         i < lender->entries.count; i++) {
        struct entry lent = lender->entries.at[i];
        int order = 1;
        while (own < own_end && (order = memcmp(&own->key, &lent.key, sizeof lent.key)) < 0)
            *VEC_PUSH(&all) = *own++;
        bool is_log = lent.key.bytes[0] == TABLE_LOG;
        if (!order ||
            (is_log && (own == own_end || memcmp(&own->key, &lent.key, stream_bytes) != 0 ||
                        !memcmp(&own[-1].key, &lent.key, stream_bytes))))
            continue;
        lent.offset = (uintptr_t)store_value(lender, &lent) - (uintptr_t)store->file;
        *VEC_PUSH(&all) = lent;
    }
    while (own < own_end)
        *VEC_PUSH(&all) = *own++;
    free(store->entries.at);
    store->entries = all;
}

void store_close(struct trace_store *store)
{
    for (size_t i = 0; i < COUNT_OF(store->tables); i++)
        records_free(&store->tables[i]);
    if (store->file)
        munmap(store->file, store->file_size);
    free(store->entries.at);
    free(store->path);
}
