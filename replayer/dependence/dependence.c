/* The dependence check, from two traces to faults. See follow.h for the idea. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "replayer/dependence/verdict.h"

enum { LEAST_DIFFERING_STORES = 16 };

struct census {
    uint64_t instructions;
    uint32_t threads;
};

/* The space with the most threads or, with `like`, one that runs the same program; then the one
 * with the most instructions. Sets how many threads it has, and counts the spaces with several. */
static uint32_t choose_space(const struct trace *trace, const char *like, uint32_t *threads,
                             size_t *threaded)
{
    struct census *all = xcalloc(trace->space_count + 1, sizeof *all);
    for (const struct trace_segment *s = trace->segments;
         s < trace->segments + trace->segment_count; s++) {
        all[s->space].instructions += s->end - s->first;
        all[s->space].threads +=
            (!s->index || s[-1].space != s->space) &&
            trace->threads[s->thread - 1].process == trace->spaces[s->space - 1].process;
    }
    uint32_t best = 0;
    uint64_t best_rank = 0;
    *threaded = 0;
    for (uint32_t id = 1; id <= trace->space_count; id++) {
        uint64_t rank = like ? !strcmp(basename(like), basename(trace->spaces[id - 1].program))
                             : all[id].threads;
        *threaded += all[id].threads > 1;
        if (rank > best_rank ||
            (rank == best_rank && all[id].instructions > all[best].instructions)) {
            best = id;
            best_rank = rank;
        }
    }
    *threads = all[best].threads;
    free(all);
    return best;
}

static int refuse(const struct trial *t, const char *reason)
{
    return error_set(t->checker->err, "it cannot be compared with %s: %s",
                     t->checker->options->against->path, reason);
}

static struct trace_hash program_hash(const struct trial *t, enum side side)
{
    struct inspector *in = t->inspectors[side];
    size_t count = 0;
    const struct module *modules =
        symbols_modules(in->symbols, t->spaces[side], &count, t->checker->err);
    for (size_t i = 0; modules && i < count; i++)
        if (modules[i].is_program)
            return in->trace->objects[modules[i].object - 1].content;
    return (struct trace_hash){.low = side};
}

/* Data that differs before there is a second thread comes from other input. */
static int check_kinship(const struct trial *t)
{
    const struct map *variables = &t->variables.by_key;
    bool shares = t->is_same_program || outputs_are_akin(t->outputs);
    for (size_t i = 0; i < variables->capacity; i++) {
        const struct variable *v = (const struct variable *)variables->slots[i].value;
        if (!v || !variable_is_sure(&t->variables, v))
            continue;
        shares |= v->name && v->size > LINE_BYTES && v->filled[SEQUENTIAL].high &&
                  v->filled[PARALLEL].high;
        if (v->differed < LEAST_DIFFERING_STORES || v->differed < v->agreed)
            continue;
        char *reason = text_format(
            "%s differs before the first thread starts, so the runs have different input",
            v->name ? v->name : "a heap block");
        refuse(t, reason);
        free(reason);
        return -1;
    }
    return shares ? 0 : refuse(t, "the programs have no array and no printed word in common");
}

static int gather_evidence(struct trial *t)
{
    struct checker *checker = t->checker;
    struct reference reference = {0};
    struct run sequential = {0};
    struct table *crossing = crossing_find(checker, t->spaces[PARALLEL]);
    int status = !crossing ||
                 run_open(&sequential, t->inspectors[SEQUENTIAL], t->spaces[SEQUENTIAL], SEQUENTIAL,
                          &t->variables, checker->err) ||
                 reference_build(&reference, &sequential, checker->err);
    run_close(&sequential);
    status = status ||
             run_open(&t->parallel, t->inspectors[PARALLEL], t->spaces[PARALLEL], PARALLEL,
                      &t->variables, checker->err) ||
             follow_run(&t->parallel, crossing, &reference, &t->found, checker->err);
    if (!status && (t->found.is_partial || reference_is_crowded(&reference)))
        checker_add_caveat(
            checker, "some dependences: the threads share more data than the comparison keeps");
    reference_free(&reference);
    table_free(crossing);
    return status ? -1 : 0;
}

static bool show_progress(void *context, uint64_t done, uint64_t total)
{
    const struct check_options *options = context;
    if (options->progress && total)
        options->progress(options->context, done, total);
    return false;
}

static int compare(struct trial *t)
{
    struct checker *checker = t->checker;
    const struct trace *traces[SIDES] = {checker->options->against, checker->trace};
    uint32_t threads[SIDES];
    size_t threaded;
    for (enum side side = SEQUENTIAL; side < SIDES; side++) {
        if (trace_begins_midway(&traces[side]->run) || !traces[side]->run.complete ||
            !traces[side]->instructions)
            return refuse(t, side == PARALLEL ? "it does not hold the whole run"
                                              : "that trace does not hold the whole run");
        if (outputs_load(&t->outputs[side], traces[side], checker->err))
            return -1;
        if (max_u64(t->outputs[side].size[0], t->outputs[side].size[1]) > OUTPUT_KEPT_BYTES)
            checker_add_caveat(checker, "differences in the output after its first %d MiB",
                               OUTPUT_KEPT_BYTES >> 20);
    }
    checker->report->is_compared = true;
    checker->report->difference = outputs_compare(t->outputs);
    t->spaces[PARALLEL] = choose_space(checker->trace, NULL, &threads[PARALLEL], &threaded);
    if (threaded > 1)
        checker_add_caveat(checker, "dependences in any process but the one with the most threads");
    t->spaces[SEQUENTIAL] =
        choose_space(traces[SEQUENTIAL], checker->trace->spaces[t->spaces[PARALLEL] - 1].program,
                     &threads[SEQUENTIAL], &threaded);
    if (threads[SEQUENTIAL] > threads[PARALLEL])
        return refuse(t, "that run has more threads than this one; are the two swapped?");
    if (threads[PARALLEL] == 1) {
        checker_add_caveat(checker, "dependences: no process of this run has a second thread");
        return 0;
    }
    t->is_same_program = trace_hash_equals(program_hash(t, SEQUENTIAL), program_hash(t, PARALLEL));
    return gather_evidence(t) || check_kinship(t) ? -1 : verdict_give(t);
}

int check_dependences(struct checker *checker)
{
    double start = clock_seconds();
    const struct trace *against = checker->options->against;
    struct symbols *symbols = symbols_new(against);
    struct trial t = {checker, .inspectors = {inspector_open(against, symbols, checker->err),
                                              checker_inspector(checker)}};
    int status = t.inspectors[SEQUENTIAL] && t.inspectors[PARALLEL] ? 0 : -1;
    for (enum side side = SEQUENTIAL; !status && side < SIDES; side++) {
        t.inspectors[side]->poll = show_progress;
        t.inspectors[side]->poll_context = (void *)checker->options;
    }
    if (!status) {
        status = compare(&t);
        t.inspectors[PARALLEL]->poll = NULL;
    }
    run_close(&t.parallel);
    evidences_free(&t.found);
    variables_free(&t.variables);
    outputs_free(&t.outputs[SEQUENTIAL]);
    outputs_free(&t.outputs[PARALLEL]);
    inspector_close(t.inspectors[SEQUENTIAL]);
    symbols_free(symbols);
    checker_add_seconds(checker, "dependences", clock_seconds() - start);
    return status;
}
