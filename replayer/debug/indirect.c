#include "replayer/debug/indirect.h"

#include "replayer/debug/search.h"
#include "replayer/debug/step.h"

/* Each of these returns whether it has an answer, or -1. */

static int find_return(struct inspector *in, struct position *at, struct error *err)
{
    struct view view;
    int outcome = view_open(&view, in, *at, *at, err);
    if (outcome == 0) {
        struct frame resolver = view.frames.at[view.frames.count - 1];
        outcome = step_out_of(&view, &resolver, false, &at->count, err);
    }
    view_close(&view);
    return outcome < 0 ? -1 : outcome == STEP_NEW_FRAME;
}

static int take_result(struct inspector *in, struct position at, struct code_site *site,
                       struct error *err)
{
    struct view view;
    int status = view_open(&view, in, at, at, err);
    uint64_t chosen = view.stop.regs.gpr[GPR_RAX];
    const struct module *module = status < 0 ? NULL : view_module_at(&view, chosen);
    if (module)
        *site = lines_site_at(in, module, chosen - module->bias);
    view_close(&view);
    return status < 0 ? -1 : module != NULL;
}

static int resolve(struct inspector *in, struct code_site *site, struct error *err)
{
    struct target entry = {{{site->address, 1}, .executes = true}, .object = site->module->object};
    struct search search = {
        .from = {{1, 0}, in->trace->run.start_time}, .targets = &entry, .target_count = 1};
    struct waypoint stop;
    int found = search_run(in, &search, &(struct hit){0}, &stop, err);
    if (found > 0)
        found = find_return(in, &stop.at, err);
    return found > 0 ? take_result(in, stop.at, site, err) : found;
}

static bool is_among(const struct code_site *site, const struct code_site *others, size_t count)
{
    for (const struct code_site *other = others; other < others + count; other++)
        if (other->module->object == site->module->object && other->address == site->address)
            return true;
    return false;
}

int indirect_resolve(struct inspector *in, struct code_sites *sites, struct error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < sites->all.count; i++) {
        struct code_site site = sites->all.at[i];
        int found = site.is_resolver ? resolve(in, &site, err) : 1;
        if (found < 0)
            return -1;
        if (found && !is_among(&site, sites->all.at, kept))
            sites->all.at[kept++] = site;
    }
    sites->all.count = kept;
    return 0;
}
