/* What the memory checks know about a space before it runs. */
#ifndef REPLAYER_CHECKS_MEMORY_SURVEY_H
#define REPLAYER_CHECKS_MEMORY_SURVEY_H

#include "replayer/checks/memory/allocator.h"
#include "replayer/findings.h"

typedef VEC(struct lane_hook) lane_hooks;

/* Code, by whose blocks it allocates. */
struct caller_range {
    struct range range;
    enum {
        CALLER_PROGRAM,
        CALLER_INSTALLED, /* the program's, once the loader is done */
        CALLER_RUNTIME,   /* its own: the loader, OpenMP, and stdio for its buffers */
    } kind;
};

struct survey {
    const struct trace *trace;
    const struct trace_space *space;
    VEC(const struct trace_segment *) segments; /* by thread, then index */
    bool has_threads;
    const struct trace_thread *exiter; /* the one that ended the process in this space, or NULL */
    bool execs;
    bool began_earlier; /* than the trace, or is a fork of one that did */

    /* From survey_code. */
    bool checked;        /* the GNU allocator runs in it */
    bool has_other;      /* some other allocator does, or one with no symbols may */
    bool has_debug_info; /* in the program's own file */
    bool is_installed;   /* all its code is the system's */
    struct range program, library,
        loader;                       /* the library has the allocator, and may be the program */
    struct range buffering;           /* the function that gives a stream its buffer */
    VEC(struct caller_range) callers; /* its modules, and parts of them */
    lane_hooks hooks;                 /* for lanes: the allocator, and loads that scan */
    lane_hooks details; /* for trackers: also string functions, and all their vector loads */

    /* Its own changes to mappings. */
    const struct trace_mapping *mappings;
    size_t mapping_count;
    struct map mapping_calls; /* from a position_key to 1 + the index of the first made there */
    bool *by_allocator;       /* for each; set while the space is checked */
};

/* One for each of the trace's spaces. */
struct survey *surveys_new(const struct trace *trace);
void surveys_free(struct survey *surveys, size_t count);
int survey_code(struct survey *survey, struct symbols *symbols, struct error *err);

static inline bool range_has(struct range range, uint64_t address)
{
    return address - range.address < range.size;
}

/* The changes that the system call at a position made. */
const struct trace_mapping *survey_mappings_at(const struct survey *survey, struct position at,
                                               size_t *count);
/* The stack that the kernel or the C library made for a thread that has this rsp at `time`. Empty
 * if the program made it. */
struct range survey_stack(const struct survey *survey, uint64_t rsp, uint64_t time);

/* Whether a library allocated a block for its own use, so that it is no leak of the program's.
 * `is_early` says that the loader was still at work. */
bool survey_excuses(const struct survey *survey, const struct block *block, bool is_early);

/* Whether a distribution put the file there. */
bool path_is_installed(const char *path);

#endif
