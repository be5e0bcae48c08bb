/* The faults that a check finds, as places to go. */
#include <inttypes.h>

#include "cli/shell/shell.h"

static void show_progress(void *context __attribute__((unused)), uint64_t done, uint64_t total)
{
    cli_progress("Checking", done, total);
}

int shell_need_report(struct shell *sh, const struct trace *trace, struct check_report **report)
{
    if (*report)
        return 0;
    struct check_options options = {.progress = show_progress,
                                    .is_interrupted = shell_was_interrupted};
    *report = check_trace(trace, &options, &sh->err);
    return *report ? 0 : -1;
}

static void show_title(const struct fault *fault, size_t number)
{
    shell_print("Fault %zu: %s: %s\n", number, fault_kind_name(fault->kind), fault->summary);
}

static void show_site(const struct fault_site *site, size_t number)
{
    size_t own = 0;
    while (own < site->frame_count && !site->frames[own].own)
        own++;
    const struct fault_frame *frame =
        site->frame_count ? &site->frames[own % site->frame_count] : NULL;
    shell_print("  Site %zu: %s at %" PRIu32 ":%" PRIu64, number, site->action, site->thread,
                site->count);
    if (frame && frame->function)
        shell_print(" in %s", frame->function);
    if (frame && frame->file)
        shell_print(" at %s:%" PRIu32, frame->file, frame->line);
    shell_print("\n");
}

int shell_faults(struct shell *sh, char *args __attribute__((unused)))
{
    if (shell_need_report(sh, sh->trace, &sh->report) < 0)
        return -1;
    for (size_t i = 0; i < sh->report->fault_count; i++) {
        const struct fault *fault = &sh->report->faults[i];
        show_title(fault, i + 1);
        for (size_t k = 0; k < fault->site_count; k++)
            show_site(&fault->sites[k], k + 1);
    }
    if (!sh->report->fault_count)
        shell_print("No faults.\n");
    for (size_t i = 0; i < sh->report->caveat_count; i++)
        shell_print("Not checked: %s.\n", sh->report->caveats[i]);
    return 0;
}

const struct fault *shell_find_fault(struct shell *sh, uint64_t number)
{
    if (shell_need_report(sh, sh->trace, &sh->report) < 0)
        return NULL;
    if (number - 1 < sh->report->fault_count)
        return &sh->report->faults[number - 1];
    error_set(&sh->err, "there is no fault %" PRIu64 ": the trace has %zu", number,
              sh->report->fault_count);
    return NULL;
}

int shell_goto_fault(struct shell *sh, char *args)
{
    uint64_t number, site;
    if (shell_number(sh, shell_next_word(&args), 1, &number) < 0 ||
        shell_number(sh, args, 1, &site) < 0)
        return -1;
    const struct fault *fault = shell_find_fault(sh, number);
    if (!fault)
        return -1;
    if (site - 1 >= fault->site_count)
        return error_set(&sh->err, "there is no site %" PRIu64 ": fault %" PRIu64 " has %zu", site,
                         number, fault->site_count);
    const struct fault_site *chosen = &fault->sites[site - 1];
    show_title(fault, number);
    show_site(chosen, site);
    return shell_go(sh, (struct position){chosen->thread, chosen->count},
                    SHOW_HEADING | SHOW_SOURCE);
}
