/* swap: a race in the other order.
 *
 * A branch has a schedule of its own, which can change the outcome of a racy program by itself. So
 * both orders are run from the same state, and it is those two that are compared. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/shell/branches.h"
#include "replayer/debug/scan.h"

static int count_touch(void *count, const struct touch *touch __attribute__((unused)))
{
    ++*(uint64_t *)count;
    return 0;
}

/* The instruction at `second`, and which run of it that is from where a branch took its thread up.
 */
static int find_hold(struct shell *sh, const struct shell_branch *control, struct position second,
                     struct hold *hold)
{
    const struct trace *trace = sh->trace, *made = control->now->trace;
    const struct trace_segment *last = trace_segment_at(trace, second.thread, second.count);
    const struct cursor *cursor = cursor_at(sh->in, FOR_POSITION, last, second.count, &sh->err);
    if (!cursor)
        return -1;
    hold->address = cursor->stop.regs.rip;
    hold->instance = 1;
    size_t count = 0;
    const struct trace_segment *own = second.thread <= made->thread_count
                                          ? trace_thread_segments(made, second.thread, &count)
                                          : NULL;
    uint64_t from = 0;
    for (size_t i = 0; i < count && own[i].start_time < control->outcome.time; i++)
        from = own[i].end;
    struct scan_range code = {{hold->address, 1}, .executes = true};
    for (const struct trace_segment *s = trace_segment_at(trace, second.thread, from);
         s && s <= last; s++) {
        struct scan scan = {s,
                            max_u64(from, s->first),
                            min_u64(second.count, s->end),
                            &code,
                            1,
                            count_touch,
                            &hold->instance,
                            .user = FOR_SEARCH};
        if (scan.from < scan.to && scan_run(sh->in, &scan, &sh->err) < 0)
            return -1;
    }
    return 0;
}

/* Leaves the shell on the new branch, which has been run. */
static int run_order(struct shell *sh, const struct position sides[2], struct hold hold,
                     const char *text)
{
    struct alteration alteration = {.at = sides[0], .pin = sides[1], .hold = hold};
    return shell_move(sh, sides[0], sides[0]) < 0 || shell_alter(sh, &alteration, text) < 0
               ? -1
               : shell_finish_branch(sh, shell_current_branch(sh));
}

/* An unlocked update is a load and a store, and another thread can come between them. */
static int find_load(struct shell *sh, struct position at, struct range *loaded)
{
    const struct cursor *cursor = cursor_at(
        sh->in, FOR_POSITION, trace_segment_at(sh->trace, at.thread, at.count), at.count, &sh->err);
    if (!cursor)
        return -1;
    const struct player_stop *stop = &cursor->stop;
    struct x86_insn insn;
    if (stop->access_count == 1 && stop->accesses->reads && stop->accesses->writes &&
        x86_decode(&insn, stop->regs.rip, stop->insn, stop->insn_size) &&
        insn.category == X86_PLAIN)
        *loaded = (struct range){stop->accesses->address, stop->accesses->size};
    return 0;
}

static int find_sides(struct shell *sh, char *args, uint64_t *number, struct position sides[2],
                      struct hold *hold)
{
    const struct fault *fault =
        shell_number(sh, args, 1, number) < 0 ? NULL : shell_find_fault(sh, *number);
    if (!fault)
        return -1;
    if ((fault->kind != FAULT_DATA_RACE && fault->kind != FAULT_IO_RACE) || fault->site_count < 2)
        return error_set(&sh->err,
                         "fault %" PRIu64 " is of the kind %s, and only a race can be swapped",
                         *number, fault_kind_name(fault->kind));
    uint64_t times[2];
    for (int s = 0; s < 2; s++) {
        sides[s] = (struct position){fault->sites[s].thread, fault->sites[s].count};
        if (position_time(sh->in, sides[s], &times[s], &sh->err) < 0)
            return -1;
    }
    if (sh->trace->threads[sides[0].thread - 1].process !=
        sh->trace->threads[sides[1].thread - 1].process)
        return error_set(&sh->err,
                         "that race is between two processes, and a branch runs only one");
    if (times[1] < times[0]) {
        struct position first = sides[1];
        sides[1] = sides[0];
        sides[0] = first;
    }
    return strncmp(fault->sites[times[1] < times[0]].action, "write", strlen("write")) == 0
               ? find_load(sh, sides[0], &hold->loaded)
               : 0;
}

static int judge(struct shell *sh, size_t parent, size_t control, size_t swapped)
{
    struct shell_branch **all = sh->branches->all.at;
    if (all[swapped]->outcome.hold_failed) {
        shell_print("The order cannot be swapped: the second access is not reached until the first "
                    "thread goes on.\n");
        return 0;
    }
    int drifts =
        shell_compare_outcomes(sh, (struct shell_branch *[]){all[parent], all[control]}, NULL);
    int changes = drifts < 0 ? -1
                             : shell_compare_outcomes(
                                   sh, (struct shell_branch *[]){all[control], all[swapped]}, NULL);
    if (changes < 0)
        return -1;
    shell_print("The outcome %s.\n", changes ? "changes" : "does not change");
    char *names[2] = {text_format("branch %zu", control), text_format("branch %zu", swapped)};
    if (changes)
        changes = shell_compare_outcomes(sh, (struct shell_branch *[]){all[control], all[swapped]},
                                         (const char *const *)names);
    if (drifts)
        shell_print("Even in the first order, %s does not end as its parent does: other races went "
                    "differently.\n",
                    names[0]);
    free(names[0]);
    free(names[1]);
    return changes < 0 ? -1 : 0;
}

int shell_swap(struct shell *sh, char *args)
{
    uint64_t number;
    struct position sides[2] = {0};
    struct hold hold = {0};
    if (find_sides(sh, args, &number, sides, &hold) < 0)
        return -1;
    struct shell_branches *b = shell_branches_of(sh);
    size_t parent = b->current, control = b->all.count;
    bool was_serial = b->is_serial;
    char *texts[2] = {
        text_format("race %" PRIu64 " with thread %u first", number, sides[0].thread),
        text_format("swap %" PRIu64 ", with thread %u first", number, sides[1].thread)};
    b->is_serial = true;
    bool failed = run_order(sh, sides, (struct hold){0}, texts[0]) < 0 ||
                  shell_enter_branch(sh, parent) < 0 ||
                  find_hold(sh, b->all.at[control], sides[1], &hold) < 0 ||
                  run_order(sh, sides, hold, texts[1]) < 0;
    b->is_serial = was_serial;
    for (int s = 0; s < 2; s++) {
        if (!failed)
            shell_print("[Branch %zu: %s]\n", control + s, texts[s]);
        free(texts[s]);
    }
    return failed ? -1 : judge(sh, parent, control, control + 1);
}
