/* The commands that look for causes: origin, slice, prune, sbreak and info slice. */
#include <inttypes.h>
#include <seccomp.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/expr.h"
#include "replayer/flow/slice.h"

enum { SHOWN_INSTANCES = 3, KEPT_INSTANCES = 1000, ORIGIN_INSTANCES = 4 };

struct shell_slice {
    struct position at;
    struct reads reads; /* if empty, the instruction there is the criterion */
    VEC(struct slice_prune) prunes;
    struct slice result;
    unsigned breakpoint; /* the number of sbreak's, or 0 */
};

static void free_reads(struct reads *reads)
{
    free(reads->ranges.at);
    free(reads->registers.at);
}

void shell_forget_slice(struct shell *sh)
{
    if (!sh->slice)
        return;
    free_reads(&sh->slice->reads);
    free(sh->slice->prunes.at);
    slice_free(&sh->slice->result);
    free(sh->slice);
    sh->slice = NULL;
}

static int note_value(struct eval *e, struct value *value, struct reads *reads)
{
    if (value->in_memory) {
        reads->ranges.count = reads->registers.count = 0;
        return value_range(e, value, VEC_PUSH(&reads->ranges));
    }
    uint64_t size = type_size(value->type);
    int gap = value_load(e, value, 0, size);
    if (gap)
        return gap < 0 ? -1 : value_fail(e, value, gap);
    if (reads->registers.count == 1 && !reads->ranges.count)
        reads->registers.at[0].size = min_u64(size, 32);
    if (reads->registers.count || reads->ranges.count)
        return 0;
    return error_set(e->err, "it is a constant here: no register or memory holds it");
}

/* The caller frees `reads`, also after an error. */
static int find_reads(struct shell *sh, const char *expression, struct reads *reads)
{
    struct eval e;
    if (shell_begin(sh, &e) < 0)
        return -1;
    sh->view.reads = reads;
    struct value *value = value_unreference(&e, expr_evaluate(&e, expression));
    sh->view.reads = NULL;
    int status = value ? note_value(&e, value, reads) : -1;
    pool_free(&e.pool);
    return status;
}

static struct slice_criterion criterion_of(struct position at, const struct reads *reads)
{
    return (struct slice_criterion){at,
                                    reads->ranges.at,
                                    reads->ranges.count,
                                    reads->registers.at,
                                    reads->registers.count,
                                    .instruction = !reads->ranges.count && !reads->registers.count};
}

static void show_line(const struct slice_line *line)
{
    const struct place *place = &line->place;
    shell_print("%s:%" PRIu32 " %s", place->file ? place->file : line->module->name, place->line,
                place->function ? place->function : "??");
}

static void show_ends(const struct slice *slice)
{
    for (size_t i = 0; i < slice->sources.count; i++)
        if (slice->sources.at[i].kind == SOURCE_ALTERED)
            shell_print("It goes back to the alteration at %u:%" PRIu64 ".\n",
                        slice->sources.at[i].at.thread, slice->sources.at[i].at.count);
    fflush(stdout);
    if (slice->reaches_start)
        cli_message("some of it goes back to before the trace began");
}

static void show_slice(const struct slice *slice)
{
    struct position(*shown)[SHOWN_INSTANCES] = xcalloc(slice->lines.count, sizeof *shown);
    size_t *counts = xcalloc(slice->lines.count, sizeof *counts);
    for (size_t i = 0; i < slice->instances.count; i++) {
        const struct slice_instance *instance = &slice->instances.at[i];
        if (instance->kind == SLICE_STATEMENT && counts[instance->line] < SHOWN_INSTANCES)
            shown[instance->line][counts[instance->line]++] = instance->at;
    }
    for (size_t i = 0; i < slice->lines.count; i++) {
        uint64_t more = slice->lines.at[i].counts[SLICE_STATEMENT] - counts[i];
        show_line(&slice->lines.at[i]);
        for (size_t k = 0; k < counts[i]; k++)
            shell_print("%s %u:%" PRIu64, k ? "," : " at", shown[i][k].thread, shown[i][k].count);
        if (more)
            shell_print(" and %" PRIu64 " more", more);
        shell_print("\n");
    }
    free(counts);
    free(shown);
    show_ends(slice);
    if (!slice->lines.count && !slice->sources.count)
        cli_message("the slice is empty: no line of the program has a part in it");
}

/* On failure the slice keeps the result that it had. */
static int compute(struct shell *sh, struct shell_slice *slice)
{
    struct slice_request request = {criterion_of(slice->at, &slice->reads), slice->prunes.at,
                                    slice->prunes.count, .instances_a_line = KEPT_INSTANCES};
    struct slice result;
    int status = slice_compute(sh->in, &request, &result, &sh->err);
    cli_progress_erase();
    slice_free(status ? &result : &slice->result);
    if (status)
        return -1;
    slice->result = result;
    show_slice(&result);
    return 0;
}

int shell_slice(struct shell *sh, char *args)
{
    struct shell_slice made = {.at = sh->view.at};
    if ((*args && find_reads(sh, args, &made.reads)) || compute(sh, &made)) {
        free_reads(&made.reads);
        return -1;
    }
    shell_forget_slice(sh);
    sh->slice = xcalloc(1, sizeof made);
    *sh->slice = made;
    return 0;
}

static int need_slice(struct shell *sh)
{
    return sh->slice ? 0 : error_set(&sh->err, "There is no slice yet.  Try \"slice EXPR\"");
}

static bool is_same_line(const struct place *a, const struct place *b)
{
    return a->file && b->file && a->line == b->line && strcmp(a->file, b->file) == 0;
}

/* Where `break` would stop for a line; failing that, where the slice met it. */
static void add_sites(struct shell *sh, size_t index, struct code_sites *sites)
{
    const struct slice *slice = &sh->slice->result;
    const struct slice_line *line = &slice->lines.at[index];
    struct code_sites found = {0};
    struct error ignored;
    size_t before = sites->all.count;
    if (line->place.file)
        lines_find_line(sh->in, line->place.file, line->place.line, &found, &ignored);
    for (size_t i = 0; i < found.all.count; i++)
        if (is_same_line(&found.all.at[i].place, &line->place))
            *VEC_PUSH(&sites->all) = found.all.at[i];
    for (size_t i = 0; sites->all.count == before && i < slice->instances.count; i++)
        if (slice->instances.at[i].line == index)
            *VEC_PUSH(&sites->all) = (struct code_site){
                line->module, slice->instances.at[i].pc - line->module->bias, .place = line->place};
    free(found.all.at);
}

/* A slice has one breakpoint, which follows it as it is pruned. */
static void place_breakpoint(struct shell *sh)
{
    struct shell_slice *slice = sh->slice;
    struct breakpoint *b = breakpoints_find(&sh->breakpoints, slice->breakpoint);
    if (!b)
        b = breakpoints_add(
            &sh->breakpoints,
            (struct breakpoint){.kind = BREAK_CODE, .text = xstrdup("the slice"), .range.size = 1});
    slice->breakpoint = b->number;
    b->sites.all.count = 0;
    for (size_t i = 0; i < slice->result.lines.count; i++)
        add_sites(sh, i, &b->sites);
    if (!b->sites.all.count)
        breakpoints_delete(&sh->breakpoints, b);
}

int shell_sbreak(struct shell *sh, char *args __attribute__((unused)))
{
    if (need_slice(sh))
        return -1;
    size_t count = sh->slice->result.lines.count;
    if (!count)
        return error_set(&sh->err, "The slice is empty");
    place_breakpoint(sh);
    shell_print("Breakpoint %u at the %zu line%s of the slice.\n", sh->slice->breakpoint, count,
                count == 1 ? "" : "s");
    return 0;
}

/* Flags the slice's lines that a location names: one line, or all those of a function. */
static int find_lines(struct shell *sh, const char *location, bool *named)
{
    const struct slice *slice = &sh->slice->result;
    const char *digits = shell_line_in(location);
    uint32_t line = digits ? strtoul(digits, NULL, 10) : 0;
    bool any = false;
    struct code_sites sites = {0};
    int status = shell_find_sites(sh, location, &sites);
    for (size_t i = 0; !status && i < slice->lines.count; i++) {
        const struct place *place = &slice->lines.at[i].place;
        for (const struct code_site *s = sites.all.at; s < sites.all.at + sites.all.count; s++) {
            struct place typed = {.file = s->place.file, .line = line};
            named[i] |= digits ? is_same_line(place, &typed)
                               : place->file && place->function && s->place.function &&
                                     strcmp(place->function, s->place.function) == 0;
        }
        any |= named[i];
    }
    free(sites.all.at);
    return status || any ? status : error_set(&sh->err, "%.200s is not in the slice", location);
}

static int prune_lines(struct shell *sh, const char *location)
{
    const struct slice *slice = &sh->slice->result;
    bool *named = xcalloc(slice->lines.count, sizeof *named);
    int status = find_lines(sh, location, named);
    for (size_t i = 0; !status && i < slice->lines.count; i++)
        if (named[i])
            *VEC_PUSH(&sh->slice->prunes) = (struct slice_prune){
                .file = slice->lines.at[i].place.file, .line = slice->lines.at[i].place.line};
    free(named);
    return status;
}

static int prune_value(struct shell *sh, const char *expression)
{
    struct reads reads = {0};
    struct slice_prune prune = {.at = sh->view.at, .sp = sh->view.stop.regs.gpr[GPR_RSP]};
    int status = find_reads(sh, expression, &reads);
    if (!status && reads.ranges.count + reads.registers.count > 1)
        status = error_set(&sh->err, "it is made of several values; prune them one at a time");
    if (!status && reads.ranges.count)
        prune.range = reads.ranges.at[0];
    else if (!status && reads.registers.count)
        prune.held = reads.registers.at[0];
    if (!status)
        *VEC_PUSH(&sh->slice->prunes) = prune;
    free_reads(&reads);
    return status;
}

/* A line number, a name after a single colon, or a function. */
static bool is_location(struct shell *sh, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!text[strspn(text, "0123456789")] ||
        (colon && colon > text && colon[-1] != ':' && !strchr(text, '?')))
        return true;
    struct eval e;
    const struct type *type = shell_begin(sh, &e) < 0 ? NULL : expr_type(&e, text);
    struct code_sites sites = {0};
    bool found = (!type || type_strip(type)->kind == TYPE_FUNCTION) &&
                 shell_find_sites(sh, text, &sites) == 0;
    free(sites.all.at);
    pool_free(&e.pool);
    return found;
}

int shell_prune(struct shell *sh, char *args)
{
    if (!*args)
        return error_set(&sh->err, "Argument required (a value or a line that is right)");
    if (need_slice(sh))
        return -1;
    size_t before = sh->slice->prunes.count;
    if ((is_location(sh, args) ? prune_lines : prune_value)(sh, args) || compute(sh, sh->slice)) {
        sh->slice->prunes.count = before;
        return -1;
    }
    if (breakpoints_find(&sh->breakpoints, sh->slice->breakpoint))
        place_breakpoint(sh);
    return 0;
}

int shell_info_slice(struct shell *sh, char *args)
{
    if (need_slice(sh))
        return -1;
    const struct slice *slice = &sh->slice->result;
    if (!*args) {
        show_slice(slice);
        return 0;
    }
    bool *named = xcalloc(slice->lines.count, sizeof *named), is_cut = false;
    int status = find_lines(sh, args, named);
    for (size_t i = 0; !status && i < slice->instances.count; i++) {
        const struct slice_instance *instance = &slice->instances.at[i];
        if (!named[instance->line] || instance->kind != SLICE_STATEMENT)
            continue;
        shell_print("%u:%" PRIu64 " ", instance->at.thread, instance->at.count);
        show_line(&slice->lines.at[instance->line]);
        shell_print("\n");
        is_cut |= slice->lines.at[instance->line].counts[SLICE_STATEMENT] > KEPT_INSTANCES;
    }
    fflush(stdout);
    if (is_cut)
        cli_message("only the nearest %d instances of a line are kept", KEPT_INSTANCES);
    free(named);
    return status;
}

static void show_initial(struct shell *sh, const struct slice_source *source)
{
    char name[256];
    if (!view_module_at(&sh->view, source->offset) ||
        inspector_variable_name(sh->in, source->at, source->offset, 1, name, sizeof name,
                                &sh->err) <= 0)
        snprintf(name, sizeof name, "the memory at 0x%" PRIx64, source->offset);
    shell_print("It is the initial value of %s: the trace shows no write of it.\n", name);
}

static void show_source(struct shell *sh, const struct slice_source *source,
                        const struct module *module)
{
    static const char *const verbs[] = {
        [SOURCE_COMPUTED] = "computed it",
        [SOURCE_CONSTANT] = "made it from a constant",
        [SOURCE_ALLOCATED] = "got it from the allocator",
        [SOURCE_MAPPED] = "got it in a new mapping",
        [SOURCE_KERNEL] = "got it from the system call",
        [SOURCE_INPUT] = "read it from",
        [SOURCE_RELAYED] = "read it from",
    };
    shell_print(" %s", verbs[source->kind]);
    if (source->kind == SOURCE_KERNEL) {
        char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, (int)source->number);
        if (name)
            shell_print(" %s", name);
        else
            shell_print(" numbered %u", source->number);
        free(name);
    } else if (source->kind == SOURCE_INPUT || source->kind == SOURCE_RELAYED) {
        bool is_known = source->file - 1 < sh->trace->file_count;
        shell_print(" %s", is_known ? sh->trace->files[source->file - 1].path : "a descriptor");
        if (source->has_offset)
            shell_print(", at offset %" PRIu64, source->offset);
    } else if (source->kind <= SOURCE_CONSTANT && source->module && source->module != module) {
        shell_print(", in %s", source->module->name);
    }
}

/* Returns whether the value was made there. */
static bool show_hop(struct shell *sh, const struct slice *trail, size_t index)
{
    const struct slice_instance *instance = &trail->instances.at[index];
    const struct slice_line *line = &trail->lines.at[instance->line];
    const struct slice_source *source = NULL;
    for (size_t i = trail->sources.count; i--;)
        source = trail->sources.at[i].instance == index ? &trail->sources.at[i] : source;
    shell_print("%u:%" PRIu64 " ", instance->at.thread, instance->at.count);
    show_line(line);
    if (source)
        show_source(sh, source, line->module);
    shell_print("%s\n", source ? "" : " copied it");
    return source && source->kind != SOURCE_RELAYED;
}

static void show_trail(struct shell *sh, const struct slice *trail)
{
    uint64_t hidden = -trail->instances.count;
    for (size_t i = 0; i < trail->lines.count; i++)
        hidden += trail->lines.at[i].counts[SLICE_STATEMENT];
    for (size_t i = 0; i < trail->instances.count; i++) {
        const struct place *place = &trail->lines.at[trail->instances.at[i].line].place;
        if (show_hop(sh, trail, i) && shell_has_source(sh, place))
            shell_show_lines(sh, place, place->line, place->line);
    }
    for (size_t i = 0; i < trail->sources.count; i++) {
        const struct slice_source *source = &trail->sources.at[i];
        if (source->kind == SOURCE_INITIAL) {
            show_initial(sh, source);
        } else if (source->instance == SIZE_MAX && source->kind != SOURCE_ALTERED) {
            shell_print("%u:%" PRIu64 " %s", source->at.thread, source->at.count,
                        source->module ? source->module->name : "??");
            show_source(sh, source, source->module);
            shell_print("\n");
        }
    }
    show_ends(trail);
    if (hidden)
        cli_message("%" PRIu64 " more copies by the same lines are left out", hidden);
    if (trail->sources.count == SLICE_MAX_SOURCES)
        cli_message("only the origins of its %d latest parts are shown", SLICE_MAX_SOURCES);
    if (!trail->sources.count)
        cli_message("the trace shows nothing that made it");
}

int shell_origin(struct shell *sh, char *args)
{
    struct reads reads = {0};
    struct slice trail = {0};
    if (!*args)
        return error_set(&sh->err, "Argument required (expression to follow back)");
    int status = find_reads(sh, args, &reads);
    struct slice_request request = {criterion_of(sh->view.at, &reads),
                                    .instances_a_line = ORIGIN_INSTANCES, .copies_only = true};
    if (!status)
        status = slice_compute(sh->in, &request, &trail, &sh->err);
    cli_progress_erase();
    if (!status)
        show_trail(sh, &trail);
    slice_free(&trail);
    free_reads(&reads);
    return status;
}
