/* Making a process from a description of it, and recording it on from there while another part of
 * the program stands in for the kernel. The process has no descriptors, only anonymous private
 * memory, and a default-deny seccomp filter. */
#ifndef RECORDER_REVIVE_H
#define RECORDER_REVIVE_H

#include <sched.h>
#include <signal.h>

#include "recorder/runtime/arena.h"
#include "trace/reader.h"
#include "trace/writer.h"

enum {
    SIGNAL_COUNT = 64,
    /* The only kind of clone that it may make. */
    REVIVED_CLONE_FLAGS =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS,
};

/* The arena and the predictors lie between these. */
#define REVIVED_RESERVED_START RT_ARENA_HINT
#define REVIVED_RESERVED_END (RT_PREDICTOR_HINT(RT_MAX_THREADS) + (1ULL << 32))

/* As rt_sigaction has it. */
struct kernel_action {
    uint64_t handler, flags, restorer, mask;
};

struct revived_region {
    uint64_t address, size;
    uint32_t prot;
};

struct revived_thread {
    struct trace_thread record;
    /* Its next segment has this index, and begins here. */
    uint32_t segment;
    uint64_t count, time;
    struct trace_regs regs;
    uint64_t stack_top; /* its stack pointer when it first began */
    uint64_t signal_mask;
    stack_t signal_stack;
    bool logs_alteration;
};

struct supervisor;

/* Calls come one at a time. */
struct steering {
    void *context;
    /* The regions are mapped, and no thread has run. */
    int (*fill)(void *context, struct supervisor *s, struct rt_guidance *guidance,
                struct error *err);
    /* A thread waits until rt_answer, which may come in any later call. Returns whether several
     * threads have now been set to compute for a while. */
    bool (*ask)(void *context, struct rt_thread *rt);
    /* A call has changed the mappings, and the trace is about to get this record. */
    void (*mapped)(void *context, struct trace_mapping *mapping);
    /* Whether the instruction there must ask, with HOOK_WANTED, before it runs. */
    bool (*hooks)(void *context, uint64_t address);
    /* All is over. The record needs the id by which the program knew the thread. */
    void (*ended)(void *context, struct trace_thread *record);
};

struct revival {
    /* The writer has all that came before, with these records. They are put again at the end. */
    struct trace_run run;
    struct trace_process process;
    uint32_t space, thread_count;
    const struct trace_code *code; /* the space's blocks so far */
    uint64_t time;                 /* later than all of it */

    const struct revived_region *regions;
    size_t region_count;
    uint64_t heap_end, vdso;
    struct kernel_action actions[SIGNAL_COUNT]; /* by signal, less 1 */
    const struct revived_thread *threads;
    size_t living;
    struct steering steering;
};

/* Runs it to its end or to revived_stop, either of which the trace's run record then tells of.
 * Fails only if it cannot start. The caller is a process with no other threads or children. */
int recorder_revive(const struct revival *revival, struct trace_writer *writer, int *wait_status,
                    struct error *err);

/* For use within the steering's calls. */

void rt_answer(struct rt_thread *rt);
/* Ends the run, which is then incomplete for this reason. */
void revived_stop(struct supervisor *s, const char *reason);
/* These heed the memory's protection, as the kernel would, and are false on a fault. */
bool revived_read(struct supervisor *s, uint64_t address, void *bytes, size_t size);
bool revived_write(struct supervisor *s, uint64_t address, const void *bytes, size_t size);
/* This does not heed it. */
bool revived_poke(struct supervisor *s, uint64_t address, const void *bytes, size_t size);
/* Sends a signal to a waiting thread; with `rt` NULL, to the process. */
void revived_signal(struct supervisor *s, struct rt_thread *rt, int signal);
void revived_signal_sets(struct supervisor *s, const struct rt_thread *rt, uint64_t *blocked,
                         uint64_t *pending);
/* Has `hooks` asked again about the code there. */
void revived_rehook(struct supervisor *s, uint64_t address);

#endif
