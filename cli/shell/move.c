/* The commands that move through the run. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/branches.h"
#include "replayer/debug/format.h"
#include "replayer/debug/names.h"
#include "replayer/debug/registers.h"
#include "replayer/debug/step.h"

static const char history_ends[] = "No more reverse-execution history.";

int shell_go(struct shell *sh, struct position at, unsigned parts)
{
    uint32_t thread = sh->view.at.thread;
    if (shell_move(sh, at, at) < 0)
        return -1;
    frontier_note(&sh->frontier, FRONTIER_JUMP);
    if (at.thread != thread)
        shell_print("[Switching to thread %u]\n", at.thread);
    shell_show_end(sh);
    return shell_show_frame(sh, &sh->view, 0, parts);
}

struct position shell_end_of_process(const struct trace *trace, uint32_t process)
{
    const struct trace_thread *last = NULL;
    int best = -1;
    for (const struct trace_thread *t = trace->threads; t < trace->threads + trace->thread_count;
         t++) {
        int rank = t->process != process        ? 0
                   : t->end == TRACE_END_SIGNAL ? 3
                   : t->end == TRACE_END_EXIT   ? 2
                                                : 1;
        if (trace_segment_at(trace, t->id, 0) &&
            (rank > best || (rank == best && t->end_time > last->end_time))) {
            last = t;
            best = rank;
        }
    }
    uint32_t thread = last ? last->id : 1;
    return (struct position){thread, trace_thread_instructions(trace, thread)};
}

static int fail_goto(struct shell *sh)
{
    return error_set(&sh->err,
                     "goto takes a position like 2:18204, start, end, fault N [SITE] or io N");
}

static int parse_position(struct shell *sh, char *text, struct position *at)
{
    char *colon = strchr(text, ':'), *count = colon ? colon + 1 : text;
    uint64_t thread = sh->view.at.thread;
    if (colon)
        *colon = '\0';
    bool is_end = colon && strcasecmp(count, "end") == 0;
    if (!*text || !*count || (colon && shell_number(sh, text, 0, &thread) < 0) ||
        thread > UINT32_MAX || (!is_end && shell_number(sh, count, 0, &at->count) < 0))
        return fail_goto(sh);
    at->thread = (uint32_t)thread;
    if (is_end)
        at->count = trace_thread_instructions(sh->trace, at->thread);
    return 0;
}

static int go_to(struct shell *sh, struct position at)
{
    int extended;
    while ((extended = shell_extend_past(sh, at)) > 0)
        continue;
    return extended < 0 ? -1 : shell_go(sh, at, SHOW_HEADING | SHOW_SOURCE);
}

int shell_goto(struct shell *sh, char *args)
{
    char *word = shell_next_word(&args);
    struct position at = {1, 0};
    bool is_any_end = strcasestr(word, "end");
    if ((is_any_end || strcasecmp(word, "fault") == 0 || strcasecmp(word, "io") == 0) &&
        shell_extend_branch(sh, true) < 0)
        return -1;
    if (strcasecmp(word, "fault") == 0)
        return shell_goto_fault(sh, args);
    if (strcasecmp(word, "io") == 0)
        return shell_goto_io(sh, args);
    if (*args)
        return fail_goto(sh);
    if (strcasecmp(word, "end") == 0)
        at = shell_end_of_run(sh);
    else if (strcasecmp(word, "start") != 0 && parse_position(sh, word, &at) < 0)
        return -1;
    return go_to(sh, at);
}

static const struct breakpoint *first_watchpoint(const struct breakpoints *list)
{
    for (size_t i = 0; i < list->all.count; i++)
        if (list->all.at[i].kind != BREAK_CODE && !list->all.at[i].is_disabled)
            return &list->all.at[i];
    return NULL;
}

static bool any_is_enabled(const struct breakpoints *list)
{
    for (size_t i = 0; i < list->all.count; i++)
        if (!list->all.at[i].is_disabled)
            return true;
    return false;
}

/* Runs a branch on until there is a stop. Each run of it has times of its own. */
static int find_next_stop(struct shell *sh, struct breakpoints *list, struct search *course,
                          struct position from, struct breakpoint_stop *stop)
{
    for (;;) {
        int found = breakpoints_run(sh->in, list, *course, stop, &sh->err);
        if (found || course->backward)
            return found;
        int extended = shell_extend_branch(sh, !any_is_enabled(list));
        if (extended <= 0)
            return extended;
        if (position_time(sh->in, from, &course->from.time, &sh->err) < 0)
            return -1;
    }
}

int shell_find_stop(struct shell *sh, struct breakpoints *list, bool backward, uint64_t times,
                    struct breakpoint_stop *stop)
{
    struct search course = {
        .from.at = sh->view.at, .frontier = &sh->frontier, .backward = backward};
    struct position anchor = sh->view.moment.anchor;
    if (frontier_settle(sh->in, &sh->frontier, anchor, &sh->err) < 0 ||
        position_time(sh->in, anchor, &course.from.time, &sh->err) < 0)
        return -1;
    struct position from = anchor;
    uint64_t start;
    int found;
    do {
        found = find_next_stop(sh, list, &course, from, stop);
        course.from = stop->stop;
        from = stop->stop.at;
        if (found > 0 && frontier_pass(sh->in, &sh->frontier, stop->stop.at, stop->stop.time,
                                       backward, &sh->err) < 0)
            found = -1;
    } while (found > 0 && (stop->breakpoint->ignored ? stop->breakpoint->ignored-- : times-- > 1));
    const struct breakpoint *watchpoint = first_watchpoint(list);
    uint64_t end = found ? stop->stop.time : backward ? 0 : UINT64_MAX;
    if (found >= 0 && watchpoint &&
        (position_time(sh->in, anchor, &start, &sh->err) < 0 ||
         shell_warn_of_unknown_calls(sh, watchpoint->space, start, end) < 0))
        found = -1;
    if (found <= 0)
        frontier_note(&sh->frontier, FRONTIER_JUMP);
    return found;
}

static int run_on(struct shell *sh, char *args, bool backward)
{
    uint64_t times;
    struct breakpoint_stop stop;
    int found = shell_number(sh, args, 1, &times) < 0
                    ? -1
                    : shell_find_stop(sh, &sh->breakpoints, backward, times, &stop);
    if (found < 0)
        return -1;
    if ((!backward && shell_show_output(sh, found ? stop.stop.at : (struct position){0}) < 0) ||
        (found && shell_stop_at(sh, &stop, backward) < 0)) {
        frontier_note(&sh->frontier, FRONTIER_JUMP);
        return -1;
    }
    if (found)
        return 0;
    shell_print("%s\n", history_ends);
    return shell_go(sh, backward ? (struct position){1, 0} : shell_end_of_run(sh),
                    SHOW_HEADING | SHOW_SOURCE);
}

int shell_continue(struct shell *sh, char *args)
{
    return run_on(sh, args, false);
}

int shell_run(struct shell *sh, char *args)
{
    struct position start = {1, 0};
    if (shell_move(sh, start, start) < 0)
        return -1;
    frontier_note(&sh->frontier, FRONTIER_JUMP);
    return run_on(sh, args, false);
}

int shell_start(struct shell *sh, char *args)
{
    return shell_tbreak(sh, (char[]){"main"}) < 0 ? -1 : shell_run(sh, args);
}

int shell_reverse_continue(struct shell *sh, char *args)
{
    return run_on(sh, args, true);
}

/* Other threads move only as far as the time does. */
static int let_others_move(struct shell *sh, struct search *course)
{
    struct position anchor = sh->view.moment.anchor, goal = {sh->view.at.thread, course->limit};
    uint64_t time;
    if (position_time(sh->in, anchor, &course->from.time, &sh->err) < 0 ||
        position_time(sh->in, goal, &time, &sh->err) < 0)
        return -1;
    if (course->backward ? time >= course->from.time : time <= course->from.time)
        return 0;
    course->limit_time = time;
    course->frontier = &sh->frontier;
    return frontier_settle(sh->in, &sh->frontier, anchor, &sh->err);
}

int shell_find_stop_before(struct shell *sh, struct breakpoints *list, uint64_t count,
                           struct breakpoint_stop *stop)
{
    bool backward = count < sh->view.at.count;
    struct search course = {
        .from.at = sh->view.at, .backward = backward, .one_thread = true, .limit = count};
    if (first_watchpoint(list) && let_others_move(sh, &course) < 0)
        return -1;
    int found = breakpoints_run(sh->in, list, course, stop, &sh->err);
    if (found >= 0 && course.frontier &&
        shell_warn_of_unknown_calls(sh, first_watchpoint(list)->space, course.from.time,
                                    found ? stop->stop.time : course.limit_time) < 0)
        return -1;
    if (found > 0 && course.frontier)
        return frontier_pass(sh->in, &sh->frontier, stop->stop.at, stop->stop.time, backward,
                             &sh->err) < 0
                   ? -1
                   : 1;
    frontier_note(&sh->frontier, backward ? FRONTIER_BACKWARD : FRONTIER_FORWARD);
    return found;
}

enum { TRY_AGAIN = 2 };

/* Goes to a count of this thread, unless it meets a breakpoint on the way. Returns 1 if it
 * arrived as the outcome of a step says that it should, 0 if not, or -1. `hidden` is step_line's,
 * or NULL. Where a branch first had to be run further, it stays and returns TRY_AGAIN. */
static int travel(struct shell *sh, uint64_t count, int outcome, const size_t *hidden)
{
    if (outcome < 0)
        return -1;
    bool backward = count < sh->view.at.count;
    struct position at = {sh->view.at.thread, count};
    struct breakpoint_stop stop;
    int found = shell_find_stop_before(sh, &sh->breakpoints, count, &stop);
    int extended = found || backward ? 0 : shell_extend_past(sh, at);
    if (extended)
        return extended < 0 ? -1 : TRY_AGAIN;
    if (found < 0 || (!backward && shell_show_output(sh, found ? stop.stop.at : at) < 0))
        return -1;
    if (found)
        return shell_stop_at(sh, &stop, backward);
    if (shell_move(sh, at, at) < 0)
        return -1;
    if (hidden) {
        view_hide_inlined(&sh->view, *hidden);
        shell_prefer_statement(sh);
    }
    if (outcome == STEP_AT_LIMIT)
        shell_print("%s\n", history_ends);
    if (outcome == STEP_ABANDONED)
        shell_print("The frame was left without returning.\n");
    shell_show_end(sh);
    unsigned parts = SHOW_SOURCE | (outcome == STEP_SAME_FRAME ? 0 : SHOW_HEADING);
    return shell_show_frame(sh, &sh->view, 0, parts) < 0 ? -1 : outcome <= STEP_NEW_FRAME;
}

enum stride { INTO_LINE, OVER_LINE, OUT_OF_LOOP, OVER_INSTRUCTION };

static int step_once(struct shell *sh, enum stride stride, bool backward)
{
    uint64_t count = 0;
    size_t hidden = 0;
    int outcome;
    if (stride == OVER_INSTRUCTION)
        outcome = step_over_instruction(&sh->view, backward, &count, &sh->err);
    else if (stride == OUT_OF_LOOP)
        outcome = step_until(&sh->view, &count, &hidden, &sh->err);
    else
        outcome = step_line(&sh->view, stride == INTO_LINE, backward, &count, &hidden, &sh->err);
    return travel(sh, count, outcome, stride == OVER_INSTRUCTION ? NULL : &hidden);
}

static int step_times(struct shell *sh, char *args, enum stride stride, bool backward)
{
    uint64_t times;
    int status = shell_number(sh, args, 1, &times) < 0 ? -1 : 1;
    for (; status > 0 && times; times -= status != TRY_AGAIN)
        status = step_once(sh, stride, backward);
    return status < 0 ? -1 : 0;
}

int shell_step(struct shell *sh, char *args)
{
    return step_times(sh, args, INTO_LINE, false);
}

int shell_next(struct shell *sh, char *args)
{
    return step_times(sh, args, OVER_LINE, false);
}

int shell_nexti(struct shell *sh, char *args)
{
    return step_times(sh, args, OVER_INSTRUCTION, false);
}

int shell_reverse_step(struct shell *sh, char *args)
{
    return step_times(sh, args, INTO_LINE, true);
}

int shell_reverse_next(struct shell *sh, char *args)
{
    return step_times(sh, args, OVER_LINE, true);
}

int shell_reverse_nexti(struct shell *sh, char *args)
{
    return step_times(sh, args, OVER_INSTRUCTION, true);
}

static int step_by(struct shell *sh, uint64_t times, bool backward)
{
    uint64_t count = sh->view.at.count;
    uint64_t room =
        backward ? count : trace_thread_instructions(sh->trace, sh->view.at.thread) - count;
    count += backward ? -min_u64(times, room) : min_u64(times, room);
    return travel(sh, count, times > room ? STEP_AT_LIMIT : STEP_NEW_FRAME, NULL);
}

static int step_instructions(struct shell *sh, char *args, bool backward)
{
    uint64_t times;
    int status = shell_number(sh, args, 1, &times) < 0 ? -1 : TRY_AGAIN;
    while (status == TRY_AGAIN)
        status = step_by(sh, times, backward);
    return status < 0 ? -1 : 0;
}

int shell_stepi(struct shell *sh, char *args)
{
    return step_instructions(sh, args, false);
}

int shell_reverse_stepi(struct shell *sh, char *args)
{
    return step_instructions(sh, args, true);
}

static int show_result(struct shell *sh, const struct type *type)
{
    struct eval e;
    if (shell_begin(sh, &e) < 0)
        return -1;
    struct value *value = register_result(&e, type);
    const char *text = value ? format_value(&e, value, FORMAT_PRINT, 0) : "";
    if (value && text)
        shell_print("Value returned is $%zu = %s\n", value_history_add(&sh->history, value), text);
    pool_free(&e.pool);
    return text ? 0 : -1;
}

/* Out of the selected frame. Returns as travel does, but never TRY_AGAIN. */
static int travel_out(struct shell *sh, bool backward)
{
    int arrived = TRY_AGAIN;
    while (arrived == TRY_AGAIN) {
        struct frame frame;
        uint64_t count = 0;
        int outcome = view_frame(&sh->view, sh->level, &frame, &sh->err) <= 0
                          ? -1
                          : step_out_of(&sh->view, &frame, backward, &count, &sh->err);
        arrived = travel(sh, count, outcome, NULL);
    }
    return arrived;
}

static int leave(struct shell *sh, bool backward)
{
    struct eval e;
    if (shell_begin(sh, &e) < 0)
        return -1;
    const struct type *result = backward || e.frame.place.inlined ? NULL : names_result_type(&e);
    pool_free(&e.pool);
    shell_print(backward ? "Run back to call of " : "Run till exit from ");
    if (shell_show_frame(sh, &sh->view, sh->level, SHOW_LEVEL | SHOW_HEADING) < 0)
        return -1;
    int arrived = travel_out(sh, backward);
    return arrived > 0 && result ? show_result(sh, result) : arrived < 0 ? -1 : 0;
}

int shell_finish(struct shell *sh, char *args __attribute__((unused)))
{
    return leave(sh, false);
}

int shell_reverse_finish(struct shell *sh, char *args __attribute__((unused)))
{
    return leave(sh, true);
}

static int travel_to(struct shell *sh, const char *location, bool only_in_frame)
{
    struct code_sites sites = {0};
    int arrived = shell_find_code(sh, location, &sites) < 0 ? -1 : TRY_AGAIN;
    while (arrived == TRY_AGAIN) {
        struct frame frame;
        uint64_t count = 0;
        size_t hidden = 0;
        int outcome = view_frame(&sh->view, sh->level, &frame, &sh->err) <= 0
                          ? -1
                          : step_to_sites(&sh->view, &frame, &sites, only_in_frame, &count, &hidden,
                                          &sh->err);
        arrived = travel(sh, count, outcome, &hidden);
    }
    free(sites.all.at);
    return arrived < 0 ? -1 : 0;
}

int shell_advance(struct shell *sh, char *args)
{
    return travel_to(sh, args, false);
}

int shell_until(struct shell *sh, char *args)
{
    return *args ? travel_to(sh, args, true) : step_times(sh, args, OUT_OF_LOOP, false);
}

int shell_position(struct shell *sh, char *args __attribute__((unused)))
{
    shell_print("%u:%" PRIu64 "\n", sh->view.at.thread, sh->view.at.count);
    return 0;
}

int shell_checkpoint(struct shell *sh, char *args __attribute__((unused)))
{
    *VEC_PUSH(&sh->checkpoints) = sh->view.at;
    shell_print("Checkpoint %zu at ", sh->checkpoints.count);
    return shell_position(sh, NULL);
}

int shell_rollback(struct shell *sh, char *args)
{
    uint64_t number;
    if (shell_number(sh, args, 0, &number) < 0)
        return -1;
    if (number - 1 >= sh->checkpoints.count)
        return error_set(&sh->err, "No checkpoint number %" PRIu64, number);
    return go_to(sh, sh->checkpoints.at[number - 1]);
}
