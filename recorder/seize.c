/* Stopping all threads of a running process. Nothing here changes what it will do: if we exit, the
 * kernel lets it go on. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/proc.h"

enum { POLL_MICROSECONDS = 1000 };

struct status {
    bool alive; /* not gone, and not a zombie */
    bool has_shadow_stack;
    pid_t process, tracer;
    uint64_t threads, seccomp_mode, seccomp_filters;
};

static struct status read_status(pid_t tid)
{
    char *text = process_status(tid);
    if (!text)
        return (struct status){0};
    struct status status = {
        .alive = !strstr(text, "\nState:\tZ") && !strstr(text, "\nState:\tX"),
        .has_shadow_stack = strstr(text, "\nx86_Thread_features:\tshstk"),
        .process = (pid_t)proc_field(text, "Tgid", 10),
        .tracer = (pid_t)proc_field(text, "TracerPid", 10),
        .threads = proc_field(text, "Threads", 10),
        .seccomp_mode = proc_field(text, "Seccomp", 10),
        .seccomp_filters = proc_field(text, "Seccomp_filters", 10),
    };
    free(text);
    return status;
}

tid_vec living_threads(pid_t pid)
{
    tid_vec tids = {0};
    number_vec all = process_listing(pid, "task");
    for (size_t i = 0; i < all.count; i++)
        if (read_status(all.at[i]).alive)
            *VEC_PUSH(&tids) = all.at[i];
    free(all.at);
    return tids;
}

/* Takes the stops that have come. A signal goes on to the program, which is then asked again. */
static int collect_stops(pid_t pid, struct map *stopped, struct error *err)
{
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
        struct user_regs_struct regs;
        bool is_ours = WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_STOP;
        map_put(stopped, tid, is_ours);
        if (is_ours && WSTOPSIG(status) != SIGTRAP)
            return error_set(err, "process %d is stopped; continue it first (kill -CONT)", pid);
        if (!is_ours && WIFSTOPPED(status))
            ptrace(PTRACE_CONT, tid, 0, WSTOPSIG(status));
        else if (is_ours && !ptrace(PTRACE_GETREGS, tid, 0, &regs) && call_will_restart(&regs))
            ptrace(PTRACE_SETREGS, tid, 0, &regs);
    }
    return 0;
}

static int ask_to_stop(pid_t pid, pid_t tid, struct error *err)
{
    if (!ptrace(PTRACE_INTERRUPT, tid, 0, 0))
        return 0;
    if (!ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD)) {
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        return 0;
    }
    struct status status = read_status(tid);
    if (!status.alive || status.tracer == getpid()) /* it has just ended, or made an exec */
        return 0;
    if (status.tracer)
        return error_set(err, "process %d is already traced by process %d", pid, status.tracer);
    return error_set(err,
                     "ptrace of process %d is denied (be its user and set "
                     "kernel.yama.ptrace_scope to 0, or have CAP_SYS_PTRACE)",
                     pid);
}

/* A thread that is not yet stopped can make more, so this is repeated until it returns 1. */
static int stop_threads(pid_t pid, struct map *stopped, struct error *err)
{
    if (collect_stops(pid, stopped, err))
        return -1;
    tid_vec tids = living_threads(pid);
    int result = tids.count ? 1 : error_set(err, "process %d has ended", pid);
    for (size_t i = 0; i < tids.count && result >= 0; i++) {
        struct user_regs_struct regs;
        if (!map_get(stopped, tids.at[i]) || ptrace(PTRACE_GETREGS, tids.at[i], 0, &regs))
            result = ask_to_stop(pid, tids.at[i], err);
    }
    struct status leader = read_status(pid);
    if (result == 1 && leader.threads != tids.count + !leader.alive)
        result = 0;
    free(tids.at);
    return result;
}

static int check_thread(pid_t pid, pid_t tid, const struct status *ours, struct error *err)
{
    struct status status = read_status(tid);
    struct user_regs_struct regs;
    if (!ptrace(PTRACE_GETREGS, tid, 0, &regs) && regs.cs != CODE_SEGMENT_64)
        return error_set(err, "cannot record a 32-bit program; build it for x86-64");
    if (status.has_shadow_stack)
        return error_set(err, "process %d has a shadow stack; record it from its start", pid);
    if (status.seccomp_mode &&
        (!ours->seccomp_mode || status.seccomp_filters > ours->seccomp_filters))
        return error_set(err,
                         "process %d has a seccomp filter, which could kill it for the "
                         "recorder's system calls",
                         pid);
    return 0;
}

/* The words lie after the array. */
static char **read_command(pid_t tid)
{
    size_t size = 0, count = 0;
    char *text = read_proc_file(process_path(tid, "cmdline").text, &size);
    char **words = xcalloc(size + 2, sizeof *words + 1), *copy = (char *)(words + size + 2);
    if (text)
        memcpy(copy, text, size);
    for (size_t at = 0; at < size || !count; at += strlen(copy + at) + 1)
        words[count++] = copy + at;
    free(text);
    return words;
}

char **recorder_seize(pid_t pid, struct error *err)
{
    struct status status = read_status(pid), ours = read_status(getpid());
    int result = 0;
    if (!status.process)
        result = error_set(err, "no such process: %d", pid);
    else if (status.process != pid)
        result = error_set(err, "%d is a thread; its process is %d", pid, status.process);
    watch_signals(true);
    struct map stopped = {0};
    while (!result && !(result = stop_threads(pid, &stopped, err)))
        if (watch_wait(POLL_MICROSECONDS))
            result = error_set(err, "interrupted before process %d had stopped", pid);
    map_free(&stopped);

    tid_vec tids = result == 1 ? living_threads(pid) : (tid_vec){0};
    if (result == 1 && (!tids.count || tids.count > RT_MAX_THREADS))
        result = error_set(err, "process %d has %zu threads; the recorder takes 1 to %d", pid,
                           tids.count, RT_MAX_THREADS);
    for (size_t i = 0; i < tids.count && result >= 0; i++)
        result = check_thread(pid, tids.at[i], &ours, err);
    char **words = tids.count && result >= 0 ? read_command(tids.at[0]) : NULL;
    free(tids.at);
    return words;
}
