/* Starting the program under ptrace. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_program(char *const *argv, int go, int report)
{
    char byte;
    if (read(go, &byte, 1) == 1) {
        execvp(argv[0], argv);
        if (write(report, &errno, sizeof errno) < 0)
            _exit(126);
    }
    _exit(127);
}

/* False if it ends first. */
static bool await_exec(pid_t pid)
{
    int status;
    while (TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) == pid && WIFSTOPPED(status)) {
        if (status >> 16 == PTRACE_EVENT_EXEC)
            return true;
        ptrace(PTRACE_CONT, pid, 0, status >> 16 ? 0 : WSTOPSIG(status));
    }
    return false;
}

pid_t recorder_launch(char *const *argv, int *exec_errno, struct error *err)
{
    int go[2], report[2];
    pid_t pid;
    *exec_errno = 0;
    if (pipe2(go, O_CLOEXEC) || pipe2(report, O_CLOEXEC) || (pid = fork()) < 0)
        return error_errno(err, "cannot start %s", argv[0]);
    if (!pid) {
        close(go[1]);
        become_program(argv, go[0], report[1]);
    }
    close(report[1]);
    bool seized = !ptrace(PTRACE_SEIZE, pid, 0, TRACE_OPTIONS) && write(go[1], "", 1) == 1;
    if (!seized)
        error_errno(err, "ptrace is denied (set kernel.yama.ptrace_scope to 1 or less, give a "
                         "container SYS_PTRACE, and do not run under another tracer)");
    close(go[0]);
    close(go[1]);
    bool loaded = await_exec(pid);
    if (!loaded && read(report[0], exec_errno, sizeof *exec_errno) > 0)
        error_set(err, "cannot run %s: %s", argv[0], strerror(*exec_errno));
    else if (!loaded && seized)
        error_set(err, "%s was killed before it could start", argv[0]);
    close(report[0]);
    return loaded ? pid : -1;
}
