/* Turns a thread's findings and notes into steps. This is where functions and system calls get
 * their meaning. Different threads' intakes run side by side. */
#ifndef REPLAYER_CHECKS_INTAKE_H
#define REPLAYER_CHECKS_INTAKE_H

#include "replayer/checks/omp.h"
#include "replayer/checks/probe.h"
#include "replayer/checks/seen.h"
#include "replayer/pipeline.h"

/* A hooked call that has not returned, or a signal handler. */
struct open_call {
    uint8_t hook;  /* HOOK_COUNT for a handler */
    bool releases; /* it still owes a release; or, for HOOK_ONCE, it may be running the routine */
    bool contends; /* it has run an atomic */
    uint64_t count, rsp, args[4];
    uint64_t time; /* when it was entered, or last called back */
    struct omp_call omp;
};

struct held_lock {
    uint64_t object;
    enum hold hold;
    uint64_t count; /* of the call that got it */
};

struct intake {
    const struct trace *trace;
    const struct space_plan *plans;
    const struct trace_thread *thread;
    VEC(uint32_t) children; /* the threads that it creates, in order */
    size_t children_made;
    const struct probes *probes; /* may be NULL */
    struct probe *probe;         /* the next of its own */

    const struct space_plan *plan; /* of its space now; NULL if that is not checked */
    struct batch *batch;
    uint64_t time;        /* its latest logged time */
    uint64_t step_time;   /* that of its latest step or interval */
    uint64_t held_time;   /* if not 0, its steps take this time for now */
    uint64_t checks_from; /* accesses before this count cannot race, or are left alone */
    /* Since this count it has made no step, hooked call or system call, and stayed in one segment.
     * Its accesses all go by this count, so that the shadow can keep them as one. */
    uint64_t epoch_start;
    uint64_t segment_start, segment_end;
    uint64_t leaves_at;   /* its count when it ends, or execs */
    uint64_t blind_until; /* the count after its latest HOOK_BLIND */
    bool ending;

    VEC(struct open_call) calls;
    VEC(struct held_lock) held; /* in the order of taking */
    uint32_t files_held;        /* by flockfile */
    struct omp_thread omp;

    struct seen seen;
    uint64_t releases, touches_since;
    struct touch polled; /* what its latest steps acquired by a plain load, or zero */
};

/* Appends the parcel's steps to `batch`. */
void intake_parcel(struct intake *intake, const struct pipeline_parcel *parcel,
                   struct batch *batch);
void intake_free(struct intake *intake);

/* For the intake's own files. */

/* A step at the thread's latest logged time. */
void intake_step(struct intake *intake, enum step_kind kind, uint64_t count, uint64_t key,
                 uint64_t size);
/* One that need not wait for that: it shares the time of the step before, which saves the merge a
 * change of thread. */
void intake_early_step(struct intake *intake, enum step_kind kind, uint64_t count, uint64_t key,
                       uint64_t size);
void intake_forget(struct intake *intake, uint64_t count, uint64_t address, uint64_t size);
/* Checks a write that the call at `count` has made on its caller's behalf. */
void intake_touch_written(struct intake *intake, uint64_t count, uint64_t address, uint64_t size);

/* NULL if no call is open. */
static inline struct open_call *intake_innermost(const struct intake *intake)
{
    return intake->calls.count ? &intake->calls.at[intake->calls.count - 1] : NULL;
}

static inline bool call_is_opaque(const struct open_call *call)
{
    return call && hook_is_opaque(call->hook);
}

/* Whether its accesses go unchecked. */
static inline bool call_is_hidden(const struct open_call *call)
{
    return call_is_opaque(call) || (call && hook_is_runtime(call->hook));
}

static inline bool intake_in_stdio(const struct intake *intake)
{
    return intake->calls.count && hook_is_stdio(intake_innermost(intake)->hook);
}

/* Whether the thread is inside a function whose own locks order nothing. */
static inline bool intake_is_opaque(const struct intake *intake)
{
    return call_is_hidden(intake_innermost(intake)) || intake_in_stdio(intake);
}

static inline enum hook finding_hook(const struct finding *call)
{
    return (uint8_t)(call->head >> 16); /* the rest is the memory checks' */
}

static inline bool intake_is_inside(const struct intake *intake, enum hook hook)
{
    return intake->calls.count && intake_innermost(intake)->hook == hook;
}

/* Takes the probes that lie before `count`. */
void intake_take_probes(struct intake *intake, uint64_t count);

/* Call it before anything changes at `count`. */
static inline void intake_begin_epoch(struct intake *intake, uint64_t count)
{
    if (intake->probe)
        intake_take_probes(intake, count);
    if (count > intake->epoch_start)
        intake->epoch_start = count;
}

static inline uint64_t intake_address(const struct intake *intake, uint64_t address)
{
    return (address & ADDRESS_MASK) | intake->plan->tag;
}

static inline uint64_t intake_object(const struct intake *intake, uint64_t address)
{
    return intake_address(intake, address) & -OBJECT_BYTES;
}

/* Open calls (call_stack.c). */
void calls_open(struct intake *intake, struct open_call call, uint64_t count);
/* Ends the calls whose frames are below `limit`; those at `rsp` return `result`. */
void calls_close(struct intake *intake, uint64_t limit, uint64_t count, uint64_t rsp,
                 const uint64_t *result);
void calls_end_handler(struct intake *intake);
/* Takes a FINDING_CALL. Returns whether it announces a plain move that synchronises. */
bool calls_take(struct intake *intake, const struct finding *finding, const struct finding *end,
                uint64_t count);

/* Modelled functions (calls.c): on entry, when the release that one owes falls due, and on
 * leaving. `result` is NULL if it was left by a jump or by unwinding. */
void call_enter(struct intake *intake, struct open_call *call, uint64_t count);
void call_release(struct intake *intake, struct open_call *call, uint64_t count);
void call_leave(struct intake *intake, const struct open_call *call, uint64_t count,
                const uint64_t *result);
/* The thread ends, perhaps inside a call or holding locks. */
void calls_abandon(struct intake *intake);

/* System calls (kernel.c): what one releases on entry, and acquires on return. */
void kernel_enter(struct intake *intake, const struct interval_syscall *call, uint64_t count);
void kernel_leave(struct intake *intake, const struct interval_syscall *call, uint64_t count);
/* Releases to the threads that it has created by `count`. */
void kernel_make_children(struct intake *intake, uint64_t count);
/* Forgets what earlier threads did to the stack that this one starts on. */
void kernel_take_stack(struct intake *intake, const struct interval *first);

#endif
