/* What the files behind recorder/snapshot.h share. */
#ifndef RECORDER_SNAPSHOT_PARTS_H
#define RECORDER_SNAPSHOT_PARTS_H

#include <libelf.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/map.h"
#include "recorder/proc.h"
#include "recorder/snapshot.h"

/* The largest files whose contents are stored. */
enum { ELF_BYTES_LIMIT = 1 << 30, DATA_BYTES_LIMIT = 64 << 20 };

struct file_identity {
    dev_t device;
    ino_t inode;
};

/* A mapped file whose contents are yet to be stored. */
struct content_job {
    struct trace_object object; /* owns its path */
    int fd;
    struct stat status; /* when it was mapped */
};

struct snapshots {
    struct trace_writer *writer;
    struct timespec start;

    VEC(struct file_identity) files; /* by id - 1 */
    struct stat streams[3];          /* at 1 and 2... */
    pid_t streams_owner;             /* ...of this process */

    VEC(char *) programs; /* what the callers' spaces point to */

    uint32_t object_count;
    struct map objects;    /* ids, by a hash of what makes two the same */
    struct map bytes_read; /* by a hash of the device and inode */

    pthread_t worker;
    bool has_worker;
    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t wake;
    VEC(struct content_job) jobs;
    bool closing;
};

/* The id of the regular file open as `fd`, which it closes. `writable` says that the program has
 * it open for writing. */
uint32_t object_of_file(struct snapshots *s, const char *path, int fd, bool writable);
/* The id of an ELF image that exists only in memory. */
uint32_t object_of_bytes(struct snapshots *s, const char *name, void *bytes, size_t size);

/* Puts the pages of `whole` that no longer come from its file or from zeros. Fails, with errno,
 * if the page map cannot be read. */
int put_private_pages(struct trace_writer *writer, int memory, int pagemap,
                      const struct trace_mapping *whole);

/* In hex. Linkers make 8 to 20 bytes unless told otherwise; a longer one is left out. */
struct build_id {
    char text[2 * 64 + 1];
};

/* Reads an ELF file's build id, and stores its separate debug file if there is one. */
struct trace_hash store_debug_file(struct trace_writer *writer, const char *path, Elf *elf,
                                   struct build_id *id);

#endif
