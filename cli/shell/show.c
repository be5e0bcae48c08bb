/* The shell's place, and how frames and stops are shown. */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/shell/shell.h"
#include "replayer/debug/format.h"
#include "replayer/debug/names.h"
#include "replayer/debug/prefetch.h"

static bool is_within_line;

bool shell_is_at_line_start(void)
{
    return !is_within_line;
}

void shell_print(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length <= 0) {
        free(length ? NULL : text);
        return;
    }
    cli_progress_erase();
    is_within_line = !*format || format[strlen(format) - 1] != '\n';
    text[length - !is_within_line] = '\0';
    cli_put_text(stdout, text);
    if (!is_within_line)
        putchar('\n');
    free(text);
}

static void print_styled(enum cli_style style, const char *text)
{
    fputs(cli_style(stdout, style), stdout);
    shell_print("%s", text);
    fputs(cli_style(stdout, CLI_PLAIN), stdout);
}

static int begin_in(struct shell *sh, struct view *view, size_t level, struct eval *e)
{
    *e = (struct eval){.view = view, .history = &sh->history, .err = &sh->err};
    int found = view_frame(view, level, &e->frame, &sh->err);
    return found > 0 ? 0 : found < 0 ? -1 : error_set(&sh->err, "No frame at level %zu", level);
}

int shell_begin(struct shell *sh, struct eval *e)
{
    return begin_in(sh, &sh->view, sh->level, e);
}

static bool is_past_break(const struct view *view)
{
    uint64_t time;
    return trace_breaks_off(&view->in->trace->run) &&
           position_time(view->in, view->moment.anchor, &time, &(struct error){""}) == 0 &&
           time > trace_whole_until(view->in->trace);
}

void shell_warn_of_holes(const struct shell *sh)
{
    if (trace_breaks_off(&sh->trace->run))
        cli_message("the trace breaks off, some threads sooner than others, so the end of this "
                    "list may have holes");
}

int shell_move(struct shell *sh, struct position anchor, struct position at)
{
    struct view view;
    if (prefetch_position(sh->in, anchor, at, &sh->err) < 0)
        return -1;
    if (view_open(&view, sh->in, anchor, at, &sh->err) < 0) {
        view_close(&view);
        return -1;
    }
    bool was_past = sh->is_past_break;
    if ((sh->is_past_break = is_past_break(&view)) && !was_past)
        cli_message("another thread's log breaks off before here, so memory that it changed "
                    "may show old values, and later output is left out");
    view_close(&sh->view);
    sh->view = view;
    sh->level = 0;
    sh->listed.file = NULL;
    return 0;
}

/* One argument that cannot be shown should not hide the frame. */
const char *shell_arguments(struct eval *e)
{
    size_t count;
    const struct local *locals = names_locals(e, &count);
    const char *all = "";
    for (size_t i = 0; i < count; i++) {
        if (!locals[i].is_parameter)
            continue;
        struct value *value = names_local_value(e, &locals[i]);
        const char *text = value ? format_value(e, value, FORMAT_ARGUMENT, 0) : NULL;
        if (!text && e->view->in->was_too_far)
            text = "...";
        e->view->in->was_too_far = false;
        if (!text && inspector_poll(e->view->in, 0, 0, e->err) < 0)
            return NULL;
        all = pool_printf(&e->pool, "%s%s%s=%s", all, *all ? ", " : "", locals[i].name,
                          text ? text : pool_printf(&e->pool, "<error: %s>", e->err->text));
    }
    return all;
}

static bool is_within_statement(struct shell *sh, const struct frame *frame)
{
    if (frame->inlined_here)
        return false;
    return frame->in_call || !lines_statement(sh->in, frame->module, frame->address).starts;
}

static int show_heading(struct shell *sh, struct eval *e, bool with_level)
{
    const struct frame *frame = &e->frame;
    sh->in->is_hurried = !with_level;
    sh->in->hurried_cost = 0;
    const char *arguments = frame->is_signal ? "" : shell_arguments(e);
    sh->in->is_hurried = false;
    if (!arguments)
        return -1;
    if (with_level)
        shell_print("#%-2zu ", frame->level);
    if (frame->is_signal) {
        shell_print("<signal handler called>\n");
        return 0;
    }
    if (is_within_statement(sh, frame))
        shell_print("0x%016" PRIx64 " in ", frame->regs[COLUMN_PC]);
    print_styled(CLI_YELLOW, frame->place.function ? frame->place.function : "??");
    shell_print(" (%s)", arguments);
    if (frame->place.file) {
        shell_print(" at ");
        print_styled(CLI_GREEN, frame->place.file);
        if (frame->place.line)
            shell_print(":%" PRIu32, frame->place.line);
    } else if (frame->module && !frame->module->is_program) {
        shell_print(" from ");
        print_styled(CLI_GREEN, frame->module->path);
    }
    shell_print("\n");
    return 0;
}

int shell_show_frame(struct shell *sh, struct view *view, size_t level, unsigned parts)
{
    struct eval e;
    if (begin_in(sh, view, level, &e) < 0)
        return -1;
    const struct place *place = &e.frame.place;
    bool has_text = (parts & SHOW_SOURCE) && shell_has_source(sh, place);
    int status = 0;
    if ((parts & SHOW_HEADING) || !has_text) {
        status = show_heading(sh, &e, parts & SHOW_LEVEL);
    } else if (is_within_statement(sh, &e.frame)) {
        shell_print("0x%016" PRIx64, e.frame.regs[COLUMN_PC]);
        putchar('\t');
    }
    if (status == 0 && has_text)
        status = shell_show_lines(sh, place, place->line, place->line);
    pool_free(&e.pool);
    return status < 0 ? -1 : 0;
}

static void show_exit(const struct shell *sh, const struct trace_process *process)
{
    if (!process->ended || !WIFEXITED(process->wait_status) ||
        shell_end_of_process(sh->trace, process->id).thread != sh->view.at.thread)
        return;
    shell_print("[Inferior %u (process %d) exited ", process->id, process->pid);
    if (WEXITSTATUS(process->wait_status))
        shell_print("with code %02o]\n", WEXITSTATUS(process->wait_status));
    else
        shell_print("normally]\n");
}

void shell_show_end(struct shell *sh)
{
    struct position at = sh->view.at;
    const struct trace_thread *thread = &sh->trace->threads[at.thread - 1];
    if (at.count < trace_thread_instructions(sh->trace, at.thread))
        return;
    const char *name = sigabbrev_np(thread->signal);
    if (shell_show_branch_end(sh))
        return;
    if (thread->end == TRACE_END_SIGNAL && name)
        shell_print("Thread %u received signal SIG%s, %s.\n", at.thread, name,
                    strsignal(thread->signal));
    else if (thread->end == TRACE_END_SIGNAL)
        shell_print("Thread %u received signal %d.\n", at.thread, thread->signal);
    else if (thread->end == TRACE_END_EXIT)
        shell_print("Thread %u exits here.\n", at.thread);
    else if (thread->end == TRACE_END_KILLED)
        shell_print("Thread %u ends here, with its process.\n", at.thread);
    else
        shell_print("The recording of thread %u stops here.\n", at.thread);
    show_exit(sh, &sh->trace->processes[thread->process - 1]);
}
