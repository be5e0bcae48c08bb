/* diff: how a branch differs from its parent. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/shell/branches.h"
#include "replayer/branch/contrast.h"

enum { SHOWN_LINES = 10, SHOWN_COLUMNS = 200 };

static void show_place(const struct place *place)
{
    if (place->file)
        shell_print("%s:%" PRIu32 "%s", place->file, place->line, place->function ? " in " : "");
    shell_print("%s", place->function ? place->function
                      : place->file   ? ""
                                      : "code that has no name");
}

static int show_paths(struct shell *sh, struct shell_branch *sides[2], const char *const *names)
{
    struct parting parting;
    int found = paths_part((struct inspector *[]){sides[0]->now->in, sides[1]->now->in},
                           sides[1]->outcome.time, &parting, &sh->err);
    cli_progress_erase();
    if (found == 0)
        shell_print("Path: the same, in the program's own code.\n");
    if (found == 2)
        shell_print("Path: the same for the first %d million instructions of the program's own "
                    "code; the rest was not compared.\n",
                    PATH_MOST_INSTRUCTIONS / 1000000);
    if (found != 1)
        return found < 0 ? -1 : 0;
    shell_print("Path: thread %u first differs at %u:%" PRIu64 ", after ", parting.last[1].thread,
                parting.last[1].thread, parting.last[1].count);
    show_place(&parting.common);
    shell_print("\n");
    for (int s = 0; s < 2; s++) {
        shell_print("  %s %s", names[s],
                    parting.next[s].file || parting.next[s].function ? "goes on to "
                                                                     : "goes no further");
        if (parting.next[s].file || parting.next[s].function)
            show_place(&parting.next[s]);
        shell_print("\n");
    }
    return 0;
}

static void show_lines(char sign, const char *text, size_t size)
{
    size_t count = 0;
    for (const char *end = text + size, *next; text < end; text = next + 1, count++) {
        next = memchr(text, '\n', end - text);
        next = next ? next : end;
        if (count >= SHOWN_LINES)
            continue;
        char *line = cli_escape(text, min_u64(next - text, SHOWN_COLUMNS));
        shell_print("  %c %s%s\n", sign, line, next - text > SHOWN_COLUMNS ? "..." : "");
        free(line);
    }
    if (count > SHOWN_LINES)
        shell_print("  %c (%zu more lines)\n", sign, count - SHOWN_LINES);
}

/* Shows the lines between what both begin with and what both end with. */
static void show_written(const struct written *w, const char *const *names)
{
    const char *a = w->bytes[0] ? w->bytes[0] : "", *b = w->bytes[1] ? w->bytes[1] : "";
    size_t same = 0, start = 0, line = 1, tail = 0, shorter = min_u64(w->size[0], w->size[1]);
    for (; same < shorter && a[same] == b[same]; same++) {
        start = a[same] == '\n' ? same + 1 : start;
        line += a[same] == '\n';
    }
    for (size_t n = 1; n <= shorter - start && a[w->size[0] - n] == b[w->size[1] - n]; n++)
        if ((n == w->size[0] - start || a[w->size[0] - n - 1] == '\n') &&
            (n == w->size[1] - start || b[w->size[1] - n - 1] == '\n'))
            tail = n;
    shell_print("%s%s: ", w->path ? "File " : "Standard ",
                w->path          ? w->path
                : w->stream == 1 ? "output"
                                 : "error");
    bool is_text = !memchr(a, 0, w->size[0]) && !memchr(b, 0, w->size[1]);
    if (!w->bytes[0] || !w->bytes[1])
        shell_print("written only by %s (%zu bytes)\n", names[!w->bytes[0]],
                    w->size[0] + w->size[1]);
    else if (is_text)
        shell_print("differs from line %zu\n", line);
    else if (w->size[0] == w->size[1])
        shell_print("differs from byte %zu of %zu\n", same, w->size[0]);
    else
        shell_print("differs from byte %zu; %zu bytes, not %zu\n", same, w->size[1], w->size[0]);
    for (int s = 0; is_text && s < 2; s++)
        show_lines("-+"[s], (s ? b : a) + start, w->size[s] - start - tail);
}

int shell_compare_outcomes(struct shell *sh, struct shell_branch *sides[2],
                           const char *const *names)
{
    struct writings writings;
    uint32_t process = shell_branch_process(sides[1]);
    int differs =
        writings_compare((const struct trace *[]){sides[0]->now->trace, sides[1]->now->trace},
                         process, sides[1]->outcome.time, &writings, &sh->err);
    char *ends[2] = {shell_describe_end(sides[0], process), shell_describe_end(sides[1], process)};
    if (!differs && names) {
        for (size_t i = 0; i < writings.all.count; i++)
            show_written(&writings.all.at[i], names);
        if (!writings.all.count || writings.all.at[0].path)
            shell_print("Output: the same.\n");
        if (!writings.all.count || !writings.all.at[writings.all.count - 1].path)
            shell_print("Files written: the same.\n");
        if (strcmp(ends[0], ends[1]) == 0)
            shell_print("End: the same; it %s.\n", ends[0]);
        else
            shell_print("End: %s %s; %s %s.\n", names[0], ends[0], names[1], ends[1]);
    }
    differs = differs ? differs : writings.all.count || strcmp(ends[0], ends[1]) != 0;
    free(ends[0]);
    free(ends[1]);
    writings_free(&writings);
    return differs;
}

static bool has_fault(const struct check_report *report, const struct fault *fault)
{
    for (size_t i = 0; i < report->fault_count; i++)
        if (strcmp(report->faults[i].id, fault->id) == 0)
            return true;
    return false;
}

/* Whether it takes another process, which does not run on a branch. */
static bool is_elsewhere(const struct shell_branch *side, const struct fault *fault,
                         uint32_t process)
{
    const struct trace *trace = side->now->trace;
    for (size_t i = 0; i < fault->site_count; i++)
        if (fault->sites[i].thread && trace->threads[fault->sites[i].thread - 1].process != process)
            return true;
    return false;
}

static int show_faults(struct shell *sh, struct shell_branch *sides[2], const char *const *names)
{
    struct check_report **reports[2] = {&sides[0]->now->report, &sh->report};
    bool differ = false;
    for (int s = 0; s < 2; s++)
        if (shell_need_report(sh, sides[s]->now->trace, reports[s]) < 0)
            return -1;
    cli_progress_erase();
    for (int s = 0; s < 2; s++) {
        for (size_t i = 0; i < (*reports[s])->fault_count; i++) {
            const struct fault *fault = &(*reports[s])->faults[i];
            if (has_fault(*reports[!s], fault) ||
                is_elsewhere(sides[s], fault, shell_branch_process(sides[1])))
                continue;
            shell_print("Fault only in %s: %s: %s\n", names[s], fault_kind_name(fault->kind),
                        fault->summary);
            differ = true;
        }
    }
    if (!differ)
        shell_print("Faults: %s.\n", sh->report->fault_count ? "the same" : "none in either");
    return 0;
}

int shell_diff(struct shell *sh, char *args __attribute__((unused)))
{
    struct shell_branch *branch = shell_current_branch(sh);
    if (!branch->base)
        return error_set(&sh->err, "this is the recording, which has no parent; see \"branches\"");
    struct shell_branch *sides[2] = {sh->branches->all.at[branch->parent], branch};
    char *names[2] = {branch->parent ? text_format("branch %zu", branch->parent)
                                     : xstrdup("the recording"),
                      text_format("branch %zu", sh->branches->current)};
    const char *const *shown = (const char *const *)names;
    bool failed = shell_finish_branch(sh, sides[0]) < 0 || show_paths(sh, sides, shown) < 0 ||
                  shell_compare_outcomes(sh, sides, shown) < 0 || show_faults(sh, sides, shown) < 0;
    if (!failed && branch->outcome.has_peers)
        shell_print("Other processes did not run on the branch, so what they went on to do is not "
                    "compared.\n");
    free(names[0]);
    free(names[1]);
    return failed ? -1 : 0;
}
