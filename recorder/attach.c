/* Starting to record the threads of a seized process. */
#include "recorder/supervisor.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

/* A blocked call is made again, by its own instruction. Until then it counts as interrupted, so a
 * signal that has come meanwhile ends it as it would have. */
static void prepare_restart(struct task *task, const struct user_regs_struct *regs)
{
    struct rt_thread *rt = task->rt;
    rt->pc -= rt->call_length = SYSCALL_BYTES;
    rt->call = (struct effects_call){
        .number = rt->cpu.host[GPR_RAX] = regs->orig_rax,
        .args = {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9}};
    rt->call_time = rt_now();
    rt->resumes_call = (int64_t)regs->rax == -ERESTART_RESTARTBLOCK;
    task->first_call_result = (int64_t)regs->rax;

    /* Replay needs the instruction even if that signal keeps it from running. */
    code_admit_start(task);
}

static void prepare_thread(struct task *task, struct user_regs_struct *regs)
{
    struct rt_thread *rt = task->rt;
    task_load_registers(task, regs);
    rt->cpu.fs_base = regs->fs_base;
    rt->cpu.gs_base = regs->gs_base;
    if (call_will_restart(regs))
        prepare_restart(task, regs);
    inject_syscall(task->tid, SPACE_SYMBOL(task->space, syscall_insn), SYS_prctl,
                   (uint64_t[6]){PR_GET_TID_ADDRESS, space_address(task->space, &rt->clear_tid)});
}

static struct space *create_space(struct supervisor *s, tid_vec tids, struct error *err)
{
    const struct task *first = task_create_adopted(s, tids.at[0]);
    struct trace_space record = {
        .id = ++s->space_ids, .process = first->process->id, .time = rt_now(), .program = ""};
    trace_put_space(s->writer, &record);
    if (snapshot_refuse_rseq(first->tid, err) ||
        snapshot_running_space(s->snapshots, first->tid, &record, NULL, 0, err))
        return NULL;
    /* Until now our death has let it go on unchanged. From here on that must kill it. */
    for (size_t i = 0; i < tids.count; i++)
        ptrace(PTRACE_SETOPTIONS, tids.at[i], 0, TRACE_OPTIONS);
    struct space *space = space_create(s, record.id, first->tid, NULL, err);
    if (!space)
        return NULL;
    space->arena->allows_rseq = true;
    space->arena->shows_flags = record.caught_signals & RT_FLAG_SHOWING_SIGNALS;
    int64_t heap_end =
        inject_syscall(first->tid, SPACE_SYMBOL(space, syscall_insn), SYS_brk, (uint64_t[6]){0});
    space->heap_end = heap_end > 0 ? whole_pages(heap_end) : 0;
    return space;
}

void attach_threads(struct supervisor *s)
{
    tid_vec tids = living_threads(s->first_pid);
    struct user_regs_struct *regs = xcalloc(tids.count, sizeof *regs);
    for (size_t i = 0; i < tids.count; i++)
        ptrace(PTRACE_GETREGS, tids.at[i], 0, &regs[i]);
    struct error err;
    error_set(&err, "process %d has ended", s->first_pid);
    struct space *space = NULL;
    if (tids.count) {
        s->leaderless = tids.at[0] != s->first_pid;
        snapshots_use_streams_of(s->snapshots, tids.at[0]);
        space = create_space(s, tids, &err);
    }
    if (!space)
        supervisor_fail(s, "%s", err.text);

    /* No thread runs before all have their state saved and their place in the trace. */
    for (size_t i = 0; space && i < tids.count; i++) {
        struct task *task = i ? task_create_adopted(s, tids.at[i]) : s->all.at[0];
        task_give_slot(task, space);
        prepare_thread(task, &regs[i]);
    }
    supervisor_begin(s);
    for (size_t i = 0; i < tids.count; i++) {
        if (space) {
            chaos_begin(s, s->all.at[i]);
            task_call(s->all.at[i], &regs[i], SPACE_SYMBOL(space, start));
        } else {
            detach_with(s, tids.at[i], &regs[i]);
        }
    }
    free(regs);
    free(tids.at);
}
