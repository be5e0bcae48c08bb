/* What a run did to files, pipes and sockets: an effect for each system call that moved data or
 * changed a name. The list depends on the trace alone, so "io 3" means the same everywhere.
 * It ends at trace_whole_until. */
#ifndef REPLAYER_IO_EFFECTS_H
#define REPLAYER_IO_EFFECTS_H

#include "base/map.h"
#include "replayer/io/calls.h"

#define IO_OPERATIONS(X)     \
    X(READ, "read")          \
    X(WRITE, "wrote")        \
    X(RECEIVE, "received")   \
    X(SEND, "sent")          \
    X(CREATE, "created")     \
    X(TRUNCATE, "truncated") \
    X(RENAME, "renamed")     \
    X(REMOVE, "removed")

enum io_operation {
#define X(id, name) IO_##id,
    IO_OPERATIONS(X)
#undef X
};

const char *io_operation_name(enum io_operation operation);

/* What a created name stands for. */
#define IO_CREATIONS(X)                     \
    X(NOTHING, NULL)                        \
    X(NEW, "a new file")                    \
    X(EMPTY, "a new or emptied file")       \
    X(PERHAPS, "a file, unless it existed") \
    X(FOLDER, "a folder")                   \
    X(SPECIAL, "a pipe, device or socket")  \
    X(LINK, "a hard link")                  \
    X(SYMLINK, "a symbolic link")

enum io_creation {
#define X(id, phrase) CREATES_##id,
    IO_CREATIONS(X)
#undef X
};

const char *io_creation_phrase(enum io_creation creation);

/* Strings come from the trace, and live as long as the list. */
struct io_effect {
    const struct io_call *call;
    enum io_operation operation;
    enum io_creation creation;
    uint64_t time;     /* when a read returned, or another call began */
    const char *path;  /* as the file was called then, or like "pipe:[1234]" */
    const char *other; /* the new name; a link's target; the source of a copy; a socket's peer */
    uint32_t file;     /* the same number for the same file, whatever its name; from 1 */
    uint32_t stream;   /* as in struct trace_file */
    bool has_offset;
    uint64_t offset, size; /* a truncation has only its new length, as the size */
    /* From io_effects_locate; each NULL or 0 if unknown. */
    const char *function, *source;
    uint32_t line;
};

static inline bool io_moves_data(const struct io_effect *effect)
{
    return effect->operation <= IO_SEND;
}

struct io_effects {
    VEC(struct io_effect) list; /* by time; effect N is at N - 1 */
    VEC(const char *) caveats;  /* a phrase for each thing that is missing */

    const struct trace *trace; /* the rest is private */
    io_calls calls;
    struct map strings;
    struct map last_files; /* from a path's string to the file that had it last */
    struct map mapped;
};

struct io_effects *io_effects_find(const struct trace *trace, struct error *err);
void io_effects_free(struct io_effects *effects);

struct inspector;

/* Finds the source line of one effect, or those of the first `count`. */
int io_effect_locate(struct io_effects *effects, struct inspector *inspector,
                     struct io_effect *effect, struct error *err);
int io_effects_locate(struct io_effects *effects, struct inspector *inspector, size_t count,
                      struct error *err);

/* The file that was last called `path`, or 0. */
uint32_t io_effects_file_named(const struct io_effects *effects, const char *path);
/* Whether the run could also change a file through a shared mapping. */
bool io_effects_is_mapped(const struct io_effects *effects, uint32_t file);

/* For this folder. The list's one copy of a string, which it takes. NULL stays NULL. */
const char *io_effects_keep(struct io_effects *effects, char *text);

#endif
