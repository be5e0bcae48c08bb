/* Everything in a trace but the threads' logs (trace/event.h).
 *
 * Ids count from 1 in order of creation, across the whole trace; 0 means none. Times are ticks
 * of the time-stamp counter, comparable across threads. A count is the number of instructions
 * that a thread has retired; each iteration of a repeated string instruction is one. */
#ifndef TRACE_CATALOG_H
#define TRACE_CATALOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trace/regs.h"

enum { TRACE_FORMAT_VERSION = 1 };

/* Names stored bytes by their content (XXH3-128). All zero means none. */
struct trace_hash {
    uint64_t low, high;
};

static inline bool trace_hash_is_set(struct trace_hash hash)
{
    return hash.low || hash.high;
}

static inline bool trace_hash_equals(struct trace_hash a, struct trace_hash b)
{
    return a.low == b.low && a.high == b.high;
}

struct trace_run {
    uint32_t argc;
    const char *const *argv;
    const char *directory;
    const char *processor; /* its brand string */
    uint64_t start_time, end_time;
    uint64_t start_unix_ns, end_unix_ns; /* the same two moments by the wall clock */
    bool complete;                       /* the recorder saw every process end, or let it go */
    int32_t wait_status;                 /* of the first process, as from waitpid */
    const char *problem;                 /* why it is incomplete, if known; else "" */
    bool attached;       /* to a program that was running: its threads begin with no parent */
    bool chaos;          /* threads were delayed at random... */
    uint32_t chaos_seed; /* ...from this seed */
    uint64_t dropped_ns; /* a ring has let go of this much, and begins as after an attach */
};

static inline bool trace_begins_midway(const struct trace_run *run)
{
    return run->attached || run->dropped_ns;
}

/* The recorder was killed or could write no more, so its logs end at different times. */
static inline bool trace_breaks_off(const struct trace_run *run)
{
    return !run->complete && !*run->problem;
}

struct trace_process {
    uint32_t id, parent;
    int32_t pid;
    bool ended;
    int32_t wait_status;
};

/* An address space: made by exec or fork or found running, shared by threads and by the child of a
 * vfork. */
struct trace_space {
    uint32_t id, process;
    uint32_t parent;        /* after fork: it begins as a copy of this space's memory... */
    uint32_t parent_thread; /* ...as it was when this thread... */
    uint64_t parent_count;  /* ...had retired this many instructions */
    uint64_t time;
    const char *program;                                       /* path of the executable */
    struct trace_hash auxv;                                    /* the auxiliary vector */
    uint64_t blocked_signals, ignored_signals, caught_signals; /* at its start; bit 0 is signal 1 */
};

enum trace_end {
    TRACE_END_UNKNOWN,  /* the recording stopped first */
    TRACE_END_EXIT,     /* by its own exit or exit_group, which is the instruction at its end */
    TRACE_END_SIGNAL,   /* it took the signal that killed its process */
    TRACE_END_KILLED,   /* with its process, by another thread's doing or by SIGKILL */
    TRACE_END_DETACHED, /* it went on natively, from the same moment as all others */
};

struct trace_thread {
    uint32_t id, process;
    int32_t tid;
    uint32_t parent;       /* the thread that created it... */
    uint64_t parent_count; /* ...by the system call at this count */
    uint64_t start_time, end_time;
    uint64_t clear_tid;          /* where the kernel writes a 32-bit zero at its end, or 0 */
    uint32_t end;                /* enum trace_end */
    int32_t signal, signal_code; /* for TRACE_END_SIGNAL: si_signo, si_code... */
    int32_t signal_sender;       /* ...si_pid, if a process sent it... */
    uint64_t fault_address;      /* ...and si_addr, if the instruction at its end faulted */
};

/* A stretch of one thread that replays alone. A thread's segments are contiguous from count 0.
 * One lies in one space, and its log begins with a keyframe. */
struct trace_segment {
    uint32_t thread, index; /* index counts from 0 */
    uint32_t space;
    uint32_t chunks;     /* how many pieces its log has */
    uint64_t first, end; /* counts: it holds the instructions first to end - 1 */
    uint64_t start_time, end_time;
};

/* A run of instructions that is entered at its start. Only its last instruction may transfer
 * control, repeat, load mxcsr or have logged results. The recorder translates ahead, so some blocks
 * never ran; but every jump, and every return from a signal, lands on the start of one.
 *
 * A thread at code version V that reaches `address` runs the block there with the greatest
 * version not above V. Only code that was replaced has a version above 0. */
struct trace_block {
    uint64_t address;
    uint32_t version;
    uint16_t size;     /* bytes, at most TRACE_BLOCK_BYTES */
    uint16_t live_out; /* the FLAGS_STATUS bits that later code may read */
    const uint8_t *bytes;
};

enum { TRACE_BLOCK_INSNS = 64, TRACE_BLOCK_BYTES = TRACE_BLOCK_INSNS * 15 };

/* A file that was mapped. */
struct trace_object {
    uint32_t id;
    const char *path; /* or a name like "[vdso]" */
    uint64_t size;
    bool is_elf;
    const char *build_id;      /* in hex, or "" */
    struct trace_hash content; /* none if it was too large or unreadable */
    struct trace_hash debug;   /* its separate debug file, if one was found */
};

enum trace_mapping_op {
    TRACE_MAP, /* replaces whatever was there; heap growth too */
    TRACE_UNMAP,
    TRACE_PROTECT, /* sets `prot` */
    TRACE_REMAP,   /* [offset, offset + old_size) moves to [address, address + size) */
    TRACE_DISCARD, /* madvise: private pages revert to zero or to their file */
    TRACE_FORGET,  /* madvise: the contents are no longer known */
};

/* A change to a space's mappings. Those with thread 0 are its checkpoint: how it began. */
struct trace_mapping {
    uint32_t space, op;
    uint32_t thread; /* made by this thread's system call at this count, which ended at `time` */
    uint64_t count, time;
    uint64_t address, size; /* whole pages */
    uint32_t prot;
    bool shared;
    uint32_t object; /* the file, from `offset`; with none, zeros */
    uint64_t offset, old_size;
    struct trace_hash content; /* if set, these `size` bytes stand in place of both */
};

/* An open file description, as it was when the program first used it. */
struct trace_file {
    uint32_t id;
    const char *path; /* or the kernel's name, like "pipe:[1234]" */
    uint64_t device, inode;
    uint32_t mode, flags; /* st_mode; the flags of open */
    uint64_t offset;
    uint32_t stream; /* 1 or 2 if it is the recording's standard output or error, else 0 */
};

/* An open descriptor in a space's checkpoint. */
struct trace_descriptor {
    uint32_t space;
    int32_t fd;
    uint32_t file;
};

#endif
