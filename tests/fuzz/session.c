/* The shell that the targets for expressions, shell lines and gdb's packets use. */
#include "cli/shell/shell.h"
#include "tests/fuzz/fuzz.h"

enum { USES = 2000 }; /* its history of values only grows */

struct shell *fuzz_shell(void)
{
    static struct shell sh;
    static unsigned uses;
    if (uses++ % USES == 0 || sh.branches) {
        shell_close(&sh);
        if (shell_open(&sh, fuzz_trace_path()))
            errx(2, "%s", sh.err.text);
    }
    sh.quits = false;
    sh.is_public = true; /* so that no input reads or writes a file */
    uint32_t thread = (uint32_t)sh.trace->thread_count;
    struct position middle = {thread, trace_thread_instructions(sh.trace, thread) / 2};
    bool is_there = sh.view.at.thread == thread && sh.view.at.count == middle.count && !sh.level;
    if (shell_execute(&sh, "delete") < 0 || shell_execute(&sh, "undisplay") < 0 ||
        (!is_there && shell_go(&sh, middle, 0) < 0))
        errx(2, "%s", sh.err.text);
    return &sh;
}
