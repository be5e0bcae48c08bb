/* The program's system calls. They go straight to the kernel; recorder/runtime/effects.h then says
 * what to log. Only those that touch the recorder's own footing are handled here. */
#include <asm/prctl.h>
#include <asm/signal.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>

#include "recorder/runtime/runtime.h"

enum { FILE_SLOTS = sizeof(((struct rt_files *)0)->entries) / sizeof(uint32_t) };

static void set_file(struct rt_files *files, uint32_t fd, uint32_t entry)
{
    if (fd >= FILE_SLOTS || (!entry && fd >= files->used))
        return;
    for (uint32_t used = files->used; used <= fd;)
        __atomic_compare_exchange_n(&files->used, &used, fd + 1, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
    __atomic_store_n(&files->entries[fd], entry, __ATOMIC_RELAXED);
}

uint32_t rt_file_of(struct rt_thread *t, int fd)
{
    if (fd < 0)
        return 0;
    if (t->steering.on)
        return 2 * (fd == (int)t->call.args[0] ? t->steering.file : t->steering.source);
    uint32_t entry =
        fd < FILE_SLOTS ? __atomic_load_n(&t->files->entries[fd], __ATOMIC_RELAXED) : 0;
    if (!entry) {
        entry = rt_request(t, REQUEST_FILE, fd);
        set_file(t->files, fd, entry);
    }
    return entry;
}

/* Done before the call too, since another thread may get the number as soon as it is free. */
static void forget_closed(struct rt_thread *t)
{
    enum { ONLY_ON_EXEC = 4 };
    const uint64_t *args = t->call.args;
    if (t->call.number == __NR_close)
        set_file(t->files, args[0], 0);
    else if (t->call.number == __NR_close_range && !(args[2] & ONLY_ON_EXEC))
        for (uint32_t fd = args[0]; fd <= (uint32_t)args[1] && fd < t->files->used; fd++)
            set_file(t->files, fd, 0);
}

static bool duplicates_descriptor(const struct effects_call *call)
{
    if (call->number == __NR_fcntl)
        return (int)call->args[1] == F_DUPFD || (int)call->args[1] == F_DUPFD_CLOEXEC;
    return call->number == __NR_dup || call->number == __NR_dup2 || call->number == __NR_dup3;
}

static bool changes_mappings(const struct effects_call *call)
{
    switch (call->number) {
    case __NR_mprotect:
    case __NR_pkey_mprotect: /* these may fail part of the way */
        return true;
    case __NR_madvise:
        return call->result >= 0 && (call->args[2] == MADV_DONTNEED || call->args[2] == MADV_FREE ||
                                     call->args[2] == MADV_REMOVE);
    default:
        return effects_maps_or_unmaps(call->number) && call->result >= 0;
    }
}

static bool installs_fault_handler(const struct effects_call *call)
{
    struct sigaction action;
    return call->number == __NR_rt_sigaction && !call->result && call->args[1] &&
           SIGNAL_BIT(call->args[0]) & RT_FLAG_SHOWING_SIGNALS &&
           rt_copy(&action, call->args[1], sizeof action) && action.sa_flags & SA_SIGINFO;
}

static void describe_transfer(struct rt_thread *t, struct trace_syscall *record)
{
    enum { FROM_CURRENT = 1 };
    struct effects_transfer transfer = effects_after(&t->call);
    record->flags = transfer.flags;
    record->offset = transfer.offset;
    if (record->result == -EBADF)
        return;
    uint32_t entry = rt_file_of(t, transfer.fd);
    record->file = entry / 2;
    record->source = rt_file_of(t, transfer.source_fd) / 2;
    bool seekable = t->steering.on ? t->steering.offset >= 0 : entry & 1;
    if (seekable && record->result > 0 && !(record->flags & SYSCALL_HAS_OFFSET)) {
        int64_t end = t->steering.on ? t->steering.offset + record->result
                                     : rt_kernel(__NR_lseek, transfer.fd, 0, FROM_CURRENT, 0, 0);
        if (end >= record->result) {
            record->offset = end - record->result;
            record->flags |= SYSCALL_HAS_OFFSET;
        }
    }
}

static void log_call(struct rt_thread *t, struct trace_syscall *record, uint64_t time)
{
    record->number = t->call.number;
    __builtin_memcpy(record->args, t->call.args, sizeof record->args);
    time = time > t->encoder.time ? time : t->encoder.time;
    record->duration = time - (t->call_time > t->segment_time ? t->call_time : t->segment_time);
    log_event(t, (struct trace_event){.kind = EVENT_SYSCALL,
                                      .time = time,
                                      .size = sizeof *record,
                                      .bytes = (uint8_t *)record});
}

void rt_syscall_ended(struct rt_thread *t, uint64_t rflags)
{
    const struct effects_call *call = &t->call;
    uint64_t time = rt_now();
    struct trace_syscall record = {.result = call->result, .rflags = rflags};
    forget_closed(t);
    if (duplicates_descriptor(call) && call->result >= 0)
        set_file(t->files, call->result, rt_file_of(t, (int)call->args[0]));
    else if (call->number == __NR_set_tid_address)
        t->clear_tid = call->args[0];
    describe_transfer(t, &record);
    log_call(t, &record, time);
    if (changes_mappings(call))
        rt_request(t, REQUEST_MAPPING, 0);
    if (installs_fault_handler(call) && !t->arena->shows_flags) {
        t->arena->shows_flags = true;
        rt_request(t, REQUEST_RETIRE, 0);
    }
    t->count++;
    log_commit(t);
    rt_gate_leave(t);
}

static void make_call(struct rt_thread *t)
{
    log_commit(t);
    uint64_t number = t->call.number;
    if (t->resumes_call)
        t->call.number = __NR_restart_syscall;
    t->in_syscall = true;
    bool made = rt_program_syscall(&t->call, t->cpu.host[GPR_RSP]);
    t->in_syscall = false;
    t->call.number = number;
    if (!made)
        rt_dispatch(t);
    t->resumes_call = false;
}

/* The kernel restores the mask, the alternate stack and the registers, but must come back to us. */
static void make_sigreturn(struct rt_thread *t)
{
    enum { RIP_AT = 168 };
    uint64_t *rip = (uint64_t *)(t->cpu.host[GPR_RSP] + RIP_AT),
             landing = (uint64_t)rt_sigreturn_landing;
    bool redirected =
        rt_copy(&t->call.saved[0], (uint64_t)rip, 8) && rt_copy(rip, (uint64_t)&landing, 8);
    log_commit(t);
    bool made = rt_program_syscall(&t->call, t->cpu.host[GPR_RSP]);
    if (redirected)
        rt_copy(rip, (uint64_t)&t->call.saved[0], 8);
    if (!made)
        rt_dispatch(t);
}

void rt_sigreturn_landed(struct rt_thread *t, uint64_t rflags)
{
    log_call(t, &(struct trace_syscall){.result = (int64_t)t->cpu.host[GPR_RAX]}, rt_now());
    t->count++;
    t->pc = t->call.saved[0];
    t->cpu.home[X86_SCRATCH] = t->cpu.host[X86_SCRATCH];
    t->cpu.home[X86_BUDGET] = t->cpu.host[X86_BUDGET];
    rt_set_rflags(t, (rflags & ~(uint64_t)FLAGS_STATUS) | x86_flags_unpack(t->cpu.host_flags));
    log_state(t);
    t->rflags_rest |= rflags & FLAG_TF;
    if (rflags & FLAG_TF)
        rt_refuse(t, REFUSE_TRAP_FLAG);
    rt_dispatch(t);
}

/* GS is ours, so the program's is only a number in the context. Returns whether a base moved. */
static bool make_arch_prctl(struct rt_thread *t)
{
    enum { SHADOW_STACK_FIRST = 0x5001, SHADOW_STACK_LAST = 0x5005 };
    struct effects_call *call = &t->call;
    int code = (int)call->args[0];
    if (code == ARCH_GET_GS) {
        call->result = rt_copy((void *)call->args[1], (uint64_t)&t->cpu.gs_base, 8) ? 0 : -EFAULT;
    } else if (code == ARCH_SET_GS) {
        call->result = call->args[1] < USER_SPACE_END ? 0 : -EPERM;
    } else if (code == ARCH_SET_CPUID ||
               (code >= SHADOW_STACK_FIRST && code <= SHADOW_STACK_LAST)) {
        call->result = -EINVAL;
    } else {
        make_call(t);
    }
    if (call->result || (code != ARCH_SET_FS && code != ARCH_SET_GS))
        return false;
    *(code == ARCH_SET_FS ? &t->cpu.fs_base : &t->cpu.gs_base) = call->args[1];
    return true;
}

void rt_prepare_clone(struct rt_thread *t)
{
    if (t->call.number != __NR_clone && t->call.number != __NR_clone3)
        return;
    const uint64_t *args = t->call.args;
    struct clone_args asked = {.flags = args[0], .child_tid = args[3]};
    if (t->call.number == __NR_clone3 && !rt_copy(&asked, args[0], CLONE_ARGS_SIZE_VER0))
        asked.flags = 0;
    if (asked.flags & CLONE_UNTRACED)
        rt_refuse(t, REFUSE_UNTRACED);
    t->clone_flags = asked.flags;
    t->clone_tid = asked.child_tid;
}

static _Noreturn void make_exit(struct rt_thread *t)
{
    if (__atomic_load_n(&t->pending, __ATOMIC_RELAXED))
        rt_dispatch(t);
    log_commit(t);
    t->in_syscall = true;
    rt_empty_predictor(t);
    for (;;)
        rt_kernel(__NR_exit, t->call.args[0], 0, 0, 0, 0);
}

/* Returns whether the registers changed in more than the usual three. */
static bool carry_out(struct rt_thread *t)
{
    switch (t->call.number) {
    case __NR_rseq: /* the kernel would look for our addresses in the program's sections */
        if (t->arena->allows_rseq)
            break;
        __attribute__((fallthrough));
    case __NR_copy_file_range: /* callers fall back on read and write, whose data replay has */
        t->call.result = -ENOSYS;
        return false;
    case __NR_prctl:
        if ((int)t->call.args[0] != PR_SET_TSC || t->call.args[1] != PR_TSC_SIGSEGV)
            break;
        t->call.result = -EINVAL; /* the log's times come from that counter */
        return false;
    case __NR_rt_sigreturn:
        make_sigreturn(t);
        return false;
    case __NR_arch_prctl:
        return make_arch_prctl(t);
    case __NR_exit:
        make_exit(t);
    case __NR_clone:
    case __NR_clone3:
        rt_prepare_clone(t);
        break;
    case __NR_fork:
    case __NR_vfork:
        t->clone_flags = t->call.number == __NR_vfork ? CLONE_VM | CLONE_VFORK : 0;
        break;
    default:
        forget_closed(t);
    }
    make_call(t);
    return false;
}

void rt_syscall(struct rt_thread *t, unsigned length)
{
    uint64_t *regs = t->cpu.host;
    t->call = (struct effects_call){.number = (uint32_t)regs[GPR_RAX],
                                    .args = {regs[GPR_RDI], regs[GPR_RSI], regs[GPR_RDX],
                                             t->cpu.home[GPR_R10], regs[GPR_R8], regs[GPR_R9]}};
    t->call_length = length;
    effects_before(&t->call);
    if (!t->steering.on)
        rt_gate_enter(t);
    uint64_t now = rt_now();
    t->call_time = now > t->encoder.time ? now : t->encoder.time;
    bool moved_base = !(t->steering.on && steering_call(t)) && carry_out(t);
    rt_syscall_ended(t, rt_rflags(t));
    regs[GPR_RAX] = t->call.result;
    regs[GPR_RCX] = t->pc += length;
    t->cpu.home[GPR_R11] = rt_rflags(t);
    if (moved_base)
        log_state(t);
}
