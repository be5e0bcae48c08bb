/* The tracer: waits for the program's threads to stop, and hands each stop to its owner. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "recorder/proc.h"

void supervisor_fail(struct supervisor *s, const char *format, ...)
{
    pthread_mutex_lock(&s->lock);
    if (!s->failed) {
        va_list args;
        va_start(args, format);
        vsnprintf(s->failure.text, sizeof s->failure.text, format, args);
        va_end(args);
        s->failed = true;
    }
    for (size_t i = 0; !s->options.attached && i < s->live.count; i++)
        kill(s->live.at[i]->process->pid, SIGKILL);
    pthread_mutex_unlock(&s->lock);
}

void supervisor_begin(struct supervisor *s)
{
    struct error err;
    if (!supervisor_has_failed(s) && trace_writer_replace(s->writer, &err))
        supervisor_fail(s, "%s", err.text);
}

static volatile sig_atomic_t forward_to;

static void forward(int signal)
{
    int saved = errno; /* NOLINT(bugprone-signal-handler): POSIX allows it */
    if (forward_to)
        kill(forward_to, signal);
    errno = saved; /* NOLINT(bugprone-signal-handler) */
}

/* The terminal signals the whole process group, so the program gets its own copy of those.
 * `pid` is 0 if we did not start it. */
static void stand_aside(pid_t pid)
{
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGPIPE};
    static const int forwarded[] = {SIGHUP, SIGTERM, SIGUSR1, SIGUSR2};
    forward_to = pid;
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        if (pid ||
            (ignored[i] != SIGINT && ignored[i] != SIGQUIT)) /* it would drop a waiting one */
            signal(ignored[i], SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        signal(forwarded[i], forward);
    signal(SIGCHLD, SIG_DFL);
}

/* The user's shell waits for us, so a stop for job control must stop us too. */
static void on_group_stop(const struct supervisor *s, struct task *task, int signal)
{
    pid_t tid = task->tid;
    task->listening = signal != SIGTRAP;
    if (signal == SIGTRAP) {
        ptrace(PTRACE_CONT, tid, 0, 0);
        return;
    }
    ptrace(PTRACE_LISTEN, tid, 0, 0);
    if (tid == s->first_pid && signal != SIGSTOP && !s->options.attached)
        raise(SIGSTOP);
}

static void on_stop(struct supervisor *s, struct task *task, int status)
{
    unsigned long exit_status;
    switch (status >> 16) {
    case 0:
        signal_on_stop(task, WSTOPSIG(status));
        break;
    case PTRACE_EVENT_STOP:
        if (s->parking || (s->options.ring && WSTOPSIG(status) == SIGTRAP))
            park_on_stop(s, task);
        else
            on_group_stop(s, task, WSTOPSIG(status));
        break;
    case PTRACE_EVENT_EXIT:
        if (!ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &exit_status))
            task_on_exit(s, task, (int)exit_status);
        if (s->options.attached) /* or our exit would kill the process through a dead leader */
            ptrace(PTRACE_SETOPTIONS, task->tid, 0, 0);
        ptrace(PTRACE_CONT, task->tid, 0, 0);
        break;
    default:
        task_on_clone(s, task);
    }
}

/* A child whose parent was killed in the act of making it would stay stopped for ever. */
static void kill_strays(struct supervisor *s)
{
    for (size_t i = 0; i < s->strays.capacity; i++)
        if (s->strays.slots[i].value && WIFSTOPPED(s->strays.slots[i].value - 1))
            kill((pid_t)s->strays.slots[i].key, SIGKILL);
    map_free(&s->strays);
}

void supervisor_on_status(struct supervisor *s, pid_t tid, int status, int *wait_status)
{
    struct task *task = (struct task *)map_get(&s->tasks, tid);
    if (WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_EXEC) {
        task_on_exec(s, tid);
    } else if (task && WIFSTOPPED(status)) {
        on_stop(s, task, status);
    } else if (task) {
        task_on_death(s, task, status);
    } else if (WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_EXIT) {
        ptrace(PTRACE_CONT, tid, 0, 0); /* killed before it could start */
    } else {
        map_put(&s->strays, tid, (uint64_t)status + 1);
    }
    if (tid == s->first_pid && !WIFSTOPPED(status)) {
        *wait_status = status;
        forward_to = 0;
    }
    if (!s->tasks.count)
        kill_strays(s);
}

void supervisor_wait(struct supervisor *s, int *wait_status)
{
    for (;;) {
        int status;
        pid_t tid = waitpid(-1, &status, __WALL);
        if (tid > 0)
            supervisor_on_status(s, tid, status, wait_status);
        else if (errno != EINTR)
            return;
    }
}

static void supervise(struct supervisor *s, int *wait_status)
{
    if (s->options.attached) {
        attach_threads(s);
        watch_all(s, wait_status);
        *wait_status = s->all.count ? s->all.at[0]->process->wait_status : 0;
    } else {
        task_create_first(s, s->first_pid);
        task_on_exec(s, s->first_pid);
        (s->options.ring ? watch_all : supervisor_wait)(s, wait_status);
    }
}

uint64_t unix_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static const char *processor_name(uint32_t name[13])
{
    for (size_t i = 0; i < 3; i++)
        __cpuid(0x80000002 + i, name[4 * i], name[4 * i + 1], name[4 * i + 2], name[4 * i + 3]);
    name[12] = 0;
    return (char *)name + strspn((char *)name, " ");
}

void supervisor_release(struct supervisor *s)
{
    for (size_t i = 0; i < s->all.count; i++)
        free(s->all.at[i]);
    free(s->all.at);
    free(s->live.at);
    map_free(&s->tasks);
}

void supervisor_init(struct supervisor *s, struct trace_writer *writer, pid_t pid)
{
    *s = (struct supervisor){.writer = writer,
                             .first_pid = pid,
                             .snapshot_lock = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .work = PTHREAD_COND_INITIALIZER,
                             .tick = PTHREAD_COND_INITIALIZER};
    xstate_layout_read(&s->xstate);
}

/* Each space takes a descriptor, and the usual soft limit is only 1,024. */
static void lift_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* SIGKILL cannot be held until the logs are whole, so the last writes may be missing. */
static bool was_cut_off(const struct supervisor *s, int wait_status)
{
    return WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL && !s->killed_itself;
}

int recorder_run(pid_t pid, char *const *argv, const struct recorder_options *options,
                 struct trace_writer *writer, int *wait_status, struct error *err)
{
    if (!__builtin_cpu_supports("avx"))
        return error_set(err, "recording needs a processor with AVX");
    struct supervisor s;
    supervisor_init(&s, writer, pid);
    s.options = *options;
    stand_aside(options->attached ? 0 : pid);
    if (options->ring)
        watch_signals(false);
    timeouts_start(&s);
    lift_descriptor_limit();

    uint32_t name[13];
    char *directory = options->attached ? process_directory(pid) : get_current_dir_name();
    struct trace_run run = {.argv = (const char *const *)argv,
                            .directory = directory ? directory : "",
                            .processor = processor_name(name),
                            .start_time = rt_now(),
                            .start_unix_ns = unix_ns(),
                            .problem = "",
                            .attached = options->attached,
                            .chaos = options->chaos,
                            .chaos_seed = options->seed};
    while (argv[run.argc])
        run.argc++;
    s.run = run;
    trace_put_run(writer, &run);
    if (trace_writer_commit(writer, err))
        supervisor_fail(&s, "%s", err->text);
    s.snapshots = snapshots_new(writer);
    if ((errno = drains_start(&s)))
        supervisor_fail(&s, "cannot start a thread: %m");
    supervise(&s, wait_status);
    drains_stop(&s);
    snapshots_free(s.snapshots);

    run.end_time = rt_now();
    run.end_unix_ns = unix_ns();
    run.wait_status = *wait_status;
    run.problem =
        !s.failed && was_cut_off(&s, *wait_status)
            ? "the program was killed from outside, perhaps before its last writes were logged"
            : s.failure.text;
    run.complete = !*run.problem;
    trace_put_run(writer, &run);
    free(directory);
    supervisor_release(&s);
    *err = s.failure;
    return s.failed ? -1 : 0;
}
