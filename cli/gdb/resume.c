/* Breakpoints, moving in both directions, and the replies that tell of a stop. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/gdb/server.h"
#include "cli/shell/branches.h"
#include "replayer/debug/step.h"

/* gdb numbers signals in its own way. */
enum { GDB_SIGINT = 2, GDB_SIGTRAP = 5, GDB_UNKNOWN_SIGNAL = 143 };

static int signal_for_gdb(int signal)
{
    static const uint8_t numbers[] = {
        [SIGHUP] = 1,   [SIGINT] = 2,   [SIGQUIT] = 3,    [SIGILL] = 4,   [SIGTRAP] = 5,
        [SIGABRT] = 6,  [SIGFPE] = 8,   [SIGKILL] = 9,    [SIGBUS] = 10,  [SIGSEGV] = 11,
        [SIGSYS] = 12,  [SIGPIPE] = 13, [SIGALRM] = 14,   [SIGTERM] = 15, [SIGIO] = 23,
        [SIGXCPU] = 24, [SIGXFSZ] = 25, [SIGVTALRM] = 26, [SIGPROF] = 27, [SIGUSR1] = 30,
        [SIGUSR2] = 31, [SIGPWR] = 32};
    return (size_t)signal < COUNT_OF(numbers) && numbers[signal] ? numbers[signal]
                                                                 : GDB_UNKNOWN_SIGNAL;
}

static int put_stop(struct server *s, int signal, const char *reason)
{
    gdb_put(&s->link, "T%02x%s", signal, reason);
    gdb_put_frame_registers(s);
    gdb_put(&s->link, "thread:");
    gdb_put_thread(s, s->general = s->sh->view.at.thread);
    gdb_put(&s->link, ";");
    return 0;
}

/* The signal that the shell's thread dies of just here, as gdb numbers it; or 0. */
static int fatal_signal(const struct shell *sh)
{
    const struct trace_thread *thread = &sh->trace->threads[sh->view.at.thread - 1];
    bool dies = thread->end == TRACE_END_SIGNAL &&
                sh->view.at.count == trace_thread_instructions(sh->trace, thread->id);
    return dies ? signal_for_gdb(thread->signal) : 0;
}

int gdb_tell_place(struct server *s, const char *args __attribute__((unused)))
{
    int signal = fatal_signal(s->sh);
    return put_stop(s, signal ? signal : GDB_SIGTRAP, "");
}

/* gdb then forgets its breakpoints, reads the new program, and resumes. */
static int put_exec(struct server *s)
{
    s->space = s->sh->view.moment.space;
    breakpoints_free(&s->breakpoints);
    s->breakpoints = (struct breakpoints){0};
    const char *name = gdb_program_name(s);
    put_stop(s, GDB_SIGTRAP, "");
    gdb_put(&s->link, "exec:");
    gdb_put_hex(&s->link, name, strlen(name));
    gdb_put(&s->link, ";");
    return 0;
}

static int move_to(struct server *s, struct position at, bool backward)
{
    if (!backward && shell_show_output(s->sh, at) < 0)
        return -1;
    return shell_move(s->sh, at, at);
}

static int stop_at(struct server *s, const struct breakpoint_stop *stop, bool backward)
{
    static const char *const reasons[] = {
        [BREAK_CHANGE] = "watch", [BREAK_READ] = "rwatch", [BREAK_ACCESS] = "awatch"};
    const struct breakpoint *b = stop->breakpoint;
    char reason[32] = "swbreak:;";
    if (b->kind != BREAK_CODE)
        snprintf(reason, sizeof reason, "%s:%" PRIx64 ";", reasons[b->kind],
                 range_common(b->range, stop->hit.touch.range).address);
    return move_to(s, stop->stop.at, backward) < 0 ? -1 : put_stop(s, GDB_SIGTRAP, reason);
}

static struct position start_of_space(const struct trace *trace, uint32_t space)
{
    const struct trace_segment *first = NULL;
    for (const struct trace_segment *s = trace->segments;
         s < trace->segments + trace->segment_count; s++)
        if (s->space == space && (!first || s->start_time < first->start_time))
            first = s;
    return first ? (struct position){first->thread, first->first} : (struct position){0};
}

/* The start of the space that its process goes on in, or else the end of that process. */
static struct position end_of_space(const struct trace *trace, uint32_t space)
{
    uint32_t process = trace->spaces[space - 1].process;
    for (uint32_t next = space + 1; next <= trace->space_count; next++)
        if (trace->spaces[next - 1].process == process && start_of_space(trace, next).thread)
            return start_of_space(trace, next);
    return shell_end_of_process(trace, process);
}

static bool is_at(const struct shell *sh, struct position at)
{
    return sh->view.at.thread == at.thread && sh->view.at.count == at.count;
}

static int run(struct server *s, bool backward)
{
    struct shell *sh = s->sh;
    struct breakpoint_stop stop;
    int found = shell_find_stop(sh, &s->breakpoints, backward, 1, &stop);
    if (found)
        return found < 0 ? -1 : stop_at(s, &stop, backward);
    struct position end = (backward ? start_of_space : end_of_space)(sh->trace, s->space);
    if (!backward && sh->branches && sh->trace->threads[end.thread - 1].end == TRACE_END_UNKNOWN)
        end = shell_end_of_run(sh);
    bool was_there = is_at(sh, end);
    if (move_to(s, end, backward) < 0)
        return -1;
    if (sh->view.moment.space != s->space)
        return put_exec(s);
    if (gdb_call_has_returned(s))
        return put_stop(s, GDB_SIGTRAP, "swbreak:;");
    if (!backward && !was_there && fatal_signal(sh))
        return put_stop(s, fatal_signal(sh), "");
    if (!backward && !was_there)
        shell_show_end(sh);
    return put_stop(s, GDB_SIGTRAP, backward ? "replaylog:begin;" : "replaylog:end;");
}

/* One instruction, and on while it is in `code`. */
static int step(struct server *s, uint32_t thread, struct range code, bool backward)
{
    struct shell *sh = s->sh;
    if (thread && thread != sh->view.at.thread &&
        shell_switch_thread(sh, thread, &(const char *){0}) < 0)
        return -1;
    struct position at = sh->view.at;
    int outcome = step_out_of_code(&sh->view, code, backward, &at.count, &sh->err);
    if (outcome < 0)
        return -1;
    if (backward &&
        (is_at(sh, at) || trace_segment_at(sh->trace, at.thread, at.count)->space != s->space))
        return put_stop(s, GDB_SIGTRAP, "replaylog:begin;");
    struct breakpoint_stop stop;
    int found = is_at(sh, at) ? 0 : shell_find_stop_before(sh, &s->breakpoints, at.count, &stop);
    if (found)
        return found < 0 ? -1 : stop_at(s, &stop, backward);
    int extended = backward ? 0 : shell_extend_past(sh, at);
    if (extended)
        return extended < 0 ? -1 : step(s, thread, code, backward);
    if (is_at(sh, at))
        return run(s, false);
    if (move_to(s, at, backward) < 0)
        return -1;
    if (sh->view.moment.space != s->space)
        return put_exec(s);
    return put_stop(s, !backward && fatal_signal(sh) ? fatal_signal(sh) : GDB_SIGTRAP, "");
}

static int put_interrupt(struct server *s)
{
    s->link.has_interrupt = false;
    return put_stop(s, GDB_SIGINT, "");
}

/* `code` is NULL to run. A move cannot fail for gdb, so one that does stops where it began. */
static int resume(struct server *s, uint32_t thread, const struct range *code, bool backward)
{
    view_close(&s->other);
    if (s->sh->view.moment.space != s->space)
        return put_exec(s);
    bool only_tells = s->only_tells;
    s->has_moved = s->only_tells = false;
    if (only_tells)
        return put_stop(s, 0, "");
    /* The protocol queues an interrupt that crossed the last stop reply, as most do while gdb takes
     * one short step after another. */
    if (s->link.has_interrupt)
        return put_interrupt(s);
    if (gdb_commit_writes(s, !backward) == 0 &&
        (code ? step(s, thread, *code, backward) : run(s, backward)) == 0)
        return 0;
    frontier_note(&s->sh->frontier, FRONTIER_JUMP);
    if (s->link.has_interrupt)
        return put_interrupt(s);
    cli_message("%s", s->sh->err.text);
    return put_stop(s, 0, "");
}

/* Whichever threads gdb lets run, all do as they did; and they get no signal but their own. */
int gdb_resume(struct server *s, const char *args)
{
    while (*args) {
        char action = *args++;
        struct range code = {0};
        if (action == 'r') {
            code.address = gdb_take_number(&args);
            code.size = strtoull(args, NULL, 16) - code.address;
        }
        args += strcspn(args, ":;");
        long thread = *args && *args++ == ':' ? gdb_take_thread(s, &args) : 0;
        if (strchr("sSr", action))
            return thread < 0 ? -1 : resume(s, (uint32_t)thread, &code, false);
    }
    return resume(s, 0, NULL, false);
}

int gdb_continue(struct server *s, const char *args __attribute__((unused)))
{
    return resume(s, 0, NULL, false);
}

int gdb_reverse_continue(struct server *s, const char *args __attribute__((unused)))
{
    return resume(s, 0, NULL, true);
}

/* When gdb lets all threads run, these packets do not say which steps. It has just read its frame.
 */
int gdb_step(struct server *s, const char *args __attribute__((unused)))
{
    return resume(s, s->resumed ? s->resumed : s->general, &(struct range){0}, false);
}

int gdb_reverse_step(struct server *s, const char *args __attribute__((unused)))
{
    return resume(s, s->resumed ? s->resumed : s->general, &(struct range){0}, true);
}

static int take_breakpoint(struct server *s, const char *args, struct breakpoint *b)
{
    static const enum breakpoint_kind kinds[] = {BREAK_CODE, BREAK_CODE, BREAK_CHANGE, BREAK_READ,
                                                 BREAK_ACCESS};
    uint64_t type = gdb_take_number(&args), address = gdb_take_number(&args),
             size = gdb_take_number(&args);
    if (type >= COUNT_OF(kinds) || !size || size > UINT64_MAX - address)
        return error_set(&s->sh->err, "there is no such breakpoint");
    *b = (struct breakpoint){.kind = kinds[type],
                             .space = s->space,
                             .range = {address, kinds[type] == BREAK_CODE ? 1 : size}};
    gdb_put(&s->link, "OK");
    return 0;
}

int gdb_insert_breakpoint(struct server *s, const char *args)
{
    struct breakpoint b = {0};
    if (take_breakpoint(s, args, &b) < 0)
        return -1;
    breakpoints_add(&s->breakpoints, b);
    return 0;
}

int gdb_remove_breakpoint(struct server *s, const char *args)
{
    struct breakpoint gone = {0};
    if (take_breakpoint(s, args, &gone) < 0)
        return -1;
    for (size_t i = 0; i < s->breakpoints.all.count; i++) {
        struct breakpoint *b = &s->breakpoints.all.at[i];
        if (b->kind == gone.kind && memcmp(&b->range, &gone.range, sizeof b->range) == 0) {
            breakpoints_delete(&s->breakpoints, b);
            break;
        }
    }
    return 0;
}
