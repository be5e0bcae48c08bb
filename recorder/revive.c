/* A revived process begins as a fresh exec of ourselves, which never runs: it gets an arena, loses
 * all else, and is then given the memory, signal state and threads that are asked for. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/proc.h"

enum { HUGE_REGION = 4 << 20 };

static int64_t inject(struct space *space, pid_t tid, uint64_t number, uint64_t a, uint64_t b,
                      uint64_t c, uint64_t d)
{
    return inject_syscall(tid, SPACE_SYMBOL(space, syscall_insn), number,
                          (uint64_t[6]){a, b, c, d, number == SYS_mmap ? -1 : 0});
}

/* Puts an argument where the process can read it, in a log buffer that is not yet in use. */
static uint64_t lend(struct space *space, size_t offset, const void *bytes, size_t size)
{
    return space_address(space, memcpy(space->arena->slots->log[1] + offset, bytes, size));
}

static int failed(struct error *err, const char *what, int64_t result)
{
    return error_set(err, "cannot %s for the branch: %s", what, strerror((int)-result));
}

static int replace_memory(struct supervisor *s, struct space *space, struct error *err)
{
    const struct revival *r = s->revival;
    uint64_t above = space->base + sizeof *space->arena;
    int64_t result = inject(space, s->first_pid, SYS_munmap, 0, space->base, 0, 0);
    if (result ||
        (result = inject(space, s->first_pid, SYS_munmap, above, USER_SPACE_END - above, 0, 0)))
        return failed(err, "empty a process", result);
    for (const struct revived_region *m = r->regions; m < r->regions + r->region_count; m++) {
        result = inject(space, s->first_pid, SYS_mmap, m->address, m->size, m->prot,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE);
        if (result < 0)
            return error_set(err,
                             "cannot map %" PRIu64 " bytes at 0x%" PRIx64 " for the branch: %s",
                             m->size, m->address, strerror((int)-result));
        if (m->size >= HUGE_REGION && m->prot & PROT_WRITE)
            inject(space, s->first_pid, SYS_madvise, m->address, m->size, MADV_HUGEPAGE, 0);
    }
    return r->steering.fill(r->steering.context, s, &space->arena->guidance, err);
}

static void set_actions(struct supervisor *s, struct space *space)
{
    char *status = process_status(s->first_pid);
    uint64_t inherited = status ? proc_field(status, "SigIgn", 16) : ~0ULL;
    free(status);
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
        const struct kernel_action *action = &s->revival->actions[signal - 1];
        if (action->handler || inherited & SIGNAL_BIT(signal))
            inject(space, s->first_pid, SYS_rt_sigaction, signal,
                   lend(space, 0, action, sizeof *action), 0, sizeof action->mask);
        space->arena->shows_flags |=
            action->flags & SA_SIGINFO && SIGNAL_BIT(signal) & RT_FLAG_SHOWING_SIGNALS;
    }
}

/* A core limit of 1 also keeps the kernel from piping a dump to a program. */
static int confine(struct supervisor *s, struct space *space, struct error *err)
{
    struct {
        uint16_t length;
        uint64_t filter;
    } program;
    size_t size;
    void *filter = confinement_filter(&size, err);
    if (!filter)
        return -1;
    program.length = size / 8;
    program.filter = lend(space, sizeof program, filter, size);
    free(filter);
    if (prlimit(s->first_pid, RLIMIT_CORE, &(struct rlimit){1, 1}, NULL))
        prlimit(s->first_pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    enum { NO_NEW_PRIVILEGES = 38, SET_FILTER = 1 };
    int64_t result = inject(space, s->first_pid, SYS_close_range, 0, ~0U, 0, 0);
    if (!result)
        result = inject(space, s->first_pid, SYS_prctl, NO_NEW_PRIVILEGES, 1, 0, 0);
    if (!result)
        result = inject(space, s->first_pid, SYS_seccomp, SET_FILTER, 0,
                        lend(space, 0, &program, sizeof program), 0);
    return result ? failed(err, "confine a process", result) : 0;
}

static pid_t make_thread(struct supervisor *s, struct space *space, struct error *err)
{
    int status;
    int64_t tid = inject(space, s->first_pid, SYS_clone, REVIVED_CLONE_FLAGS, 0, 0, 0);
    if (tid < 0 || TEMP_FAILURE_RETRY(waitpid((pid_t)tid, &status, __WALL)) < 0)
        return failed(err, "make a thread", tid < 0 ? tid : -errno);
    return (pid_t)tid;
}

static void prepare_thread(struct supervisor *s, struct space *space, pid_t tid,
                           const struct revived_thread *thread)
{
    if (thread->signal_stack.ss_size)
        inject(space, tid, SYS_sigaltstack,
               lend(space, 0, &thread->signal_stack, sizeof thread->signal_stack), 0, 0, 0);
    ptrace(PTRACE_SETSIGMASK, tid, 8, &thread->signal_mask);
    struct task *task = task_create_revived(space, tid, thread);
    struct rt_thread *rt = task->rt;
    const struct trace_regs *regs = &thread->regs;
    for (unsigned n = 0; n < GPR_COUNT; n++)
        *x86_context_gpr(&rt->cpu, n) = regs->gpr[n];
    rt_set_rflags(rt, regs->rflags);
    rt->pc = regs->rip;
    rt->cpu.fs_base = regs->fs_base;
    rt->cpu.gs_base = regs->gs_base;
    rt->cpu.version = space->arena->version;
    rt->stack_top = thread->stack_top;
    rt->clear_tid = thread->record.clear_tid;
    rt->steering.began = s->revival->time - s->time_shift;
    rt->steering.logs_alteration = thread->logs_alteration;
    xstate_pack(&s->xstate, &regs->vectors, (void *)space->arena->slots[task->slot].stack);
}

static int build(struct supervisor *s, struct space *space, struct error *err)
{
    const struct revival *r = s->revival;
    s->revived = space;
    space->heap_end = r->heap_end;
    code_inherit(space->code, r->code);
    if (replace_memory(s, space, err) || confine(s, space, err))
        return -1;
    set_actions(s, space);
    s->time_shift = r->time - rt_now();
    for (size_t i = r->living; i--;) {
        pid_t tid = i ? make_thread(s, space, err) : s->first_pid;
        if (tid < 0)
            return -1;
        s->revived_tids[i] = tid;
    }
    for (size_t i = 0; i < r->living; i++)
        prepare_thread(s, space, s->revived_tids[i], &r->threads[i]);
    s->thread_ids = r->thread_count;
    /* Replay needs the first instruction of a thread that never gets to run, too. */
    for (size_t i = 0; i < r->living; i++)
        code_admit_start(s->all.at[i]);
    for (size_t i = 0; i < r->living; i++) {
        struct task *task = s->all.at[i];
        struct user_regs_struct regs;
        ptrace(PTRACE_GETREGS, task->tid, 0, &regs);
        regs.fs_base = task->rt->cpu.fs_base;
        task_call(task, &regs, SPACE_SYMBOL(space, start));
    }
    return 0;
}

/* Puts the records again, with the trace's times and the ids that the program knew. */
static void put_records(struct supervisor *s, int wait_status)
{
    const struct revival *r = s->revival;
    for (size_t i = 0; i < s->all.count; i++) {
        struct trace_thread record = s->all.at[i]->record;
        r->steering.ended(r->steering.context, &record);
        record.start_time += i < r->living ? 0 : s->time_shift;
        record.end_time += s->time_shift;
        record.end = s->failed && record.end == TRACE_END_KILLED ? TRACE_END_UNKNOWN : record.end;
        trace_put_thread(s->writer, &record);
    }
    struct trace_process process = r->process;
    process.ended = !s->failed;
    process.wait_status = s->failed ? 0 : wait_status;
    trace_put_process(s->writer, &process);
    struct trace_run run = r->run;
    double ns_per_tick =
        (double)(run.end_unix_ns - run.start_unix_ns) / (double)(run.end_time - run.start_time + 1);
    run.end_time = rt_now() + s->time_shift;
    run.end_unix_ns =
        run.start_unix_ns + (uint64_t)((double)(run.end_time - run.start_time) * ns_per_tick);
    run.complete = !s->failed;
    run.wait_status = process.wait_status;
    run.problem = s->failure.text;
    trace_put_run(s->writer, &run);
}

int recorder_revive(const struct revival *revival, struct trace_writer *writer, int *wait_status,
                    struct error *err)
{
    int exec_errno;
    *wait_status = -1;
    if (!revival->living || revival->living > RT_MAX_THREADS)
        return error_set(err, "a branch takes 1 to %d threads", RT_MAX_THREADS);
    pid_t pid = recorder_launch((char *[]){"/proc/self/exe", NULL}, &exec_errno, err);
    if (pid < 0)
        return -1;
    struct supervisor s;
    supervisor_init(&s, writer, pid);
    s.revival = revival;
    s.revived_tids = xcalloc(revival->living, sizeof *s.revived_tids);
    struct space *space = space_create(&s, revival->space, pid, NULL, err);
    int status = space ? 0 : -1;
    if (!status && (errno = drains_start(&s)))
        status = error_errno(err, "cannot start a thread");
    if (status || (status = build(&s, space, err)))
        kill(pid, SIGKILL);
    supervisor_wait(&s, wait_status);
    drains_stop(&s);
    if (!status)
        put_records(&s, *wait_status);
    free(s.revived_tids);
    supervisor_release(&s);
    return status;
}

void revived_stop(struct supervisor *s, const char *reason)
{
    supervisor_fail(s, "%s", reason);
}

static bool transfer(const struct supervisor *s, uint64_t address, void *bytes, size_t size,
                     __typeof__(process_vm_readv) *move)
{
    pid_t tid = s->asking ? s->asking : s->first_pid;
    for (size_t done = 0; done < size;) {
        ssize_t moved = move(tid, &(struct iovec){(uint8_t *)bytes + done, size - done}, 1,
                             &(struct iovec){(void *)(address + done), size - done}, 1, 0);
        if (moved <= 0)
            return false;
        done += moved;
    }
    return true;
}

bool revived_read(struct supervisor *s, uint64_t address, void *bytes, size_t size)
{
    return transfer(s, address, bytes, size, process_vm_readv);
}

bool revived_write(struct supervisor *s, uint64_t address, const void *bytes, size_t size)
{
    return transfer(s, address, (void *)bytes, size, process_vm_writev);
}

bool revived_poke(struct supervisor *s, uint64_t address, const void *bytes, size_t size)
{
    return revived_write(s, address, bytes, size) ||
           pwrite(s->revived->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static pid_t real_tid(const struct supervisor *s, const struct rt_thread *rt)
{
    return s->revived->slots[(const struct rt_slot *)rt - s->revived->arena->slots]->tid;
}

void revived_signal(struct supervisor *s, struct rt_thread *rt, int signal)
{
    if (rt) {
        rt->steering.signalled = true;
        tgkill(s->first_pid, real_tid(s, rt), signal);
    } else {
        kill(s->first_pid, signal);
    }
}

void revived_signal_sets(struct supervisor *s, const struct rt_thread *rt, uint64_t *blocked,
                         uint64_t *pending)
{
    char *status = process_status(real_tid(s, rt));
    *blocked = status ? proc_field(status, "SigBlk", 16) : 0;
    *pending = status ? proc_field(status, "SigPnd", 16) | proc_field(status, "ShdPnd", 16) : 0;
    free(status);
}

void revived_rehook(struct supervisor *s, uint64_t address)
{
    code_invalidate(s->revived->code, address, 1);
}
