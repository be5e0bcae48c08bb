/* The lives of the program's threads: exec, clone and exit. Each begins in the runtime's start
 * function, with the program's registers in a fresh slot. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/proc.h"

unsigned long long *user_gpr(struct user_regs_struct *regs, unsigned n)
{
    unsigned long long *const gprs[] = {&regs->rax, &regs->rcx, &regs->rdx, &regs->rbx,
                                        &regs->rsp, &regs->rbp, &regs->rsi, &regs->rdi,
                                        &regs->r8,  &regs->r9,  &regs->r10, &regs->r11,
                                        &regs->r12, &regs->r13, &regs->r14, &regs->r15};
    return gprs[n];
}

void task_load_registers(struct task *task, struct user_regs_struct *regs)
{
    struct rt_thread *rt = task->rt;
    for (unsigned n = 0; n < GPR_COUNT; n++)
        *x86_context_gpr(&rt->cpu, n) = *user_gpr(regs, n);
    rt_set_rflags(rt, regs->eflags);
    rt->pc = regs->rip;
}

void task_store_registers(struct task *task, struct user_regs_struct *regs)
{
    for (unsigned n = 0; n < GPR_COUNT; n++)
        *user_gpr(regs, n) = *x86_context_gpr(&task->rt->cpu, n);
    regs->eflags = rt_rflags(task->rt);
    regs->rip = task->rt->pc;
    regs->orig_rax = -1;
}

void task_call(struct task *task, struct user_regs_struct *regs, uint64_t function)
{
    const struct rt_slot *slot = &task->space->arena->slots[task->slot];
    regs->rip = function;
    regs->rdi = space_address(task->space, &slot->thread);
    regs->rsp = space_address(task->space, slot->stack + sizeof slot->stack) - 8;
    regs->eflags = 0x202;
    regs->orig_rax = -1;
    ptrace(PTRACE_SETREGS, task->tid, 0, regs);
    ptrace(PTRACE_CONT, task->tid, 0, 0);
}

static struct task *create(struct supervisor *s, pid_t tid, const struct task *parent,
                           bool new_process)
{
    struct task *task = xcalloc(1, sizeof *task);
    *task = (struct task){.tid = tid, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (new_process) {
        task->process = &task->own_process;
        *task->process = (struct trace_process){
            .id = ++s->process_ids, .parent = parent ? parent->process->id : 0, .pid = tid};
        trace_put_process(s->writer, task->process);
    } else {
        task->process = parent->process;
    }
    task->record = (struct trace_thread){.id = ++s->thread_ids,
                                         .process = task->process->id,
                                         .tid = tid,
                                         .parent = parent ? parent->record.id : 0,
                                         .parent_count = parent ? parent->rt->count : 0,
                                         .start_time = rt_now()};
    trace_put_thread(s->writer, &task->record);
    map_put(&s->tasks, tid, (uint64_t)task);
    *VEC_PUSH(&s->all) = task;
    return task;
}

void task_create_first(struct supervisor *s, pid_t pid)
{
    create(s, pid, NULL, true);
}

struct task *task_create_adopted(struct supervisor *s, pid_t tid)
{
    struct task *first = s->all.count ? s->all.at[0] : NULL, *task = create(s, tid, first, !first);
    task->record.parent = 0;
    task->process->pid = s->first_pid;
    trace_put_process(s->writer, task->process);
    trace_put_thread(s->writer, &task->record);
    return task;
}

static struct rt_files *files_of(const struct task *task)
{
    return &task->space->arena->files[task->file_table];
}

static void copy_files(struct rt_files *to, const struct rt_files *from)
{
    size_t used = from->used < COUNT_OF(from->entries) ? from->used : COUNT_OF(from->entries);
    memset(to->entries, 0,
           (to->used < COUNT_OF(to->entries) ? to->used : COUNT_OF(to->entries)) *
               sizeof *to->entries);
    memcpy(to->entries, from->entries, used * sizeof *to->entries);
    to->used = used;
    to->gate = (struct rt_gate){0};
}

/* Gives the task a slot, and the file table of `sharing` or else one of its own. */
static bool attach(struct task *task, struct space *space, const struct task *sharing)
{
    struct supervisor *s = space->supervisor;
    unsigned slot = 0, table = sharing ? sharing->file_table : 0;
    while (slot < RT_MAX_THREADS && space->slots[slot])
        slot++;
    while (!sharing && table < RT_MAX_FILE_TABLES && space->file_table_users[table])
        table++;
    if (slot == RT_MAX_THREADS || table == RT_MAX_FILE_TABLES) {
        supervisor_fail(s, "cannot record more than %d %s",
                        slot == RT_MAX_THREADS ? RT_MAX_THREADS : RT_MAX_FILE_TABLES,
                        slot == RT_MAX_THREADS ? "threads at once in a process"
                                               : "processes that share their memory");
        return false;
    }
    struct rt_thread *rt = &space->arena->slots[slot].thread;
    *rt = (struct rt_thread){.count = task->segment.end,
                             .buffers[0] = {.starts_segment = true, .count = task->segment.end},
                             .id = task->record.id,
                             .steering = {.on = s->revival, .time_shift = s->time_shift},
                             .arena = (void *)space->base,
                             .slot = (void *)space_address(space, rt),
                             .files = (void *)space_address(space, &space->arena->files[table]),
                             .predictor = rt->predictor};
    space->users++;
    space->file_table_users[table]++;
    pthread_mutex_lock(&space->lock);
    pthread_mutex_lock(&task->lock);
    task->space = space;
    task->slot = slot;
    task->file_table = table;
    task->rt = rt;
    space->slots[slot] = task;
    chaos_begin(s, task);
    pthread_mutex_unlock(&task->lock);
    pthread_mutex_unlock(&space->lock);
    pthread_mutex_lock(&s->lock);
    *VEC_PUSH(&s->live) = task;
    bool failed = s->failed;
    pthread_mutex_unlock(&s->lock);
    return !failed || s->options.attached;
}

static void detach(struct task *task, const struct trace_event *last, uint64_t count)
{
    struct space *space = task->space;
    struct supervisor *s = space->supervisor;
    pthread_mutex_lock(&space->lock);
    space->slots[task->slot] = NULL;
    pthread_mutex_unlock(&space->lock);
    drain_finally(task, last, count);
    pthread_mutex_lock(&s->lock);
    for (size_t i = 0; i < s->live.count; i++)
        if (s->live.at[i] == task)
            s->live.at[i] = s->live.at[--s->live.count];
    pthread_mutex_unlock(&s->lock);
    space->file_table_users[task->file_table]--;
    task->space = NULL;
    space_release(space);
}

/* Keeps the ids of the descriptors that survived the exec, and lists all in the checkpoint. */
static void inherit_descriptors(struct supervisor *s, struct task *task,
                                const struct rt_files *former, struct trace_writer *checkpoint)
{
    number_vec open = process_listing(task->tid, "fd");
    struct rt_files *files = files_of(task);
    for (size_t i = 0; i < open.count; i++) {
        unsigned fd = open.at[i];
        if (fd >= COUNT_OF(files->entries))
            continue;
        uint32_t entry = former->entries[fd];
        pthread_mutex_lock(&s->snapshot_lock);
        bool same = entry && snapshot_file_is(s->snapshots, task->tid, (int)fd, entry / 2);
        pthread_mutex_unlock(&s->snapshot_lock);
        files->entries[fd] = same ? entry : clerk_identify_file(s, task->tid, (int)fd);
        files->used = fd >= files->used ? fd + 1 : files->used;
        trace_put_descriptor(checkpoint, &(struct trace_descriptor){task->space->id, (int)fd,
                                                                    files->entries[fd] / 2});
    }
    free(open.at);
}

void task_list_descriptors(struct task *task, struct trace_writer *checkpoint)
{
    struct space *space = task->space;
    for (size_t i = 0; i < RT_MAX_FILE_TABLES; i++) {
        struct rt_files *files = &space->arena->files[i];
        if (space->file_table_users[i])
            memset(files->entries, 0, sizeof files->entries);
    }
    inherit_descriptors(space->supervisor, task, files_of(task), checkpoint);
}

void task_give_slot(struct task *task, struct space *space)
{
    const struct task *first = space->slots[0];
    attach(task, space, first);
    if (!first)
        task_list_descriptors(task, space->supervisor->writer);
}

struct task *task_create_revived(struct space *space, pid_t tid,
                                 const struct revived_thread *thread)
{
    struct supervisor *s = space->supervisor;
    struct task *first = s->all.count ? s->all.at[0] : NULL;
    s->thread_ids = thread->record.id - 1;
    s->process_ids = thread->record.process - 1;
    struct task *task = create(s, tid, first, !first);
    task->record = thread->record;
    task->segments = thread->segment;
    task->segment.end = thread->count;
    task->segment.end_time = thread->time - s->time_shift;
    attach(task, space, first);
    return task;
}

bool task_is_dying(pid_t tid)
{
    siginfo_t info = {0};
    if (errno = 0, ptrace(PTRACE_PEEKUSER, tid, 0, 0), errno)
        return true;
    ptrace(PTRACE_GETSIGINFO, tid, 0, &info);
    return info.si_code >> 8 == PTRACE_EVENT_EXIT;
}

/* For a task that cannot start, and whose own registers are `regs`. A process that was killed
 * meanwhile is no failure of ours. */
static void abandon(struct supervisor *s, pid_t pid, const struct user_regs_struct *regs,
                    const struct error *err)
{
    if (err && !task_is_dying(pid))
        supervisor_fail(s, "%s", err->text);
    if (s->options.attached)
        detach_with(s, pid, regs);
    else
        kill(pid, SIGKILL);
}

/* The kernel withholds the privileges from a traced program, which would then behave otherwise. */
static bool refuses_privileged(pid_t pid, struct error *err)
{
    struct proc_path link = process_path(pid, "exe");
    char program[PATH_MAX];
    struct stat file;
    if (stat(link.text, &file))
        return false;
    read_link(link.text, program);
    bool user = file.st_mode & S_ISUID && file.st_uid != geteuid();
    if (!user && !(file.st_mode & S_ISGID && file.st_gid != getegid()))
        return false;
    return error_set(
        err,
        "cannot record the %s program %s; record it as its %s, or record a copy without that bit",
        user ? "setuid" : "setgid", program, user ? "owner" : "group");
}

static struct space *create_exec_space(struct supervisor *s, const struct task *task,
                                       const struct user_regs_struct *regs, struct error *err)
{
    if (regs->cs != CODE_SEGMENT_64) {
        error_set(err, "cannot record a 32-bit program; build it for x86-64");
        return NULL;
    }
    if (refuses_privileged(task->tid, err))
        return NULL;
    struct trace_space record = {
        .id = ++s->space_ids, .process = task->process->id, .time = rt_now(), .program = ""};
    trace_put_space(s->writer, &record);
    pthread_mutex_lock(&s->snapshot_lock);
    int failed = snapshot_space(s->snapshots, task->tid, &record, err);
    pthread_mutex_unlock(&s->snapshot_lock);
    return failed ? NULL : space_create(s, record.id, task->tid, NULL, err);
}

/* The thread that called exec takes over the id of the process, whose other threads are gone. */
static struct task *find_survivor(struct supervisor *s, pid_t pid)
{
    unsigned long former = pid;
    ptrace(PTRACE_GETEVENTMSG, pid, 0, &former);
    struct task *task = (struct task *)map_get(&s->tasks, former),
                *leader = (struct task *)map_get(&s->tasks, pid);
    if (leader && leader != task)
        task_on_exit(s, leader, SIGKILL);
    map_put(&s->tasks, former, 0);
    map_put(&s->tasks, pid, (uint64_t)task);
    return task;
}

void task_on_exec(struct supervisor *s, pid_t pid)
{
    struct task *task = find_survivor(s, pid);
    struct rt_files *former = xcalloc(1, sizeof *former);
    if (task->space) {
        uint64_t now = rt_now();
        struct trace_syscall call = {.number = task->rt->call.number,
                                     .duration = now - task->rt->call_time};
        memcpy(call.args, task->rt->call.args, sizeof call.args);
        struct trace_event last = {.kind = EVENT_SYSCALL,
                                   .count = task->rt->count,
                                   .time = now,
                                   .size = sizeof call,
                                   .bytes = (uint8_t *)&call};
        copy_files(former, files_of(task));
        detach(task, &last, last.count + 1);
    }
    task->tid = pid;
    task->vforked = false;
    struct user_regs_struct regs = {0};
    struct error err;
    ptrace(PTRACE_GETREGS, pid, 0, &regs);
    struct space *space = create_exec_space(s, task, &regs, &err);
    if (space && attach(task, space, NULL)) {
        inherit_descriptors(s, task, former, s->writer);
        if (space->id == 1)
            supervisor_begin(s);
        regs.rax = 0;
        task_load_registers(task, &regs);
        task_call(task, &regs, SPACE_SYMBOL(space, start));
    } else {
        regs.rax = 0;
        abandon(s, pid, &regs, space ? NULL : &err);
    }
    free(former);
}

/* False if it died before it could start. */
static bool await_first_stop(struct supervisor *s, pid_t tid)
{
    uint64_t seen = map_get(&s->strays, tid);
    int status = (int)(seen - 1);
    map_put(&s->strays, tid, 0);
    if (!seen && TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)) < 0)
        return false;
    if (WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_EXIT)
        ptrace(PTRACE_CONT, tid, 0, 0);
    return WIFSTOPPED(status) && status >> 16 != PTRACE_EVENT_EXIT;
}

static struct space *create_fork_space(struct supervisor *s, const struct task *child,
                                       const struct task *parent, struct error *err)
{
    char program[PATH_MAX];
    struct trace_space record = {.id = ++s->space_ids,
                                 .process = child->process->id,
                                 .parent = parent->space->id,
                                 .parent_thread = parent->record.id,
                                 .parent_count = parent->rt->count,
                                 .time = rt_now(),
                                 .program = program};
    read_link(process_path(child->tid, "exe").text, program);
    trace_put_space(s->writer, &record);
    return space_create(s, record.id, child->tid, parent->space, err);
}

static void abandon_child(struct supervisor *s, struct task *child, struct task *parent,
                          struct user_regs_struct *regs, const struct error *err)
{
    uint64_t stack = regs->rsp;
    task_store_registers(parent, regs);
    regs->rsp = stack;
    regs->rax = 0;
    regs->rcx = regs->rip += parent->rt->call_length;
    regs->r11 = regs->eflags;
    regs->gs_base = parent->rt->cpu.gs_base;
    abandon(s, child->tid, regs, err);
}

/* The child returns from its parent's system call, with the stack and TLS that the kernel set. */
static void start_child(struct task *child, const struct task *parent,
                        struct user_regs_struct *regs)
{
    struct rt_thread *rt = child->rt;
    const struct rt_thread *from = parent->rt;
    rt->cpu = from->cpu;
    rt->cpu.version = 0;
    rt->cpu.fs_base = regs->fs_base;
    rt->cpu.host[GPR_RSP] = regs->rsp;
    rt->cpu.host[GPR_RAX] = 0;
    rt->cpu.host[GPR_RCX] = rt->pc = from->pc + from->call_length;
    rt->cpu.home[GPR_R11] = rt_rflags(from);
    rt->rflags_rest = from->rflags_rest;
    rt->clear_tid = from->clone_flags & CLONE_CHILD_CLEARTID ? from->clone_tid : 0;
    rt->set_tid = from->clone_flags & CLONE_CHILD_SETTID ? from->clone_tid : 0;
    task_call(child, regs, SPACE_SYMBOL(child->space, start));
}

void task_on_clone(struct supervisor *s, struct task *parent)
{
    unsigned long tid;
    struct user_regs_struct regs;
    if (!ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &tid) && await_first_stop(s, (pid_t)tid) &&
        !ptrace(PTRACE_GETREGS, tid, 0, &regs)) {
        uint64_t flags = parent->rt->clone_flags;
        struct task *child = create(s, (pid_t)tid, parent, !(flags & CLONE_THREAD));
        struct error err;
        struct space *space =
            flags & CLONE_VM ? parent->space : create_fork_space(s, child, parent, &err);
        bool shares_files = flags & CLONE_VM && flags & CLONE_FILES;
        if (space && attach(child, space, shares_files ? parent : NULL)) {
            if (!shares_files)
                copy_files(files_of(child), files_of(parent));
            child->vforked = flags & CLONE_VFORK && flags & CLONE_VM;
            chaos_begin(s, parent);
            start_child(child, parent, &regs);
        } else {
            abandon_child(s, child, parent, &regs, space ? NULL : &err);
        }
    }
    ptrace(PTRACE_CONT, parent->tid, 0, 0);
}

static void describe_end(struct task *task, int status)
{
    const struct rt_thread *rt = task->rt;
    const siginfo_t *info = &task->last_signal;
    struct trace_thread *record = &task->record;
    record->end = TRACE_END_KILLED;
    record->clear_tid = rt->clear_tid;
    if (WIFSIGNALED(status) && WTERMSIG(status) == info->si_signo) {
        record->end = TRACE_END_SIGNAL;
        record->signal = info->si_signo;
        record->signal_code = info->si_code;
        record->signal_sender = info->si_code <= 0 ? info->si_pid : 0;
        record->fault_address = task->faulted ? (uint64_t)info->si_addr : 0;
    } else if (rt->in_syscall &&
               (rt->call.number == SYS_exit || rt->call.number == SYS_exit_group)) {
        record->end = TRACE_END_EXIT;
    }
}

static bool is_sending_sigkill(const struct rt_thread *rt)
{
    uint64_t number = rt->call.number;
    return rt->in_syscall && (number == SYS_kill || number == SYS_tkill || number == SYS_tgkill) &&
           (int)rt->call.args[number == SYS_tgkill ? 2 : 1] == SIGKILL;
}

void task_on_exit(struct supervisor *s, struct task *task, int status)
{
    if (!task->space)
        return;
    s->killed_itself |= task->process->id == 1 && is_sending_sigkill(task->rt);
    if (task->holding) /* another thread can still take it */
        kill(task->process->pid, task->held.si_signo);
    describe_end(task, status);
    task->record.end_time = rt_now();
    detach(task, NULL, signal_count_reached(task));
    trace_put_thread(s->writer, &task->record);
}

void task_on_detach(struct supervisor *s, struct task *task)
{
    task->record.end = TRACE_END_DETACHED;
    task->record.end_time = rt_now();
    detach(task, NULL, task->rt->count);
    trace_put_thread(s->writer, &task->record);
}

/* The kernel tells only its parent of the end of a leader that we never traced. */
static bool ends_process(const struct supervisor *s, const struct task *task)
{
    bool ends = s->leaderless && task->process->id == 1;
    for (size_t i = 0; ends && i < s->live.count; i++)
        ends = s->live.at[i]->process != task->process;
    return ends || task->tid == task->process->pid;
}

void task_on_death(struct supervisor *s, struct task *task, int status)
{
    task_on_exit(s, task, status);
    map_put(&s->tasks, task->tid, 0);
    if (ends_process(s, task)) {
        task->process->ended = true;
        task->process->wait_status = status;
        trace_put_process(s->writer, task->process);
    }
}
