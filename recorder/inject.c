/* Making a stopped thread run a system call or a function of ours. Its signals are blocked
 * meanwhile; SIGSTOP cannot be, so that is sent again afterwards. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct injection {
    pid_t tid;
    uint64_t mask; /* the thread's own */
    bool stopped;
};

static bool begin(struct injection *in, struct user_regs_struct *regs)
{
    uint64_t all = ~0ULL;
    if (ptrace(PTRACE_GETREGS, in->tid, 0, regs) ||
        ptrace(PTRACE_GETSIGMASK, in->tid, 8, &in->mask))
        return false;
    ptrace(PTRACE_SETSIGMASK, in->tid, 8, &all);
    return true;
}

static void end(const struct injection *in)
{
    ptrace(PTRACE_SETSIGMASK, in->tid, 8, &in->mask);
    if (in->stopped)
        kill(in->tid, SIGSTOP);
}

/* Leaves an exit stop or a death for the main loop to collect. A death is not waited for, and so
 * gives ECHILD: a leader's would not be reported while its other threads are stopped. */
static bool run_to_syscall_stop(struct injection *in)
{
    for (;;) {
        siginfo_t info;
        if (ptrace(PTRACE_SYSCALL, in->tid, 0, 0) ||
            TEMP_FAILURE_RETRY(waitid(P_PID, in->tid, &info, WSTOPPED | WNOWAIT | __WALL)) ||
            info.si_code != CLD_TRAPPED || info.si_status >> 8 == PTRACE_EVENT_EXIT)
            return false;
        if (info.si_status == (SIGTRAP | 0x80))
            return true;
        in->stopped |= info.si_status == SIGSTOP;
    }
}

void inject_call(pid_t tid, uint64_t function, uint64_t stack)
{
    struct user_regs_struct saved, regs;
    struct injection in = {.tid = tid};
    if (!begin(&in, &saved))
        return;
    regs = saved;
    regs.rip = function;
    regs.rsp = stack;
    regs.orig_rax = -1;
    ptrace(PTRACE_SETREGS, tid, 0, &regs);
    do {
        if (!run_to_syscall_stop(&in) || ptrace(PTRACE_GETREGS, tid, 0, &regs))
            return;
    } while (regs.orig_rax != SYS_getpid);
    if (!run_to_syscall_stop(&in))
        return;
    ptrace(PTRACE_SETREGS, tid, 0, &saved);
    end(&in);
}

int64_t inject_syscall(pid_t tid, uint64_t at, uint64_t number, const uint64_t args[6])
{
    struct user_regs_struct regs;
    struct __ptrace_syscall_info info;
    struct injection in = {.tid = tid};
    if (!begin(&in, &regs))
        return -ESRCH;
    static const uint8_t argument_gprs[] = {GPR_RDI, GPR_RSI, GPR_RDX, GPR_R10, GPR_R8, GPR_R9};
    for (int i = 0; i < 6; i++)
        *user_gpr(&regs, argument_gprs[i]) = args[i];
    regs.rip = at;
    regs.rax = number;
    regs.orig_rax = -1;
    /* An exec stop is still inside its call, whose end would overwrite rax. */
    do {
        if (ptrace(PTRACE_SETREGS, tid, 0, &regs) || !run_to_syscall_stop(&in) ||
            ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) < 0)
            return -ESRCH;
    } while (info.op != PTRACE_SYSCALL_INFO_ENTRY);
    if (!run_to_syscall_stop(&in) || ptrace(PTRACE_GETREGS, tid, 0, &regs))
        return -ESRCH;
    end(&in);
    return (int64_t)regs.rax;
}
