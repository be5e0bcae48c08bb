/* The runtime: the only code of ours inside the recorded program. It is one position-independent
 * piece with no libc and no writable data, and it leaves the vector registers alone. Each thread
 * writes only its own log, and waits for the supervisor only when it needs code, changes mappings
 * or has outrun the store. */
#ifndef RECORDER_RUNTIME_RUNTIME_H
#define RECORDER_RUNTIME_RUNTIME_H

#include <asm/unistd.h>

#include "recorder/runtime/arena.h"

#pragma GCC visibility push(hidden)

static inline struct rt_thread *rt_self(void)
{
    struct rt_thread *t;
    __asm__("mov %%gs:%c1, %0" : "=r"(t) : "i"(X86_CONTEXT_SELF));
    return t;
}

/* entry.S */
void rt_exit_routine(void);
_Noreturn void rt_enter(void); /* translated code, at the context's `resume` */
int64_t rt_kernel(uint64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e);
int64_t rt_map(uint64_t hint, uint64_t size, uint64_t prot, uint64_t flags);
/* Makes `call` on the program's stack. False, without making it, if a signal is pending. */
bool rt_program_syscall(struct effects_call *call, uint64_t stack);
bool rt_copy(void *to, uint64_t from, uint64_t size); /* false on a fault */
_Noreturn void rt_trap(void); /* the supervisor goes on in rt_signal_entered */
void rt_sigreturn_landing(void);

/* dispatch.c */
_Noreturn void rt_start(struct rt_thread *shared);
void rt_exited(struct rt_thread *t);
_Noreturn void rt_signal_entered(void);
/* Goes on at `pc` from a settled context, by way of any pending signal. */
_Noreturn void rt_dispatch(struct rt_thread *t);
uint64_t rt_request(struct rt_thread *t, enum rt_request_kind kind, uint64_t argument);
_Noreturn void rt_refuse(struct rt_thread *t, enum rt_refusal why);
void rt_ring(struct rt_thread *t);

/* chaos.c: only while `chaos.on`. */
void chaos_delay(struct rt_thread *t, enum rt_chaos_point point); /* perhaps sleeps */
uint64_t chaos_budget(struct rt_thread *t, uint64_t most);

static inline void chaos_point(struct rt_thread *t, enum rt_chaos_point point)
{
    if (__builtin_expect(t->chaos.on, false))
        chaos_delay(t, point);
}

/* log.c */
void log_next_buffer(struct rt_thread *t, bool starts_segment);
void log_keyframe(struct rt_thread *t);
_Noreturn void rt_begin_segment(void);
void log_state(struct rt_thread *t);
void log_result(struct rt_thread *t, uint64_t mask);
/* At the start of a block, with `pc` and the flags in place: a time, and now and then more. */
void log_heartbeat(struct rt_thread *t);

static inline struct rt_buffer *log_buffer(struct rt_thread *t)
{
    return &t->buffers[t->sealed % RT_BUFFERS];
}

/* Lets the supervisor store all events below the thread's count. */
static inline void log_commit(struct rt_thread *t)
{
    __atomic_store_n(&log_buffer(t)->count, t->count, __ATOMIC_RELEASE);
}

/* Starts an event at the thread's count; returns where its bytes go. Pass their end to log_end. */
static inline __attribute__((always_inline)) uint8_t *log_begin(struct rt_thread *t,
                                                                struct trace_event event)
{
    size_t bytes = trace_event_fields(event.kind) & EVENT_HAS_BYTES ? event.size : 0;
    if (log_buffer(t)->size + TRACE_EVENT_HEAD_BYTES + bytes > RT_BUFFER_BYTES)
        log_next_buffer(t, false);
    event.count = t->count;
    return trace_encode(&t->encoder, t->slot->log[t->sealed % RT_BUFFERS] + log_buffer(t)->size,
                        &event);
}

static inline void log_end(struct rt_thread *t, const uint8_t *end)
{
    log_buffer(t)->time = t->encoder.time;
    __atomic_store_n(&log_buffer(t)->size, end - t->slot->log[t->sealed % RT_BUFFERS],
                     __ATOMIC_RELEASE);
    log_commit(t);
}

static inline __attribute__((always_inline)) void log_event(struct rt_thread *t,
                                                            struct trace_event event)
{
    uint8_t *at = log_begin(t, event);
    if (event.bytes && trace_event_fields(event.kind) & EVENT_HAS_BYTES) {
        __builtin_memcpy(at, event.bytes, event.size);
        at += event.size;
    }
    log_end(t, at);
}

/* memory.c */
void rt_miss(struct rt_thread *t, const struct x86_site *site);
/* Patches in the live stack, zeros too, so that a debugger finds its frames in this segment. */
void log_stack(struct rt_thread *t);
/* Logs what memory now holds as a STORE or a WRITE, and puts it in the predictor. */
void log_written(struct rt_thread *t, enum trace_event_kind kind, uint64_t address, uint64_t size);
void rt_empty_predictor(struct rt_thread *t);

static inline uint8_t *rt_twin(const struct rt_thread *t, uint64_t address)
{
    if (!t->predictor)
        __builtin_unreachable();
    return t->predictor + (uint32_t)address;
}

/* Brackets accesses that the runtime makes for the instruction at the context's site. */
static inline void rt_accessing(struct rt_thread *t, bool accessing)
{
    __asm__ volatile("" : : : "memory");
    t->accessing = accessing;
    __asm__ volatile("" : : : "memory");
}

/* atomic.c */
void rt_atomic(struct rt_thread *t, const struct x86_site *site);
void rt_release_stripe(struct rt_thread *t);

/* emulate.c. Both settle the context and retire the instruction. */
void rt_emulate(struct rt_thread *t, const struct x86_site *site);
void rt_result(struct rt_thread *t, const struct x86_site *site);

/* syscall.c: a descriptor's entry in struct rt_files, or 0 if it is not open. */
uint32_t rt_file_of(struct rt_thread *t, int fd);

/* gate.c: before `call`; and once it is logged, or will not be made after all. */
void rt_gate_enter(struct rt_thread *t);
void rt_gate_leave(struct rt_thread *t);

/* steering.c: but for the first, only while `steering.on`. */
void rt_hook(struct rt_thread *t, unsigned hooks); /* with the context settled */
void steering_load_vectors(struct rt_thread *t);   /* from the bottom of its stack */
void steering_start(struct rt_thread *t);
void steering_limit(struct rt_thread *t); /* between blocks: lets the turn end on time */
void steering_tick(struct rt_thread *t);  /* after a heartbeat */
void steering_atomic(struct rt_thread *t, uint64_t address, unsigned size);
bool steering_call(struct rt_thread *t); /* false if it is for the kernel after all */
void steering_outside(struct rt_thread *t, uint64_t mask);

/* syscall.c */
/* If `call` is a clone, leaves what the supervisor needs to start the child. */
void rt_prepare_clone(struct rt_thread *t);
void rt_syscall(struct rt_thread *t, unsigned length);
/* Logs the finished `call`, and retires its instruction. */
void rt_syscall_ended(struct rt_thread *t, uint64_t rflags);
_Noreturn void rt_sigreturn_landed(struct rt_thread *t, uint64_t rflags);

#pragma GCC visibility pop
#endif
