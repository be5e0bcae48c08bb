/* The commands that look over the whole run at once: calls and timeline. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/format.h"
#include "replayer/debug/names.h"
#include "replayer/debug/registers.h"
#include "replayer/debug/step.h"

enum { COLUMNS = 64 };

/* What follows a call's arguments. NULL on failure. */
static const char *describe_result(struct eval *call)
{
    const struct type *type = names_result_type(call);
    if (call->frame.place.inlined)
        return " (inlined)";
    struct position at = call->view->at;
    int outcome = step_out_of(call->view, &call->frame, false, &at.count, call->err);
    if (outcome != STEP_NEW_FRAME)
        return outcome < 0 ? NULL : " never returns";
    struct view view;
    struct eval e = {.view = &view, .err = call->err};
    const char *text = NULL;
    if (view_open(&view, call->view->in, at, at, e.err) == 0 &&
        view_frame(&view, 0, &e.frame, e.err) > 0) {
        struct value *value = type ? register_result(&e, type) : NULL;
        text = value ? format_value(&e, value, FORMAT_PLAIN, 0) : "";
    }
    text = text && *text ? pool_printf(&call->pool, " = %s", text) : text;
    pool_free(&e.pool);
    view_close(&view);
    return text;
}

static int show_call(struct shell *sh, struct position at)
{
    struct view view;
    struct eval e = {.view = &view, .err = &sh->err};
    const char *arguments = NULL, *result = NULL;
    if (view_open(&view, sh->in, at, at, e.err) == 0 && view_frame(&view, 0, &e.frame, e.err) > 0 &&
        (arguments = shell_arguments(&e)) && (result = describe_result(&e)))
        shell_print("%u:%" PRIu64 " %s (%s)%s\n", at.thread, at.count,
                    e.frame.place.function ? e.frame.place.function : "??", arguments, result);
    pool_free(&e.pool);
    view_close(&view);
    return result ? 0 : -1;
}

/* A function's first statement may be in a loop, so its calls are found by its entry. */
static void add_entries(struct inspector *in, const struct code_sites *bodies,
                        struct code_sites *entries)
{
    for (size_t i = 0; i < bodies->all.count; i++) {
        struct code_site site = bodies->all.at[i];
        const struct image_symbol *symbol =
            image_symbol_at(symbols_module_image(in->symbols, site.module), site.address);
        uint64_t bias = site.module->bias;
        if (symbol &&
            lines_after_prologue(in, site.module, symbol->address + bias) == site.address + bias)
            site.address = symbol->address;
        *VEC_PUSH(&entries->all) = site;
    }
}

/* Its arguments are in place once the prologue, which runs straight, is over. */
static int show_entered(struct shell *sh, struct position at)
{
    struct view view;
    int status = view_open(&view, sh->in, at, at, &sh->err);
    const struct frame *top = view.frames.at;
    const struct image_symbol *symbol =
        status < 0 || !top->module
            ? NULL
            : image_symbol_at(symbols_module_image(sh->in->symbols, top->module),
                              top->address - top->module->bias);
    if (symbol && symbol->address + top->module->bias == top->address)
        status = step_past_prologue(&view, &at.count, &sh->err);
    view_close(&view);
    return status < 0 ? -1 : show_call(sh, at);
}

int shell_calls(struct shell *sh, char *args)
{
    struct breakpoints list = {0};
    struct breakpoint *entry = breakpoints_add(&list, (struct breakpoint){.kind = BREAK_CODE});
    struct search course = {.from = {{1, 0}, sh->trace->run.start_time}};
    struct breakpoint_stop stop;
    struct code_sites bodies = {0};
    int found = !*args ? error_set(&sh->err, "Argument required (a function)")
                       : shell_find_sites(sh, args, &bodies);
    add_entries(sh->in, &bodies, &entry->sites);
    while (found >= 0 && (found = breakpoints_run(sh->in, &list, course, &stop, &sh->err)) > 0) {
        course.from = stop.stop;
        found = show_entered(sh, stop.stop.at);
    }
    if (found == 0)
        shell_warn_of_holes(sh);
    if (found == 0 && !entry->hits)
        cli_message("nothing calls it in this run");
    free(bodies.all.at);
    breakpoints_free(&list);
    return found;
}

static uint64_t column_start(const struct trace *trace, size_t column)
{
    /* A ring has let go of the run's beginning. */
    uint64_t start = trace->run.dropped_ns && trace->segment_count ? trace->segments[0].start_time
                                                                   : trace->run.start_time;
    uint64_t length = trace->run.end_time - min_u64(start, trace->run.end_time);
    return start + (uint64_t)((unsigned __int128)length * column / COLUMNS);
}

static int put_mark(struct shell *sh, char *row, struct position at, char mark)
{
    uint64_t time;
    if (position_check(sh->trace, at, &sh->err) < 0 ||
        position_time(sh->in, at, &time, &sh->err) < 0)
        return -1;
    size_t column = 0;
    while (column + 1 < COLUMNS && column_start(sh->trace, column + 1) <= time)
        column++;
    row[column] = mark;
    return 0;
}

static int draw_thread(struct shell *sh, const struct trace_thread *thread, char *row)
{
    struct position from = {thread->id, 0}, to;
    for (size_t column = 0; column < COLUMNS; column++, from = to) {
        uint64_t end = column_start(sh->trace, column + 1);
        if (inspector_poll(sh->in, 0, 0, &sh->err) < 0 ||
            position_at_time(sh->in, thread->id, end, &to, &sh->err) < 0)
            return -1;
        bool lives = thread->start_time < end &&
                     (!thread->end_time || thread->end_time > column_start(sh->trace, column));
        row[column] = to.count > from.count ? '=' : lives ? '.' : ' ';
    }
    for (size_t i = sh->report ? sh->report->fault_count : 0; i-- > 0;) {
        const struct fault *fault = &sh->report->faults[i];
        for (const struct fault_site *site = fault->sites; site < fault->sites + fault->site_count;
             site++)
            if (site->thread == thread->id &&
                put_mark(sh, row, (struct position){site->thread, site->count},
                         i < 9 ? (char)('1' + i) : '!') < 0)
                return -1;
    }
    return thread->id == sh->view.at.thread ? put_mark(sh, row, sh->view.at, '@') : 0;
}

int shell_timeline(struct shell *sh, char *args __attribute__((unused)))
{
    const struct trace *trace = sh->trace;
    for (const struct trace_thread *t = trace->threads; t < trace->threads + trace->thread_count;
         t++) {
        char row[COLUMNS + 1] = "";
        if (trace_segment_at(trace, t->id, 0) && draw_thread(sh, t, row) < 0)
            return -1;
        shell_print("%4u |%-*s|\n", t->id, COLUMNS, row);
    }
    shell_print(
        "%.3f s in all.  = runs  . waits  @ here%s\n",
        (double)(trace->run.end_unix_ns - trace->run.start_unix_ns - trace->run.dropped_ns) / 1e9,
        sh->report ? "  1 to 9, !: faults" : "  (\"faults\" adds those)");
    return 0;
}
