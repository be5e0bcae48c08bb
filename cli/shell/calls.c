/* calls: every call of a function in the run, with its arguments and result. */
#include <inttypes.h>

#include "cli/shell/shell.h"
#include "replayer/debug/format.h"
#include "replayer/debug/names.h"
#include "replayer/debug/registers.h"
#include "replayer/debug/step.h"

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

static bool is_entry(struct inspector *in, const struct module *module, uint64_t address)
{
    return lines_function_at(in, module, address).address == address;
}

/* A function's first statement may be in a loop, so its calls are found by its entry. */
static void move_to_entry(struct inspector *in, struct code_site *site)
{
    if (is_entry(in, site->module, site->address - site->prologue + site->module->bias))
        site->address -= site->prologue;
}

/* Its arguments are in place once the prologue, which runs straight, is over. */
static int show_entered(struct shell *sh, struct position at)
{
    struct view view;
    int status = view_open(&view, sh->in, at, at, &sh->err);
    const struct frame *top = view.frames.at;
    if (status == 0 && is_entry(sh->in, top->module, top->address))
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
    int found = !*args ? error_set(&sh->err, "Argument required (a function)")
                       : shell_find_sites(sh, args, &entry->sites);
    for (size_t i = 0; i < entry->sites.all.count; i++)
        move_to_entry(sh->in, &entry->sites.all.at[i]);
    while (found >= 0 && (found = breakpoints_run(sh->in, &list, course, &stop, &sh->err)) > 0) {
        course.from = stop.stop;
        found = show_entered(sh, stop.stop.at);
    }
    if (found == 0)
        shell_warn_of_holes(sh);
    if (found == 0 && !entry->hits)
        cli_message("nothing calls it in this run");
    breakpoints_free(&list);
    return found;
}
