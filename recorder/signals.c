/* Delivering signals with the program's exact state.
 *
 * The kernel does the delivering: masks, alternate stacks and restarts are all its own. Our part is
 * to show it the program's registers rather than the translation's. They are known in three places:
 * at a fault, in an interrupted system call, and at the runtime's trap. A signal that arrives
 * anywhere else is held, with the others blocked so that their order is kept, and the runtime traps
 * within a heartbeat, before any further system call. It is as if the signal had come that much
 * later. A fatal one is held too, so that the log ends whole; others go straight through.
 *
 * Single-stepping with the signal stops the thread at the handler's first instruction. The kernel
 * is told that the program is at a harmless address, which is corrected in the frame afterwards;
 * so if another thread has just removed the handler, no instruction of the program runs unseen. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include "recorder/proc.h"
#include "recorder/runtime/gate.h"

#define FAULT_SIGNALS                                                                     \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) | \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
#define HARMLESS_SIGNALS (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

#define JOB_SIGNALS                                                                          \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | \
     SIGNAL_BIT(SIGCONT))

enum disposition { FATAL, STOPS, IGNORED, CAUGHT };

static enum disposition disposition_of(pid_t tid, int signal)
{
    char *status = process_status(tid);
    uint64_t caught = proc_field(status, "SigCgt", 16), ignored = proc_field(status, "SigIgn", 16);
    free(status);
    return caught & SIGNAL_BIT(signal)                         ? CAUGHT
           : (ignored | HARMLESS_SIGNALS) & SIGNAL_BIT(signal) ? IGNORED
           : JOB_SIGNALS & SIGNAL_BIT(signal)                  ? STOPS
                                                               : FATAL;
}

static void resume(const struct task *task, int signal)
{
    ptrace(PTRACE_CONT, task->tid, 0, signal);
}

static void nap(void)
{
    usleep(20);
}

/* Lets the other threads log the writes that they have made. */
static void prepare_to_die(struct task *task)
{
    struct rt_gate *gate = &task->space->arena->files[task->file_table].gate;
    if (task->rt->gate_role == GATE_WRITES) {
        __atomic_fetch_sub(&gate->writers, 1, __ATOMIC_SEQ_CST);
        task->rt->gate_role = GATE_OUTSIDE;
    }
    gate_close(gate, nap);
}

static bool in_cache(const struct space *space, uint64_t address)
{
    return address - space_address(space, space->arena->cache) < RT_CACHE_BYTES;
}

static bool find_point(struct space *space, uint64_t address, struct x86_point *point)
{
    pthread_mutex_lock(&space->lock);
    bool found = x86_cache_point(code_cache(space->code),
                                 address - space_address(space, space->arena->cache), point);
    pthread_mutex_unlock(&space->lock);
    return found;
}

uint64_t signal_count_reached(struct task *task)
{
    struct user_regs_struct regs;
    struct x86_point point = {.behind = TRACE_BLOCK_INSNS};
    const struct rt_thread *rt = task->rt;
    if (task->faulted)
        return rt->count;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &regs) || !in_cache(task->space, regs.rip))
        return 0;
    /* The point may be that of the block before, which is behind by at least one. */
    find_point(task->space, regs.rip, &point);
    return rt->limit - regs.r10 < point.behind ? 0 : rt->limit - regs.r10 - point.behind;
}

static void settle_at(struct rt_thread *rt, const struct x86_point *point)
{
    x86_context_settle(&rt->cpu, point);
    rt->count = rt->limit - rt->cpu.host[X86_BUDGET];
    rt->pc = point->pc;
}

/* Settles the context at the instruction that faulted, and puts the program's addresses in `info`.
 * False if the fault is the runtime's own. */
static bool settle_at_fault(struct task *task, struct user_regs_struct *regs, siginfo_t *info)
{
    struct rt_thread *rt = task->rt;
    struct space *space = task->space;
    struct x86_point point;
    if (find_point(space, regs->rip, &point)) {
        for (unsigned n = 0; n < GPR_COUNT; n++)
            rt->cpu.host[n] = *user_gpr(regs, n);
        rt->cpu.host_flags = x86_flags_pack(regs->eflags);
        settle_at(rt, &point);
        rt->pc += info->si_signo == SIGTRAP ? point.length : 0;
        if (in_cache(space, (uint64_t)info->si_addr))
            info->si_addr = (void *)rt->pc;
    } else if (rt->fault.signal) {
        *info = (siginfo_t){.si_signo = rt->fault.signal, .si_code = rt->fault.code};
        info->si_addr = (void *)rt->fault.address;
    } else if (rt->accessing && in_cache(space, (uint64_t)rt->cpu.site)) {
        memcpy(&point, (uint8_t *)space->arena + ((uint64_t)rt->cpu.site - space->base),
               sizeof point);
        x86_context_settle(&rt->cpu, &point);
        rt->pc = point.pc;
    } else {
        return false;
    }
    return true;
}

static void step_into_handler(struct task *task, const siginfo_t *info)
{
    task->injecting = true;
    task->last_signal = *info;
    ptrace(PTRACE_SETSIGINFO, task->tid, 0, info);
    ptrace(PTRACE_SINGLESTEP, task->tid, 0, info->si_signo);
}

/* From a settled context. In a system call, `regs` has the kernel's verdict on restarting it. */
static void inject(struct task *task, struct user_regs_struct regs, const siginfo_t *info,
                   bool in_syscall)
{
    struct rt_thread *rt = task->rt;
    uint64_t result = regs.rax, number = regs.orig_rax;
    if (!in_syscall && task->first_call_result && !rt->count) {
        in_syscall = true;
        result = task->first_call_result;
        number = rt->call.number;
    }
    task->first_call_result = 0;
    rt->resumes_call = false;
    task_store_registers(task, &regs);
    if (in_syscall) {
        regs.rax = result;
        regs.orig_rax = number;
        regs.rcx = rt->pc + rt->call_length;
        regs.r11 = regs.eflags;
    }
    regs.rip = SPACE_SYMBOL(task->space, idle);
    task->interrupted_syscall = in_syscall;
    ptrace(PTRACE_SETREGS, task->tid, 0, &regs);
    step_into_handler(task, info);
}

/* The address at which the kernel left the program, had it not been told `idle`. */
static uint64_t true_pc(struct task *task, bool restarts, uint64_t rax)
{
    struct rt_thread *rt = task->rt;
    rt->signal.ended_syscall = task->interrupted_syscall && !restarts;
    rt->call.result = (int64_t)rax;
    return rt->signal.ended_syscall ? rt->pc + rt->call_length : rt->pc;
}

static void on_handler_entered(struct task *task, struct user_regs_struct *regs, bool entered)
{
    struct rt_thread *rt = task->rt;
    uint64_t idle = SPACE_SYMBOL(task->space, idle);
    if (entered) {
        uint64_t gregs = regs->rdx + offsetof(ucontext_t, uc_mcontext.gregs);
        uint64_t rip = ptrace(PTRACE_PEEKDATA, task->tid, gregs + 8 * REG_RIP, 0);
        uint64_t rax = ptrace(PTRACE_PEEKDATA, task->tid, gregs + 8 * REG_RAX, 0);
        ptrace(PTRACE_POKEDATA, task->tid, gregs + 8 * REG_RIP, true_pc(task, rip != idle, rax));
    } else {
        bool restarts = regs->rip < idle;
        regs->rip = true_pc(task, restarts, regs->rax);
        regs->rax = restarts ? rt->call.number : regs->rax;
    }
    rt->signal.number = entered ? task->last_signal.si_signo : 0;
    rt->signal.address = task->faulted ? (uint64_t)task->last_signal.si_addr : 0;
    task->injecting = task->faulted = false;
    task->last_signal.si_signo = 0;
    task_load_registers(task, regs);
    task_call(task, regs, SPACE_SYMBOL(task->space, signal_entered));
}

/* Another signal comes first when the kernel cannot build the frame. */
static void on_stop_while_injecting(struct task *task, struct user_regs_struct *regs,
                                    const siginfo_t *info)
{
    if (info->si_signo == SIGTRAP && (info->si_code == SIGTRAP || info->si_code == TRAP_TRACE))
        on_handler_entered(task, regs, info->si_code == SIGTRAP);
    else
        step_into_handler(task, info);
}

static void hold(struct task *task, struct user_regs_struct *regs, const siginfo_t *info)
{
    uint64_t mask;
    ptrace(PTRACE_GETSIGMASK, task->tid, 8, &mask);
    if (task->holding) { /* passed back while blocked, a signal is queued again */
        mask |= SIGNAL_BIT(info->si_signo);
        ptrace(PTRACE_SETSIGMASK, task->tid, 8, &mask);
        resume(task, info->si_signo);
        return;
    }
    task->holding = true;
    task->held = *info;
    task->mask = mask;
    /* A fault that is blocked loses its handler. */
    mask = (mask | ~FAULT_SIGNALS) & ~SIGNAL_BIT(SIGTRAP);
    ptrace(PTRACE_SETSIGMASK, task->tid, 8, &mask);
    __atomic_store_n(&task->rt->pending, PENDING_SIGNAL, __ATOMIC_SEQ_CST);
    uint64_t window = SPACE_SYMBOL(task->space, syscall_window);
    if (regs->rip > window && regs->rip <= SPACE_SYMBOL(task->space, syscall_insn)) {
        regs->rip = window;
        ptrace(PTRACE_SETREGS, task->tid, 0, regs);
    }
    resume(task, 0);
}

static void deliver_held(struct task *task, const struct user_regs_struct *regs)
{
    task->holding = false;
    task->rt->pending = PENDING_NONE;
    ptrace(PTRACE_SETSIGMASK, task->tid, 8, &task->mask);
    if (disposition_of(task->tid, task->held.si_signo) == FATAL)
        prepare_to_die(task);
    inject(task, *regs, &task->held, false);
}

static void on_fault(struct task *task, struct user_regs_struct *regs, siginfo_t *info)
{
    struct space *space = task->space;
    if (regs->rip == SPACE_SYMBOL(space, copy_insn)) {
        regs->rip = SPACE_SYMBOL(space, copy_failed);
        ptrace(PTRACE_SETREGS, task->tid, 0, regs);
        resume(task, 0);
    } else if (!settle_at_fault(task, regs, info)) {
        supervisor_fail(space->supervisor,
                        "the recorder's own code took SIG%s at offset 0x%llx; has the program "
                        "unmapped or overwritten it?",
                        sigabbrev_np(info->si_signo), regs->rip - space->base);
        kill(task->process->pid, SIGKILL); /* its state is lost, so it cannot be let go */
    } else if (task->holding) { /* the fault will come again, after that signal's handler */
        task->rt->pc -= info->si_signo == SIGTRAP;
        deliver_held(task, regs);
    } else if (task->faulted = true, disposition_of(task->tid, info->si_signo) == CAUGHT) {
        inject(task, *regs, info, false);
    } else { /* it dies here, and a core file should show its own registers */
        prepare_to_die(task);
        task_store_registers(task, regs);
        ptrace(PTRACE_SETREGS, task->tid, 0, regs);
        ptrace(PTRACE_SETSIGINFO, task->tid, 0, info);
        task->last_signal = *info;
        resume(task, info->si_signo);
    }
}

static void on_other_signal(struct task *task, struct user_regs_struct *regs, const siginfo_t *info)
{
    int64_t result = (int64_t)regs->rax;
    bool at_return = regs->rip == SPACE_SYMBOL(task->space, syscall_insn) + SYSCALL_BYTES &&
                     (int64_t)regs->orig_rax >= 0;
    bool interrupted = at_return && (result == -EINTR ||
                                     (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK));
    enum disposition disposition = disposition_of(task->tid, info->si_signo);
    if (disposition == CAUGHT && interrupted && !task->holding) {
        inject(task, *regs, info, true);
    } else if (disposition == CAUGHT || (disposition == FATAL && !interrupted)) {
        hold(task, regs, info);
    } else {
        if (disposition == FATAL)
            prepare_to_die(task);
        /* Untraced, an ignored signal would not have interrupted the call at all. */
        if (disposition == IGNORED && at_return && result == -EINTR) {
            regs->rax = -ERESTARTNOHAND;
            timeout_shorten(task, regs);
            ptrace(PTRACE_SETREGS, task->tid, 0, regs);
        }
        task->last_signal = *info;
        resume(task, info->si_signo);
    }
}

void signal_on_stop(struct task *task, int signal)
{
    struct user_regs_struct regs;
    siginfo_t info;
    if (!task->space || ptrace(PTRACE_GETREGS, task->tid, 0, &regs) ||
        ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info)) {
        resume(task, signal);
        return;
    }
    const struct revival *revival = task->space->supervisor->revival;
    if (revival && info.si_code <= 0 && info.si_pid == getpid())
        info.si_pid = revival->process.pid; /* we sent it on the program's behalf */
    bool raised_here = SIGNAL_BIT(signal) & FAULT_SIGNALS & ~SIGNAL_BIT(SIGSYS) &&
                       info.si_code > 0 &&
                       regs.rip != SPACE_SYMBOL(task->space, syscall_insn) + SYSCALL_BYTES;
    if (task->injecting)
        on_stop_while_injecting(task, &regs, &info);
    else if (raised_here && task->holding && regs.rip == SPACE_SYMBOL(task->space, trapped))
        deliver_held(task, &regs);
    else if (raised_here)
        on_fault(task, &regs, &info);
    else
        on_other_signal(task, &regs, &info);
}
