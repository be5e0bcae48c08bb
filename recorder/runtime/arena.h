/* The arena: memory that one address space of the program shares with the supervisor. It holds
 * the runtime's code, the code cache, and a slot for each thread. Assembly includes this. */
#ifndef RECORDER_RUNTIME_ARENA_H
#define RECORDER_RUNTIME_ARENA_H

#include "x86/context.h"

#define RT_THREAD_PENDING X86_CONTEXT_END

#ifndef __ASSEMBLER__

#include "recorder/runtime/steering.h"
#include "trace/encode.h"
#include "x86/xstate.h"

enum {
    RT_MAX_THREADS = 4096, /* alive at once in one address space */
    RT_MAX_FILE_TABLES = 256,
    RT_CODE_BYTES = 128 << 10,
    RT_CACHE_BYTES = 1 << 30,
    RT_BUFFERS = 4,
    RT_BUFFER_BYTES = 256 << 10,
    RT_STRIPES = 4096,
};

#define USER_SPACE_END 0x7ffffffff000ULL

/* Where we ask for our mappings: far from where the kernel puts the program's own, which so stay
 * close together and seldom share slots of a predictor. */
#define RT_ARENA_HINT 0x10f000000000ULL
#define RT_PREDICTOR_HINT(slot) (0x110000000000ULL + ((uint64_t)(slot) << 33))

/* For a valid signal: its place in the kernel's sets. */
#define SIGNAL_BIT(signal) (1ULL << ((int)(signal)-1))
/* An SA_SIGINFO handler for one of these sets the arena's `shows_flags`. */
#define RT_FLAG_SHOWING_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE))

static inline uint64_t whole_pages(uint64_t size)
{
    return (size + 4095) & -4096ULL;
}

/* The runtime's code begins with the offsets of places that the supervisor must know. */
struct rt_symbols {
    uint32_t start;          /* void (struct rt_thread *), by its address in the arena */
    uint32_t signal_entered; /* void (void) */
    uint32_t begin_segment;  /* void (void), from a parked state; ends by calling getpid */
    uint32_t syscall_window; /* from here to syscall_insn, `pending` has been seen clear */
    uint32_t syscall_insn;   /* makes the program's own system calls */
    uint32_t copy_insn;      /* may fault; then go on at copy_failed */
    uint32_t copy_failed;
    uint32_t trapped; /* after the int3 that asks for a pending signal */
    uint32_t idle;    /* has two no-ops before it and one at it */
};

enum rt_request_kind {
    REQUEST_NONE,
    REQUEST_BLOCK,    /* translate `pc`; the answer is an entry, or 0 with `fault` set */
    REQUEST_INDIRECT, /* the same, for an indirect branch */
    REQUEST_STALE,    /* the same, in place of the present translation */
    REQUEST_MAPPING,  /* `call` has changed the mappings */
    REQUEST_RETIRE,   /* translate all code afresh */
    REQUEST_FILE,     /* the answer is an entry of struct rt_files for descriptor `argument` */
    REQUEST_STEERING, /* see struct rt_steering */
    REQUEST_REFUSE,   /* `argument` is an enum rt_refusal; never answered */
};

enum rt_refusal { REFUSE_INSTRUCTION, REFUSE_TRAP_FLAG, REFUSE_UNTRACED, REFUSE_NO_MEMORY };

/* What a thread is to do as soon as its state is whole. */
enum rt_pending {
    PENDING_NONE,
    PENDING_SIGNAL, /* trap, since the supervisor holds one */
    PENDING_PARK,   /* wait until this changes */
};

/* Stands for the signal that the runtime is about to provoke, if `signal` is set. */
struct rt_fault {
    int32_t signal, code;
    uint64_t address;
};

/* Whole events. `count` is stored last, so the first `size` bytes hold all events below it. */
struct rt_buffer {
    uint32_t size;
    bool starts_segment;
    uint64_t count, time;
};

struct rt_signal {
    int32_t number; /* 0 if no handler ran after all */
    uint64_t address;
    bool ended_syscall;
};

/* Where a thread may be delayed. */
enum rt_chaos_point {
    CHAOS_START,
    CHAOS_BLOCK,
    CHAOS_MISS,
    CHAOS_ATOMIC,
    CHAOS_SYSCALL,
    CHAOS_POINTS
};

struct rt_chaos {
    bool on;
    uint32_t passed[CHAOS_POINTS];
    uint64_t random;
    uint64_t start_ns; /* of the recording, by the monotonic clock */
};

/* The first page of a slot is also mapped below the thread's GS, and the runtime uses it there. */
struct rt_thread {
    struct x86_context cpu;
    uint32_t pending; /* a futex: enum rt_pending */

    /* The program's state, when the runtime has settled the context. */
    uint64_t pc, count;
    uint64_t rflags_rest; /* neither status nor direction */
    uint64_t limit;       /* the count at which the budget is zero */
    uint64_t clear_tid, set_tid;

    bool accessing;    /* a fault in the runtime is the program's own, at the context's site */
    bool in_syscall;   /* `call` has begun */
    bool resumes_call; /* its first call began before the attach, and the kernel has the rest */
    bool parked;       /* it waits for PENDING_PARK to pass, with its context settled */
    struct rt_fault fault;
    struct rt_signal signal;
    struct effects_call call;
    uint64_t call_time;
    int64_t timeout_left[2];         /* a timespec, for `call` when it is restarted */
    uint8_t call_length;             /* of its instruction */
    uint64_t clone_flags, clone_tid; /* if it makes a thread or a process */
    uint64_t *held_stripe;
    enum { GATE_OUTSIDE, GATE_WRITES, GATE_CLOSES } gate_role;
    uint64_t gate_turn, *gate_queue;

    uint32_t request; /* a futex: enum rt_request_kind, cleared by the answer */
    uint32_t asleep;
    uint64_t argument, answer;

    uint32_t sealed, taken; /* buffers filled, and stored; `taken` is a futex */
    struct rt_buffer buffers[RT_BUFFERS];
    struct trace_encoder encoder;
    uint64_t segment_time, segment_first, segment_patched, next_check;
    uint64_t stack_top; /* its stack pointer when it began */
    struct {
        uint64_t next, size;
    } streams[8];
    uint32_t oldest_stream;
    bool huge_pages;
    struct rt_chaos chaos;
    uint32_t id; /* in the trace */
    struct rt_steering steering;

    /* Addresses in the program. */
    struct rt_arena *arena;
    struct rt_slot *slot;
    struct rt_files *files;
    uint8_t *predictor; /* stays with the slot for its next thread */
};

_Static_assert(sizeof(struct rt_thread) <= 4096, "one page");
_Static_assert(offsetof(struct rt_thread, pending) == RT_THREAD_PENDING - X86_CONTEXT_AT, "layout");

struct rt_slot {
    _Alignas(4096) struct rt_thread thread;
    _Alignas(4096) uint8_t stack[60 << 10];
    uint8_t log[RT_BUFFERS][RT_BUFFER_BYTES];
};

/* See recorder/runtime/gate.h. */
struct rt_gate {
    uint64_t writers, closed_until;
    uint64_t turns[32]; /* the first for standard output and error, the rest by descriptor */
    uint64_t mapping_turn;
};

/* By descriptor: twice the file's id, plus 1 if it has an offset; 0 if not yet known. */
struct rt_files {
    struct rt_gate gate;
    uint32_t used; /* entries from here on are 0 */
    uint32_t entries[65535];
};

struct rt_arena {
    /* Executable. */
    _Alignas(4096) uint8_t code[RT_CODE_BYTES];
    uint8_t cache[RT_CACHE_BYTES];

    /* Writable. */
    uint32_t doorbell; /* a futex, raised after setting a slot's bit in `calling` */
    uint32_t clerk_asleep;
    uint64_t calling[RT_MAX_THREADS / 64];
    uint32_t version; /* of the newest block */
    /* A handler can see the state at a fault, so flags that no code reads must be kept too. */
    bool shows_flags;
    bool allows_rseq; /* a C library that has had it once dies if a new thread is refused it */
    struct xstate_layout xstate;
    /* Twice the time of the latest atomic instruction on the stripe, plus 1 while one runs. */
    struct {
        _Alignas(64) uint64_t word;
    } stripes[RT_STRIPES];
    struct rt_files files[RT_MAX_FILE_TABLES];
    struct rt_guidance guidance;
    struct rt_slot slots[RT_MAX_THREADS];
};

/* A time that is later than every earlier load. */
static inline uint64_t rt_now(void)
{
    uint32_t low, high;
    __asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

static inline uint64_t rt_rflags(const struct rt_thread *t)
{
    return x86_context_rflags(&t->cpu) | t->rflags_rest;
}

static inline void rt_set_rflags(struct rt_thread *t, uint64_t rflags)
{
    enum { FIXED = 0x202, FREE = 0x244000 /* nested task, alignment check, identification */ };
    x86_context_set_rflags(&t->cpu, rflags);
    t->rflags_rest = (rflags & FREE) | FIXED;
}

#endif
#endif
