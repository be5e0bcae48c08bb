#include "replayer/checks/checker.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "replayer/checks/join.h"
#include "replayer/checks/memory/memory.h"
#include "replayer/debug/image.h"

enum { LONG_INSTRUCTIONS = 2000000000 };

static const struct {
    const char *name, *meaning;
    bool is_checked;
} fault_kinds[] = {
#define X(id, name, checked, meaning) {name, meaning, checked},
    FAULT_KINDS(X)
#undef X
};

const char *fault_kind_name(enum fault_kind kind)
{
    return fault_kinds[kind].name;
}

const char *fault_kind_meaning(enum fault_kind kind)
{
    return fault_kinds[kind].meaning;
}

int fault_kind_named(const char *name)
{
    int kind = FAULT_KIND_COUNT - 1;
    while (kind >= 0 && strcasecmp(name, fault_kind_name(kind)) != 0)
        kind--;
    return kind;
}

uint32_t fault_kinds_checked(void)
{
    uint32_t kinds = 0;
    for (int kind = 0; kind < FAULT_KIND_COUNT; kind++)
        kinds |= (uint32_t)fault_kinds[kind].is_checked << kind;
    return kinds;
}

void checker_add_seconds(struct checker *checker, const char *stage, double seconds)
{
    struct check_report *report = checker->report;
    size_t i = 0;
    while (i < report->stage_count && strcmp(report->stages[i].name, stage) != 0)
        i++;
    assert(i < CHECK_MAX_STAGES);
    report->stage_count += i == report->stage_count;
    report->stages[i].name = stage;
    report->stages[i].seconds += seconds;
}

struct inspector *checker_inspector(struct checker *checker)
{
    if (!checker->inspector &&
        (checker->inspector = inspector_open(checker->trace, checker->symbols, checker->err))) {
        inspector_heed(checker->inspector, checker->options->is_interrupted);
        inspector_hurry_stacks(checker->inspector);
    }
    return checker->inspector;
}

static int consume(void *context, struct pipeline_parcel *parcel, struct error *err)
{
    (void)err;
    struct checker *checker = context;
    if (checker->report->passes == 1)
        io_count(checker, parcel);
    if (checker->report->passes == 1 && checker->memory)
        memory_check_consume(checker->memory, parcel);
    if (checker->join)
        join_consume(checker->join, parcel, pipeline_release);
    else
        pipeline_release(parcel);
    return 0;
}

static void progress(void *context, uint64_t instructions)
{
    const struct checker *checker = context;
    checker->options->progress(checker->options->context, instructions,
                               checker->trace->instructions);
}

int checker_pass(struct checker *checker, const struct pipeline_space *spaces, struct join *join)
{
    struct check_report *report = checker->report;
    if (!report->passes && checker->memory)
        spaces = memory_check_spaces(checker->memory, spaces);
    struct pipeline_request request = {
        .trace = checker->trace,
        .engine = checker->engine,
        .spaces = spaces,
        .techniques = &report->techniques,
        .context = checker,
        .consume = consume,
        .progress = checker->options->progress ? progress : NULL,
        .is_interrupted = checker->options->is_interrupted,
        .workers = checker->options->workers,
        .memory = checker->options->memory,
    };
    struct pipeline_totals totals;
    checker->join = join;
    report->passes++;
    int status = pipeline_run(&request, &totals, checker->err);
    if (*totals.takeover.text) {
        report->takeover = totals.takeover;
        report->engine = "cpu";
    }
    report->instructions = totals.instructions;
    report->intervals = totals.intervals;
    report->verified = totals.verified;
    report->supplied = totals.supplied;
    report->handed_back = totals.handed_back;
    for (size_t i = 0; i < STAGE_COUNT; i++)
        checker_add_seconds(checker, pipeline_stage_names[i], totals.stage_seconds[i]);
    return status;
}

/* Such a program is checked all the same, but less is known of what it means. */
static int note_bare_programs(struct checker *checker)
{
    enum { MAX_NAMED = 3 };
    const struct trace *trace = checker->trace;
    struct map seen = {0};
    char *names = xstrdup("");
    size_t bare = 0, count = 0;
    int status = 0;
    for (uint32_t space = 1; space <= trace->space_count && !status; space++) {
        if (trace->spaces[space - 1].parent)
            continue;
        const struct module *modules =
            symbols_modules(checker->symbols, space, &count, checker->err);
        status = modules ? 0 : -1;
        for (const struct module *module = modules; modules && module < modules + count; module++) {
            uint64_t name = XXH64(module->name, strlen(module->name), 0);
            if (!module->is_program || map_get(&seen, name))
                continue;
            map_put(&seen, name, 1);
            if (!image_dwarf(symbols_module_image(checker->symbols, module)) && bare++ < MAX_NAMED)
                text_append(&names, "%s%s", *names ? ", " : "", module->name);
        }
    }
    if (bare > MAX_NAMED)
        text_append(&names, " and %zu more", bare - MAX_NAMED);
    if (bare)
        checker_add_caveat(checker,
                           "source lines, variables and atomic types in %s: there is no debug "
                           "information (build with -g)",
                           names);
    free(names);
    map_free(&seen);
    return status;
}

static int run_checks(struct checker *checker)
{
    const struct trace_run *run = &checker->trace->run;
    uint32_t kinds = checker->report->kinds;
    if (trace_begins_midway(run))
        checker_add_caveat(checker, "the start of the run: the trace begins later");
    if (!run->complete)
        checker_add_caveat(checker, "the rest of the run: the recording stopped first%s%s",
                           *run->problem ? "; " : "", run->problem);
    if (note_bare_programs(checker))
        return -1;
    if (kinds & 1 << FAULT_DEPENDENCE && check_dependences(checker))
        return -1;
    kinds &= ~(1 << FAULT_DEPENDENCE);
    if (kinds & 1 << FAULT_CRASH && check_crashes(checker))
        return -1;
    if (kinds & MEMORY_KINDS && !(checker->memory = memory_check_new(checker)))
        return -1;
    if (kinds & ~(1 << FAULT_CRASH | MEMORY_KINDS) ? check_threads(checker)
                                                   : checker_pass(checker, NULL, NULL))
        return -1;
    if (checker->memory && memory_check_finish(checker->memory))
        return -1;
    io_report(checker);
    return 0;
}

static void take_faults(struct checker *checker)
{
    struct check_report *report = checker->report;
    report->faults = xcalloc(checker->faults.count, sizeof *report->faults);
    for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++)
        for (size_t i = 0; i < checker->faults.count; i++)
            if (checker->faults.at[i].kind == kind)
                report->faults[report->fault_count++] = checker->faults.at[i];
    free(checker->faults.at);
}

struct check_report *check_trace(const struct trace *trace, const struct check_options *options,
                                 struct error *err)
{
    double start = clock_seconds();
    if (trace->instructions >= LONG_INSTRUCTIONS)
        alloc_use_large_pages();
    struct check_report *report = xcalloc(1, sizeof *report);
    struct checker checker = {
        .trace = trace,
        .options = options,
        .engine = options->engine ? options->engine : engine_cpu_open(),
        .err = err,
        .report = report,
        .symbols = symbols_new(trace),
        .io = xcalloc(trace->file_count, sizeof *checker.io),
    };
    report->engine = checker.engine->name;
    techniques_init(&report->techniques, options->techniques, strcmp(report->engine, "gpu") == 0);
    report->complete = trace->run.complete;
    report->kinds = options->kinds ? options->kinds : fault_kinds_checked();
    if (!options->kinds && options->against)
        report->kinds |= 1 << FAULT_DEPENDENCE;
    int status = run_checks(&checker);

    memory_check_free(checker.memory);
    take_faults(&checker);
    report->caveats = checker.caveats.at;
    report->caveat_count = checker.caveats.count;
    if (checker.inspector)
        inspector_close(checker.inspector);
    if (!options->engine)
        checker.engine->close(checker.engine);
    symbols_free(checker.symbols);
    free(checker.io);
    report->seconds = clock_seconds() - start;
    if (!status)
        return report;
    check_report_free(report);
    return NULL;
}

void check_report_free(struct check_report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->fault_count; i++)
        fault_free(&report->faults[i]);
    for (size_t i = 0; i < report->caveat_count; i++)
        free(report->caveats[i]);
    free(report->faults);
    free(report->caveats);
    free(report->difference.expected);
    free(report->difference.actual);
    free(report->io);
    free(report);
}
