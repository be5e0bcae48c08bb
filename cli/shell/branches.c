/* Making branches, and moving between them.
 *
 * A new branch is run only a little way, so that altering is quick. A command that needs more runs
 * it again from its start, and further; it repeats, so no position changes its meaning. */
#include "cli/shell/branches.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <readline/tilde.h>

#include "base/text.h"
#include "replayer/debug/index.h"

enum { FIRST_STRETCH = 5000, SECOND_STRETCH = 8000000, STRETCH_GROWTH = 8 };
enum { POLL_MILLISECONDS = 100, QUIET_POLLS = 5 };

struct shell_branches *shell_branches_of(struct shell *sh)
{
    if (sh->branches)
        return sh->branches;
    struct shell_branches *b = sh->branches = xcalloc(1, sizeof *b);
    struct shell_branch *recording = *VEC_PUSH(&b->all) = xcalloc(1, sizeof *recording);
    recording->now = xcalloc(1, sizeof *recording->now);
    *recording->now = (struct shell_trace){sh->trace, sh->in->symbols, sh->in, .types = NULL};
    b->ground = branch_ground_new(sh->in);
    b->limit = branch_default_limit(sh->trace);
    return b;
}

/* Keeps only what values and breakpoints may point into. */
static void retire(struct shell_trace *t)
{
    if (t->in) {
        t->types = t->in->types;
        t->in->types = NULL;
    }
    inspector_close(t->in);
    io_effects_free(t->effects);
    if (t->report)
        check_report_free(t->report);
    t->in = NULL;
    t->report = NULL;
    t->effects = NULL;
}

static int open_inspector(struct shell *sh, struct shell_trace *t)
{
    if (!(t->in = inspector_open(t->trace, t->symbols, &sh->err)))
        return -1;
    t->in->goes_back = sh->in->goes_back;
    t->in->types = t->types;
    t->types = NULL;
    return 0;
}

static void lend_poll(const struct shell *sh, struct inspector *in)
{
    in->poll = sh->in->poll;
    in->poll_context = sh->in->poll_context;
}

static struct shell_trace *make_trace(struct shell *sh, const struct shell_branch *branch,
                                      uint64_t limit, struct branch_outcome *outcome)
{
    struct shell_branches *b = sh->branches;
    if (!branch->base->in && open_inspector(sh, branch->base) < 0)
        return NULL;
    lend_poll(sh, branch->base->in);
    lend_poll(sh, b->all.at[0]->now->in);
    struct branch_request request = {b->ground,           branch->base->in,
                                     &branch->alteration, limit,
                                     branch->is_serial,   .is_thorough = branch->is_thorough};
    struct branch_job *job = branch_start(&request, &sh->err);
    if (!job)
        return NULL;
    for (int polls = 0; poll(&(struct pollfd){branch_descriptor(job), .events = POLLIN}, 1,
                             POLL_MILLISECONDS) <= 0;
         polls++) {
        bool is_interrupted = inspector_poll(sh->in, 0, 0, &sh->err) < 0;
        if (is_interrupted && !branch_progress(job)) {
            branch_cancel(job);
            return NULL;
        }
        if (is_interrupted)
            branch_interrupt(job);
        if (polls >= QUIET_POLLS)
            cli_progress("Running the branch", branch_progress(job), limit);
    }
    cli_progress_erase();
    struct shell_trace t = {0};
    if (!(t.trace = branch_finish(job, outcome, &sh->err)))
        return NULL;
    t.symbols = symbols_new(t.trace);
    struct shell_trace *kept = *VEC_PUSH(&b->traces) = xcalloc(1, sizeof t);
    *kept = t;
    if (open_inspector(sh, kept) < 0)
        return NULL;
    lend_poll(sh, kept->in);
    index_inherit(kept->in, branch->base->in, outcome->time);
    return kept;
}

static struct position within(const struct trace *trace, struct position at,
                              struct position otherwise)
{
    if (at.thread > trace->thread_count || !trace_segment_at(trace, at.thread, 0))
        return otherwise;
    return (struct position){at.thread,
                             min_u64(at.count, trace_thread_instructions(trace, at.thread))};
}

static void leave(struct shell *sh)
{
    struct shell_branch *branch = shell_current_branch(sh);
    branch->anchor = sh->view.moment.anchor;
    branch->at = sh->view.at;
    branch->now->report = sh->report;
    branch->now->effects = sh->effects;
}

/* The shell has left the current branch. On failure it is as it was. */
static int enter(struct shell *sh, struct shell_branch *branch, const struct shell_trace *t)
{
    struct shell former = *sh;
    struct position at = within(t->trace, branch->at, branch->alteration.at);
    __typeof__(sh->in->poll) poll = sh->in->poll;
    shell_forget_slice(sh);
    sh->trace = t->trace;
    sh->in = t->in;
    sh->in->poll = NULL; /* an interruption may be what brought it here */
    int status = shell_move(sh, within(t->trace, branch->anchor, at), at);
    sh->in->poll = poll;
    sh->in->poll_context = former.in->poll_context;
    if (status < 0) {
        sh->trace = former.trace;
        sh->in = former.in;
        return -1;
    }
    sh->report = t->report;
    sh->effects = t->effects;
    if (branch != shell_current_branch(sh)) {
        shell_current_branch(sh)->frontier = sh->frontier;
        sh->frontier = branch->frontier;
        branch->frontier = (struct frontier){0};
    }
    return 0;
}

int shell_enter_branch(struct shell *sh, size_t number)
{
    leave(sh);
    struct shell_branch *branch = sh->branches->all.at[number];
    if (enter(sh, branch, branch->now) < 0)
        return -1;
    sh->branches->current = number;
    return 0;
}

/* Gives a branch a new trace, with the selected frame kept if it is the current one. */
static int run(struct shell *sh, struct shell_branch *branch, uint64_t limit)
{
    struct branch_outcome outcome;
    struct shell_trace *t = make_trace(sh, branch, limit, &outcome);
    if (t && outcome.end == BRANCH_FORGETFUL && !branch->is_thorough) {
        retire(t);
        branch->is_thorough = true;
        t = make_trace(sh, branch, limit, &outcome);
    }
    if (t && outcome.end == BRANCH_INTERRUPTED && outcome.spent < branch->outcome.spent) {
        retire(t);
        return error_set(&sh->err, "interrupted");
    }
    if (!t)
        return -1;
    size_t level = sh->level;
    bool is_current = branch == shell_current_branch(sh);
    if (is_current) {
        leave(sh);
        if (enter(sh, branch, t) < 0)
            return -1;
        sh->level = level;
    }
    if (branch->now) {
        frontier_resize(is_current ? &sh->frontier : &branch->frontier,
                        branch->now->trace->thread_count, t->trace->thread_count);
        retire(branch->now);
    }
    branch->is_unfinished = outcome.end == BRANCH_AT_LIMIT && limit < sh->branches->limit;
    branch->now = t;
    branch->outcome = outcome;
    branch->limit = limit;
    return 0;
}

static bool can_go_on(const struct shell *sh, const struct shell_branch *branch)
{
    return branch->base && branch->outcome.end == BRANCH_AT_LIMIT &&
           branch->limit < sh->branches->limit;
}

int shell_finish_branch(struct shell *sh, struct shell_branch *branch)
{
    branch->is_open = false;
    return can_go_on(sh, branch) ? run(sh, branch, sh->branches->limit) : 0;
}

int shell_extend_branch(struct shell *sh, bool wholly)
{
    struct shell_branch *branch = sh->branches ? shell_current_branch(sh) : NULL;
    if (!branch || !can_go_on(sh, branch))
        return 0;
    uint64_t limit = sh->branches->limit;
    if (!wholly && branch->limit < limit / STRETCH_GROWTH / 2)
        limit = min_u64(max_u64(branch->limit * STRETCH_GROWTH, SECOND_STRETCH), limit);
    return run(sh, branch, limit) < 0 ? -1 : 1;
}

int shell_extend_past(struct shell *sh, struct position at)
{
    bool is_there = at.thread - 1 < sh->trace->thread_count &&
                    (at.count < trace_thread_instructions(sh->trace, at.thread) ||
                     sh->trace->threads[at.thread - 1].end != TRACE_END_UNKNOWN);
    return at.thread && !is_there ? shell_extend_branch(sh, false) : 0;
}

static void branch_free(struct shell_branch *branch)
{
    alteration_free(&branch->alteration);
    free(branch->frontier.threads);
    free(branch->text);
    free(branch);
}

void shell_drop_branch(struct shell *sh)
{
    struct shell_branch *branch = sh->branches->all.at[--sh->branches->all.count];
    retire(branch->now);
    branch_free(branch);
}

/* Switches and suppressions stay in force, with the instances that they have counted. */
static void inherit(struct alteration *alteration, const struct shell_branch *parent)
{
    const struct trace *base = parent->now->trace;
    uint32_t space = trace_segment_at(base, alteration->at.thread, alteration->at.count)->space;
    const struct alteration *earlier = &parent->alteration;
    for (size_t i = 0; i < earlier->detours.count; i++) {
        struct detour detour = earlier->detours.at[i];
        detour.since = detour.since ? detour.since : parent->outcome.time;
        if (space ==
            trace_segment_at(parent->base->trace, earlier->at.thread, earlier->at.count)->space)
            *VEC_PUSH(&alteration->detours) = detour;
    }
}

static int join(struct shell *sh, struct shell_branch *branch, struct alteration *more,
                const char *text)
{
    struct alteration former = branch->alteration;
    branch->alteration = (struct alteration){.at = former.at, .time = former.time};
    alteration_merge(&branch->alteration, &former);
    alteration_merge(&branch->alteration, more);
    alteration_free(more);
    if (run(sh, branch, FIRST_STRETCH) < 0) {
        alteration_free(&branch->alteration);
        branch->alteration = former;
        return -1;
    }
    alteration_free(&former);
    if (!strstr(branch->text, text))
        text_append(&branch->text, "; %s", text);
    return 0;
}

int shell_alter(struct shell *sh, struct alteration *alteration, const char *text)
{
    struct shell_branch *parent = shell_current_branch(sh);
    struct shell_branches *b = sh->branches;
    if (parent->is_open && !alteration->is_call &&
        parent->alteration.at.thread == alteration->at.thread &&
        parent->alteration.at.count == alteration->at.count)
        return join(sh, parent, alteration, text);
    struct shell_branch *branch = xcalloc(1, sizeof *branch);
    *branch = (struct shell_branch){.anchor = sh->view.at,
                                    .at = sh->view.at,
                                    .parent = b->current,
                                    .base = parent->now,
                                    .alteration = *alteration,
                                    .text = xstrdup(text),
                                    .is_serial = b->is_serial,
                                    .is_open = !alteration->pin.thread && !alteration->is_call};
    inherit(&branch->alteration, parent);
    size_t level = sh->level;
    if (run(sh, branch, FIRST_STRETCH) < 0) {
        branch_free(branch);
        return -1;
    }
    *VEC_PUSH(&b->all) = branch;
    if (shell_enter_branch(sh, b->all.count - 1) < 0) {
        shell_drop_branch(sh);
        return -1;
    }
    parent->is_open = false;
    sh->level = level;
    return 0;
}

int shell_before_command(struct shell *sh, unsigned flags)
{
    if (!sh->branches || (flags & SO_FAR))
        return 0;
    shell_current_branch(sh)->is_open = false;
    return flags & RUNS_ON ? 0 : shell_finish_branch(sh, shell_current_branch(sh));
}

uint32_t shell_branch_process(const struct shell_branch *branch)
{
    return branch->now->trace->threads[branch->base ? branch->alteration.at.thread - 1 : 0].process;
}

struct position shell_end_of_run(const struct shell *sh)
{
    const struct shell_branch *branch =
        sh->branches ? sh->branches->all.at[sh->branches->current] : NULL;
    uint32_t thread = branch && branch->outcome.end != BRANCH_ENDED ? branch->outcome.thread : 0;
    if (thread && trace_segment_at(sh->trace, thread, 0))
        return (struct position){thread, trace_thread_instructions(sh->trace, thread)};
    return shell_end_of_process(sh->trace, branch ? shell_branch_process(branch)
                                                  : sh->trace->threads[0].process);
}

bool shell_show_branch_end(struct shell *sh)
{
    const struct shell_branch *branch = sh->branches ? shell_current_branch(sh) : NULL;
    if (!branch || !branch->base ||
        sh->trace->threads[sh->view.at.thread - 1].process != shell_branch_process(branch))
        return false;
    if (branch->is_unfinished)
        return sh->trace->threads[sh->view.at.thread - 1].end == TRACE_END_UNKNOWN;
    if (branch->outcome.has_peers)
        shell_print("Other processes did not run on this branch; what they sent is as recorded.\n");
    if (branch->outcome.lacks_shared)
        shell_print("The branch lacks changes that were made to shared memory while its process "
                    "was running.\n");
    const struct alteration *a = &branch->alteration;
    if (a->detours.count && !a->detours.at[0].since && !branch->outcome.detours)
        shell_print("The branch never came to that instance.\n");
    if (branch->outcome.end != BRANCH_ENDED)
        shell_print("The branch stops here: %s.%s\n", sh->trace->run.problem,
                    branch->outcome.end == BRANCH_AT_LIMIT ? " \"set limit N\" lets it go further."
                                                           : "");
    return branch->outcome.end != BRANCH_ENDED;
}

char *shell_describe_end(const struct shell_branch *branch, uint32_t process)
{
    const struct trace *trace = branch->now->trace;
    const struct trace_process *record = &trace->processes[process - 1];
    const char *signal =
        WIFSIGNALED(record->wait_status) ? sigabbrev_np(WTERMSIG(record->wait_status)) : NULL;
    if (branch->is_unfinished)
        return xstrdup("has not been run to its end");
    if (!record->ended)
        return text_format("stops%s%s", *trace->run.problem ? ": " : "", trace->run.problem);
    if (WIFEXITED(record->wait_status))
        return text_format("exits with status %d", WEXITSTATUS(record->wait_status));
    return signal ? text_format("dies of SIG%s", signal)
                  : text_format("dies of signal %d", WTERMSIG(record->wait_status));
}

int shell_branches(struct shell *sh, char *args __attribute__((unused)))
{
    const struct shell_branches *b = shell_branches_of(sh);
    for (size_t i = 0; i < b->all.count; i++) {
        const struct shell_branch *branch = b->all.at[i];
        char *end = shell_describe_end(branch, shell_branch_process(branch));
        shell_print("%c %-2zu ", i == b->current ? '*' : ' ', i);
        if (i)
            shell_print("from %zu at %u:%" PRIu64 ", %s: %s\n", branch->parent,
                        branch->alteration.at.thread, branch->alteration.at.count, branch->text,
                        end);
        else
            shell_print("the recording: %s\n", end);
        free(end);
    }
    return 0;
}

int shell_branch(struct shell *sh, char *args)
{
    uint64_t number;
    if (shell_number(sh, args, shell_branches_of(sh)->current, &number) < 0)
        return -1;
    if (number >= sh->branches->all.count)
        return error_set(&sh->err, "there is no branch %" PRIu64 "; see \"branches\"", number);
    if (shell_enter_branch(sh, number) < 0)
        return -1;
    shell_print("[Switching to branch %" PRIu64 "%s]\n", number, number ? "" : ", the recording");
    return shell_show_frame(sh, &sh->view, 0, SHOW_HEADING | SHOW_SOURCE);
}

static int save_to(struct shell *sh, const char *path)
{
    int out = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out < 0)
        return error_errno(&sh->err, "cannot create %.200s", path);
    close(out);
    if (trace_save(sh->trace, path, &sh->err) < 0) {
        unlink(path);
        return -1;
    }
    shell_print("Saved branch %zu to %s.\n", sh->branches->current, path);
    return 0;
}

int shell_save(struct shell *sh, char *args)
{
    const struct shell_branch *branch = shell_current_branch(sh);
    if (!*args)
        return error_set(&sh->err, "save takes the name of a new file");
    if (!branch->base)
        return error_set(&sh->err, "this is the recording, which is in %s already",
                         sh->trace->path);
    char *path = tilde_expand(args);
    int status = save_to(sh, path);
    free(path);
    return status;
}

void shell_free_branches(struct shell *sh)
{
    struct shell_branches *b = sh->branches;
    if (!b)
        return;
    leave(sh);
    shell_forget_slice(sh);
    view_close(&sh->view);
    sh->view = (struct view){0};
    struct shell_trace *recording = b->all.at[0]->now;
    sh->trace = recording->trace;
    sh->in = recording->in;
    sh->report = recording->report;
    sh->effects = recording->effects;
    free(recording);
    branch_ground_free(b->ground);
    for (size_t i = 0; i < b->traces.count; i++) {
        struct shell_trace *t = b->traces.at[i];
        retire(t);
        types_free(t->types);
        symbols_free(t->symbols);
        trace_close((struct trace *)t->trace);
        free(t);
    }
    for (size_t i = 0; i < b->all.count; i++)
        branch_free(b->all.at[i]);
    free(b->traces.at);
    free(b->all.at);
    free(b);
    sh->branches = NULL;
}
