#include "replayer/checks/race_detail.h"

#include <inttypes.h>

#include "base/text.h"
#include "replayer/checks/access_value.h"
#include "replayer/checks/heap_name.h"
#include "replayer/checks/lock_name.h"
#include "replayer/checks/probe.h"
#include "replayer/checks/shared_sync.h"

enum {
    MAX_DESCRIBED = 100,
    STORING_INSTRUCTIONS = 4, /* after a call, by which its result is in its variable */
    /* Details take another pass. With no debug information they tell too little for a long one. */
    BARE_INSTRUCTIONS = 200000000,
};

struct detail {
    struct race_fault of;
    const struct probe_pair *probes;
    bool has_source;
    struct named_part variable;
    int naming; /* an enum heap_naming; a variable counts as the best */
    struct access_value values[2];
};

/* A side of a race. */
struct stop {
    struct position at;
    struct detail *detail;
    size_t side;
};

bool race_has_source(const struct fault *fault)
{
    return site_leading_frame(&fault->sites[0])->own || site_leading_frame(&fault->sites[1])->own;
}

static int compare_stops(const void *left, const void *right)
{
    const struct stop *a = left, *b = right;
    if (a->at.thread != b->at.thread)
        return a->at.thread < b->at.thread ? -1 : 1;
    if (a->at.count != b->at.count)
        return a->at.count < b->at.count ? -1 : 1;
    return (a->detail > b->detail) - (a->detail < b->detail);
}

/* A local is surely in scope when its own thread touches it, and that is the thread whose stack
 * pointer is just below it. */
static size_t nearest_side(const struct conflict *race)
{
    uint64_t top = race->address + RED_ZONE_BYTES;
    return top - race->hits[1].rsp < top - race->hits[0].rsp;
}

static int name_by_pointer(struct checker *checker, struct detail *detail, struct position at)
{
    const struct conflict *race = detail->of.race;
    struct heap_bytes bytes = {race->address, race->size, detail->probes->block,
                               detail->probes->block_size};
    struct named_part found;
    if (detail->naming == HEAP_BY_START || !detail->has_source)
        return 0;
    int naming = heap_name(checker->inspector, at, bytes, &found, checker->err);
    if (naming > detail->naming) {
        detail->naming = naming;
        detail->variable = found;
    }
    return naming < 0 ? -1 : 0;
}

/* Locals have names only in debug information, and looking for one may replay other threads. */
static int find_name(struct checker *checker, const struct stop *stop)
{
    struct detail *detail = stop->detail;
    const struct conflict *race = detail->of.race;
    if (detail->probes->block_size)
        return name_by_pointer(checker, detail, stop->at);
    if (stop->side != nearest_side(race) ||
        !(detail->has_source || symbols_module_at(checker->symbols, race->space,
                                                  race->hits[stop->side].time, race->address)))
        return 0;
    int named = inspector_variable(checker->inspector, stop->at, race->address, race->size,
                                   &detail->variable, checker->err);
    detail->naming = named > 0 ? HEAP_BY_START : HEAP_UNNAMED;
    return named < 0 ? -1 : name_by_pointer(checker, detail, stop->at);
}

static int visit(struct checker *checker, const struct stop *stop)
{
    struct detail *detail = stop->detail;
    const struct conflict *race = detail->of.race;
    const struct probe *probe = &detail->probes->sides[stop->side];
    struct fault_site *site = &detail->of.fault->sites[stop->side];
    unsigned flags = race->hits[stop->side].flags;
    if (find_name(checker, stop))
        return -1;
    site->knows_locks = probe->taken || !(flags & ACCESS_LOCKED);
    for (size_t i = 0; probe->taken && i < probe->held_count; i++) {
        char *name = lock_name(checker, stop->at, probe->held[i], NULL);
        if (!name)
            return -1;
        *VEC_PUSH(&site->locks) = name;
    }
    return access_value_read(checker->inspector, stop->at, race->address, flags & ACCESS_WRITE,
                             &detail->values[stop->side], checker->err);
}

/* With no pointer in sight at either access, the one that first got the block gives the name. */
static int add_allocation(struct checker *checker, struct detail *detail)
{
    struct position at = detail->probes->allocated;
    struct position stored = {at.thread, at.count + STORING_INSTRUCTIONS};
    if (fault_add_related(
            checker, detail->of.fault, (struct position){at.thread, at.count - 1},
            text_format("allocation of %" PRIu64 " bytes", detail->probes->block_size)))
        return -1;
    return detail->naming || stored.count >= trace_thread_instructions(checker->trace, at.thread)
               ? 0
               : name_by_pointer(checker, detail, stored);
}

static void summarise(const struct detail *detail)
{
    const struct conflict *race = detail->of.race;
    struct fault *fault = detail->of.fault;
    fault->variable = detail->naming ? xstrdup(detail->variable.name) : NULL;
    fault->summary = xstrdup("nothing orders these accesses to ");
    if (detail->naming)
        text_append(&fault->summary, "%s", detail->variable.name);
    else if (detail->probes && detail->probes->block_size)
        text_append(&fault->summary, "byte %" PRIu64 " of a heap block of %" PRIu64,
                    race->address - detail->probes->block, detail->probes->block_size);
    else
        text_append(&fault->summary, "0x%" PRIx64, race->address);
    if (!race_has_source(fault))
        text_append(&fault->summary, ", unless they are atomics: there is no debug information");
    if (race->hits[0].thread == race->hits[1].thread)
        *VEC_PUSH(&fault->notes) = text_format("Both ran on thread %" PRIu32
                                               " this time, but OpenMP may run them on two at once",
                                               race->hits[0].thread);
}

static int finish(struct checker *checker, const struct space_plan *plans, struct detail *detail)
{
    const struct probe_pair *probes = detail->probes;
    if ((probes->block_size && add_allocation(checker, detail)) ||
        (probes->sides[0].taken && probes->sides[1].taken &&
         describe_shared_sync(checker, &plans[detail->of.race->space - 1], probes->shared.at,
                              probes->shared.count, detail->of.fault)))
        return -1;
    for (size_t side = 0; side < 2; side++)
        detail->of.fault->sites[side].value = access_value_text(
            checker->inspector, probes->sides[side].at, &detail->values[side], &detail->variable);
    return 0;
}

int describe_races(struct checker *checker, const struct space_plan *plans,
                   const struct race_fault *races, size_t count)
{
    size_t described = count < MAX_DESCRIBED ? count : MAX_DESCRIBED;
    struct probes probes = {xcalloc(described, sizeof *probes.pairs), described, 0};
    struct detail *details = xcalloc(count, sizeof *details);
    struct stop *stops = xcalloc(2 * described, sizeof *stops);
    bool is_worth_it = checker->trace->instructions < BARE_INSTRUCTIONS;
    for (size_t i = 0; i < count; i++)
        details[i] = (struct detail){races[i], .has_source = race_has_source(races[i].fault)};
    for (size_t i = 0; i < 2 * described; i++) {
        const struct conflict *race = races[i / 2].race;
        struct probe_pair *pair = &probes.pairs[i / 2];
        pair->address = race->address | plans[race->space - 1].tag;
        pair->sides[i % 2].at =
            (struct position){race->hits[i % 2].thread, race->hits[i % 2].count};
        details[i / 2].probes = pair;
        stops[i] = (struct stop){pair->sides[i % 2].at, &details[i / 2], i % 2};
        is_worth_it |= details[i / 2].has_source;
    }
    int status = count && is_worth_it ? probes_run(checker, plans, &probes) : 0;
    qsort(stops, 2 * described, sizeof *stops, compare_stops);
    for (size_t i = 0; i < 2 * described && !status; i++)
        status = is_worth_it ? visit(checker, &stops[i]) : find_name(checker, &stops[i]);
    for (size_t i = 0; i < described && !status; i++)
        status = finish(checker, plans, &details[i]);
    for (size_t i = 0; i < count; i++)
        summarise(&details[i]);
    probes_free(&probes);
    free(details);
    free(stops);
    return status;
}
