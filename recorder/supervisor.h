/* The supervisor's insides, shared by its files. Private to recorder/.
 *
 * Three kinds of thread work here. The tracer (the caller of recorder_run) makes every ptrace call
 * and is the only one to create or destroy a space or a task. A clerk for each space answers the
 * runtime's requests. A pool of drains compresses logs.
 *
 * Locks, outermost first: a space's, a task's, the supervisor's. */
#ifndef RECORDER_SUPERVISOR_H
#define RECORDER_SUPERVISOR_H

#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/alloc.h"
#include "base/map.h"
#include "recorder/recorder.h"
#include "recorder/revive.h"
#include "recorder/snapshot.h"
#include "x86/cache.h"

enum {
    TRACE_OPTIONS = PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
                    PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXIT |
                    PTRACE_O_TRACESYSGOOD,
};

/* The kernel's own results for a system call that a signal interrupted. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

enum { SYSCALL_BYTES = 2, CODE_SEGMENT_64 = 0x33 };

typedef VEC(pid_t) tid_vec;
typedef VEC(struct snapshot_range) range_vec;

struct supervisor {
    struct trace_writer *writer;
    struct recorder_options options;
    struct xstate_layout xstate;
    pid_t first_pid;
    bool leaderless;    /* its first thread had ended before the attach */
    bool killed_itself; /* the first process, with SIGKILL */
    bool parking;
    struct trace_run run;
    uint64_t next_epoch_bytes; /* of the newest epoch; 0 before there is a checkpoint to go by */
    double parking_since, retry_at; /* for an epoch, in clock_seconds */
    struct map tasks;               /* by tid, until it is reaped */
    struct map strays; /* by tid: 1 + the wait status of a child seen before its parent's event */
    VEC(struct task *) all; /* every task there has been */
    uint32_t thread_ids, process_ids, space_ids;
    unsigned spaces;                /* that exist now */
    uint64_t start_ticks, start_ns; /* one moment by both clocks */

    const struct revival *revival; /* the rest of this group is only for a branch */
    struct space *revived;
    pid_t *revived_tids;
    pid_t asking;        /* the thread that the steering is serving */
    uint64_t time_shift; /* from our times to the trace's */

    bool has_new_log; /* since the run was last put; atomic */

    pthread_mutex_t snapshot_lock;
    struct snapshots *snapshots;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t work, tick;
    VEC(struct task *) live;  /* those that have a slot */
    VEC(struct task *) queue; /* those with a full buffer */
    VEC(pthread_t) drains;    /* the timer first */
    size_t idle_drains, most_drains;
    bool stopping, failed;
    struct error failure;
};

struct space {
    struct supervisor *supervisor;
    uint32_t id;
    struct rt_arena *arena; /* our mapping */
    uint64_t base;          /* the program's */
    int memory;             /* /proc/PID/mem */
    unsigned users;
    bool removed; /* from the program */
    uint16_t file_table_users[RT_MAX_FILE_TABLES];
    pthread_t clerk;
    bool is_computing; /* the clerk's own: threads need the cores more than a quick answer */

    pthread_mutex_t lock; /* for the rest */
    bool closing;
    struct task *slots[RT_MAX_THREADS];
    struct code *code;
    uint64_t heap_end;
    struct map attachments; /* sizes of System V segments, by address */
};

/* A thread of the program. */
struct task {
    pid_t tid;
    struct trace_thread record;
    struct trace_process *process; /* in the first thread of it */
    struct trace_process own_process;
    struct space *space; /* NULL before the first exec, and once it has ended */
    unsigned slot, file_table;
    bool vforked;   /* its parent waits for it to exec or exit */
    bool listening; /* it is in a stop for job control */
    enum { NOT_PARKED, PARKED_BETWEEN_BLOCKS, PARKED_IN_CALL } parked;
    int64_t first_call_result; /* of the call that the attach interrupted, until a signal comes */

    /* A signal that waits for the program's state to be whole, and the mask to put back. */
    bool holding;
    siginfo_t held;
    uint64_t mask;
    bool injecting; /* the kernel is entering a handler */
    bool faulted;   /* `rt` has the exact state at which it took its last signal */
    bool interrupted_syscall;
    siginfo_t last_signal;

    pthread_mutex_t lock; /* for the rest, and for clearing `rt` */
    struct rt_thread *rt;
    struct trace_segment segment;
    uint32_t segments, stored; /* `stored` counts bytes of the oldest buffer */
    bool queued;               /* under the supervisor's lock */
};

/* supervisor.c */

void supervisor_init(struct supervisor *s, struct trace_writer *writer, pid_t pid);
/* Just before the program's first instruction: until then, a failure costs no earlier trace. */
void supervisor_begin(struct supervisor *s);
/* Handles stops until every task has ended. */
void supervisor_wait(struct supervisor *s, int *wait_status);
void supervisor_release(struct supervisor *s);

/* Ends the recording: keeps the first reason, and kills the program or, if we did not start it,
 * has the tracer detach. From any thread. */
void supervisor_fail(struct supervisor *s, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline bool supervisor_has_failed(const struct supervisor *s)
{
    return __atomic_load_n(&s->failed, __ATOMIC_RELAXED);
}
uint64_t unix_ns(void);
/* Handles what waitpid gave. */
void supervisor_on_status(struct supervisor *s, pid_t tid, int status, int *wait_status);

/* watch.c */

/* Before any thread is made. With `to_detach`, Ctrl-C and its kind no longer end us. */
void watch_signals(bool to_detach);
/* Waits for a stop, for at most this long. True if the user wants to detach. */
bool watch_wait(long microseconds);
/* Runs the program until it has ended or been let go. */
void watch_all(struct supervisor *s, int *wait_status);

/* seize.c, attach.c and detach.c */

/* The threads of a process, without its zombies. */
tid_vec living_threads(pid_t pid);
/* Checkpoints the seized first process and starts its threads; or fails, and lets them go. */
void attach_threads(struct supervisor *s);
/* Brings the program closer to running natively. True once it does. */
bool detach_step(struct supervisor *s);
/* Lets a stopped thread go, with these registers. */
void detach_with(struct supervisor *s, pid_t tid, const struct user_regs_struct *regs);

/* park.c */

/* Whether the thread is in a call that our stop interrupted. Makes one that would fail restart. */
bool call_will_restart(struct user_regs_struct *regs);
/* True if the task is parked; else asks it to park, and must be called again later. */
bool park_ask(const struct supervisor *s, struct task *task);
/* Handles a PTRACE_EVENT_STOP that we may have caused. It parks only while we are `parking`. */
void park_on_stop(struct supervisor *s, struct task *task);
/* Resumes every task, as if it had never been asked. */
void park_end(struct supervisor *s);

/* ring.c */

/* Begins an epoch when one is due, over as many calls as it takes to park the program. */
void ring_step(struct supervisor *s);

/* inject.c */

/* Makes a stopped thread run one system call; there must be a `syscall` instruction at `at`. */
int64_t inject_syscall(pid_t tid, uint64_t at, uint64_t number, const uint64_t args[6]);

/* Makes it run a function until that has called getpid, and puts its registers back. */
void inject_call(pid_t tid, uint64_t function, uint64_t stack);

/* space.c */

/* Gives the stopped process `pid` an arena: a new mapping, or after fork in place of `parent`'s. */
struct space *space_create(struct supervisor *s, uint32_t id, pid_t pid, const struct space *parent,
                           struct error *err);
void space_release(struct space *space);
/* What we have mapped in the program, the arena first. */
range_vec space_own_ranges(const struct space *space);
uint64_t space_symbol(const struct space *space, size_t offset_in_symbols);
#define SPACE_SYMBOL(space, name) space_symbol(space, offsetof(struct rt_symbols, name))
/* The program's address for something in the arena. */
static inline uint64_t space_address(const struct space *space, const void *ours)
{
    return space->base + ((const uint8_t *)ours - (const uint8_t *)space->arena);
}

/* confinement.c */

/* A seccomp program for a revived process, to free; or NULL. */
void *confinement_filter(size_t *size, struct error *err);

/* chaos.c */

/* Turns on a stopped task's delays, if they are wanted and the program has had a second thread. */
void chaos_begin(const struct supervisor *s, struct task *task);

/* clerk.c */

void *clerk_main(void *argument /* a struct space */);
/* An entry of struct rt_files. */
uint32_t clerk_identify_file(struct supervisor *s, pid_t tid, int fd);
void futex_wake(uint32_t *word);

/* code.c: all under the space's lock. */

struct code *code_new(struct space *space);
void code_free(struct code *code);
/* Takes it that the trace has these blocks already. */
void code_inherit(struct code *code, const struct trace_code *blocks);
/* Answers a request for a block, as enum rt_request_kind says. */
uint32_t code_translate(struct code *code, pid_t tid, uint64_t pc, enum rt_request_kind kind,
                        struct rt_fault *fault);
/* The mapping of this range has changed. */
void code_invalidate(struct code *code, uint64_t address, uint64_t size);
const struct x86_cache *code_cache(const struct code *code);

/* Takes the lock itself. Gives the trace a block at a stopped task's `pc`, where replay will begin.
 */
void code_admit_start(struct task *task);

/* mappings.c: under the space's lock. Notes what the task's `call` did. */
void mappings_changed(struct task *task);

/* drain.c */

int drains_start(struct supervisor *s); /* 0 or an errno */
void drains_stop(struct supervisor *s);
void drain_soon(struct task *task);
void drain_now(struct task *task);
/* Stores the rest of a stopped task's log, then `last` if it is given, and ends it at `count`. */
void drain_finally(struct task *task, const struct trace_event *last, uint64_t count);

/* tasks.c */

void task_create_first(struct supervisor *s, pid_t pid);
/* For a thread of the process that we attach to. */
struct task *task_create_adopted(struct supervisor *s, pid_t tid);
void task_give_slot(struct task *task, struct space *space);
/* Goes on with a thread that the trace has already, and gives it a slot. */
struct task *task_create_revived(struct space *space, pid_t tid,
                                 const struct revived_thread *thread);
/* Gives new ids to the descriptors of a space's first task, and lists them to `checkpoint`. */
void task_list_descriptors(struct task *task, struct trace_writer *checkpoint);
/* Whether a thread that we had stopped has been killed since. */
bool task_is_dying(pid_t tid);
/* Ends a parked task's part of the trace. */
void task_on_detach(struct supervisor *s, struct task *task);
void task_on_exec(struct supervisor *s, pid_t pid);
void task_on_clone(struct supervisor *s, struct task *parent);
/* At its exit stop, or failing that its death. `status` is as from waitpid. */
void task_on_exit(struct supervisor *s, struct task *task, int status);
void task_on_death(struct supervisor *s, struct task *task, int status);
/* Puts a stopped thread's registers in its context, settled. */
void task_load_registers(struct task *task, struct user_regs_struct *regs);
/* The reverse. */
void task_store_registers(struct task *task, struct user_regs_struct *regs);
/* Resumes it in a function of the runtime. */
void task_call(struct task *task, struct user_regs_struct *regs, uint64_t function);

/* timeout.c */

void timeouts_start(struct supervisor *s);
/* From a time by rt_now. */
int64_t ns_since(const struct supervisor *s, uint64_t ticks);
/* Before the task's `call` is restarted: takes the time already spent off its time-out. */
void timeout_shorten(struct task *task, struct user_regs_struct *regs);

/* signals.c */

/* Handles a signal-delivery stop, and resumes the thread. */
void signal_on_stop(struct task *task, int signal);
/* The least count that a thread stopped anywhere has reached. */
uint64_t signal_count_reached(struct task *task);

/* For each enum gpr, where struct user_regs_struct has it. */
unsigned long long *user_gpr(struct user_regs_struct *regs, unsigned n);

#endif
