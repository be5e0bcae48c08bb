#include "replayer/branch/plan.h"

#include <dwarf.h>
#include <string.h>

#include "base/search.h"
#include "replayer/debug/moment.h"
#include "replayer/debug/search.h"
#include "replayer/debug/units.h"

enum { MOST_LINES = 8 }; /* that a statement runs on for */

/* An instruction, by the file's addresses. */
struct step {
    uint64_t address, target; /* of a direct jump */
    enum { GOES_ON, JUMPS, BRANCHES, LEAVES } flow;
    uint8_t condition;
    bool is_on_line, is_target, has_effect, calls;
    uint32_t line; /* 0 if in another file */
    int64_t pushed;
};

/* A function. One more step stands for its end. */
struct listing {
    VEC(struct step) steps;
    const struct code_site *site;
    bool returns_value;
    bool is_plain; /* it sets up a frame pointer at once, as unoptimized code does */
};

static struct step describe(const struct x86_insn *insn)
{
    const ZydisDecodedOperand *memory = x86_memory_operand(insn), *first = insn->operands;
    ZydisMnemonic m = insn->z.mnemonic;
    struct step step = {insn->address, .condition = insn->z.opcode & 15,
                        .has_effect = memory && memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE};
    step.calls = m == ZYDIS_MNEMONIC_CALL;
    bool is_direct = insn->z.raw.imm[0].is_relative;
    if (insn->category == X86_BRANCH && m != ZYDIS_MNEMONIC_CALL) {
        bool is_jcc =
            insn->z.meta.category == ZYDIS_CATEGORY_COND_BR && (insn->z.opcode & 0xfc) != 0xe0;
        step.flow = is_jcc ? BRANCHES : is_direct && m == ZYDIS_MNEMONIC_JMP ? JUMPS : LEAVES;
        step.target = is_direct ? x86_branch_target(insn) : 0;
    }
    if (m == ZYDIS_MNEMONIC_PUSH || m == ZYDIS_MNEMONIC_POP)
        step.pushed = m == ZYDIS_MNEMONIC_PUSH ? 8 : -8;
    else if ((m == ZYDIS_MNEMONIC_SUB || m == ZYDIS_MNEMONIC_ADD) &&
             first->type == ZYDIS_OPERAND_TYPE_REGISTER && first->reg.value == ZYDIS_REGISTER_RSP)
        step.pushed = (m == ZYDIS_MNEMONIC_SUB ? 1 : -1) * insn->z.raw.imm[0].value.s;
    return step;
}

/* The last step's index if no instruction starts there. */
static size_t index_of(const struct listing *l, uint64_t address)
{
    size_t low = PARTITION_POINT(middle, l->steps.count - 1, l->steps.at[middle].address < address);
    return l->steps.at[low].address == address ? low : l->steps.count - 1;
}

static int list_function(struct inspector *in, const struct code_site *site, struct listing *l,
                         struct error *err)
{
    const struct module *module = site->module;
    struct image *image = symbols_module_image(in->symbols, module);
    const struct image_symbol *symbol = image_symbol_at(image, site->address);
    const uint8_t *code = symbol ? image_bytes_at(image, symbol->address, symbol->size) : NULL;
    *l = (struct listing){.site = site};
    if (!code || !site->place.file) {
        error_set(err, "there is no line information for that code");
        return -1;
    }
    struct x86_insn insn;
    struct statement statement = {0};
    uint64_t at = 0;
    for (;
         at < symbol->size && x86_decode(&insn, symbol->address + at, code + at, symbol->size - at);
         at += insn.z.length) {
        struct step *step = VEC_PUSH(&l->steps);
        *step = describe(&insn);
        if (insn.address + module->bias - statement.code.address >= statement.code.size)
            statement = lines_statement(in, module, insn.address + module->bias);
        if (statement.place.file && !strcmp(statement.place.file, site->place.file))
            step->line = statement.place.line;
        step->is_on_line = step->line == site->place.line;
    }
    *VEC_PUSH(&l->steps) = (struct step){symbol->address + at, .flow = LEAVES};
    for (size_t i = 0; i < l->steps.count; i++)
        if (l->steps.at[i].target)
            l->steps.at[index_of(l, l->steps.at[i].target)].is_target = true;
    l->is_plain = memmem(code, min_u64(symbol->size, 8), "\x55\x48\x89\xe5", 4);
    struct scopes scopes;
    units_scopes(image, site->address, &scopes);
    l->returns_value = scopes.count && dwarf_hasattr_integrate(scopes.dies, DW_AT_type);
    return 0;
}

static int add_site(struct plan *plan, const struct code_site *origin, struct detour_site site,
                    struct error *err)
{
    struct detour *detour = &plan->detour;
    for (size_t i = 0; i < detour->site_count; i++)
        if (detour->sites[i].address == site.address && plan->objects[i] == origin->module->object)
            return 0;
    if (detour->site_count == DETOUR_SITES)
        return error_set(err, "that code was compiled in more than %d places", DETOUR_SITES);
    plan->objects[detour->site_count] = origin->module->object;
    detour->sites[detour->site_count++] = site;
    return 0;
}

/* Where control is next decided, going on from an address; an exit if it leaves the jumps from
 * `from` to `last`, and else 0. Jumps that only pass it on are followed. */
static uint64_t exit_after(const struct listing *l, uint64_t address, size_t from, size_t last)
{
    size_t i = index_of(l, address);
    if (i <= from || i > last)
        return address;
    while (i <= last && l->steps.at[i].flow == GOES_ON)
        i++;
    return i <= last && l->steps.at[i].flow == BRANCHES ? 0 : address;
}

/* Whether the conditional jumps from `first` to `last` have just two ways out. */
static bool find_exits(const struct listing *l, size_t first, size_t last, uint64_t exits[2])
{
    exits[0] = exits[1] = 0;
    for (size_t i = first; i <= last; i++) {
        for (int taken = 0; taken < 2 && l->steps.at[i].flow == BRANCHES; taken++) {
            uint64_t exit =
                exit_after(l, taken ? l->steps.at[i].target : l->steps.at[i + 1].address, i, last);
            if (exit && exits[0] && exits[1] && exit != exits[0] && exit != exits[1])
                return false;
            if (exit)
                exits[exits[0] && exit != exits[0]] = exit;
        }
    }
    return exits[1];
}

/* Whether an instruction with another line may be part of a statement: one that runs on to the next
 * lines, or that loads a lambda's capture, to which gcc gives the line of its first use. */
static bool may_belong(const struct listing *l, const struct step *step)
{
    return step->line - l->site->place.line <= MOST_LINES ||
           (l->is_plain && !step->has_effect && !step->calls);
}

/* The last jump of the longest condition that begins with the jump at `first`. */
static size_t end_of_condition(const struct listing *l, size_t first)
{
    enum { MOST_STEPS = 200 };
    size_t last = first;
    uint64_t exits[2];
    for (size_t i = first + 1; i < l->steps.count && i < first + MOST_STEPS; i++) {
        const struct step *step = &l->steps.at[i];
        if (step->flow == JUMPS || step->flow == LEAVES ||
            (!step->is_on_line && (!l->is_plain || step->has_effect || !may_belong(l, step))))
            break;
        if (step->flow == BRANCHES && step->is_on_line && find_exits(l, first, i, exits))
            last = i;
    }
    return last;
}

static int plan_switch(struct inspector *in, const struct code_site *site, struct plan *plan,
                       struct error *err)
{
    struct listing l;
    int status = list_function(in, site, &l, err);
    bool found = false;
    for (size_t first = 0; !status && first < l.steps.count; first++) {
        uint64_t exits[2];
        if (l.steps.at[first].flow != BRANCHES || !l.steps.at[first].is_on_line)
            continue;
        size_t last = end_of_condition(&l, first);
        for (size_t i = first; !status && i <= last && find_exits(&l, first, last, exits); i++) {
            const struct step *step = &l.steps.at[i];
            struct detour_site jump = {step->address, step->condition, {0}};
            for (int taken = 0; taken < 2 && step->flow == BRANCHES; taken++) {
                uint64_t exit = exit_after(&l, taken ? step->target : step[1].address, i, last);
                jump.instead[taken] = exit ? exits[exit == exits[0]] : 0;
            }
            if (step->flow == BRANCHES && !(status = add_site(plan, site, jump, err)))
                plan->continues[plan->detour.site_count - 1] |=
                    i > first &&
                    plan->detour.sites[plan->detour.site_count - 1].address == jump.address;
            found = true;
        }
        first = last;
    }
    free(l.steps.at);
    return status || found ? status
                           : error_set(err,
                                       "%s:%u has no conditional jump; an optimizing compiler may "
                                       "have done without one",
                                       site->place.file, site->place.line);
}

/* One past the code of the statement that begins at `first`. Its arguments may be on later lines,
 * if its own line then goes on with no jump between. */
static size_t end_of_statement(const struct listing *l, size_t first)
{
    size_t end = first;
    for (size_t i = first; i + 1 < l->steps.count; i++) {
        const struct step *step = &l->steps.at[i];
        if (i > end && step->is_target)
            break;
        if (step->is_on_line)
            end = i + 1;
        else if (step->flow != GOES_ON || step->is_target || !may_belong(l, step))
            break;
    }
    return end;
}

/* The jump over an `else` has the line of the statement before it, and must stay. */
static bool ends_with_own_jump(const struct listing *l, size_t first, size_t end)
{
    const struct step *jump = &l->steps.at[end - 1];
    bool has_effect = false;
    for (size_t i = first; i < end; i++)
        has_effect |= l->steps.at[i].has_effect;
    return !has_effect || (l->returns_value && l->steps.at[index_of(l, jump->target)].line ==
                                                   l->steps.at[l->steps.count - 2].line);
}

static const char *objection_to_skipping(const struct listing *l, size_t first, size_t end)
{
    int64_t pushed = 0;
    for (size_t i = first; i < end; i++) {
        const struct step *step = &l->steps.at[i];
        size_t target = index_of(l, step->target);
        pushed += step->pushed;
        if (step->flow == LEAVES || i == 0)
            return "enters or leaves its function";
        if (step->flow == BRANCHES && (target < first || target > end))
            return "decides what other lines do; use switch";
    }
    return pushed ? "enters or leaves its function" : NULL;
}

static int plan_skip(struct inspector *in, const struct code_site *site, struct plan *plan,
                     struct error *err)
{
    struct listing l;
    const char *objection = NULL;
    int status = list_function(in, site, &l, err);
    size_t first = status ? 0 : index_of(&l, site->address),
           end = status ? 0 : end_of_statement(&l, first);
    for (size_t i = 0; !status && !objection && i < l.steps.count; i++)
        if (l.steps.at[i].is_on_line && l.steps.at[i].flow == BRANCHES && (i < first || i >= end))
            objection = "decides what other lines do; use switch";
    if (!status && !objection)
        objection = end == first ? "has no code of its own" : objection_to_skipping(&l, first, end);
    if (objection)
        status = error_set(err, "%s:%u %s", site->place.file, site->place.line, objection);
    if (!status) {
        end -= l.steps.at[end - 1].flow == JUMPS && !ends_with_own_jump(&l, first, end);
        uint64_t after = l.steps.at[end].address;
        status = add_site(
            plan, site, (struct detour_site){site->address, CONDITION_ALWAYS, {after, after}}, err);
    }
    free(l.steps.at);
    return status;
}

static int plan_return(struct inspector *in, const struct code_site *site, struct plan *plan,
                       struct error *err)
{
    const struct image_symbol *symbol =
        image_symbol_at(symbols_module_image(in->symbols, site->module), site->address);
    if (!symbol || site->place.inlined)
        return error_set(err, "that function was inlined; name a line that calls it");
    return add_site(
        plan, site,
        (struct detour_site){symbol->address, CONDITION_ALWAYS, {DETOUR_RETURNS, DETOUR_RETURNS}},
        err);
}

/* A line may have been compiled several times, and need not have a jump in each. */
int plan_make(struct inspector *in, const struct code_sites *sites, enum plan_kind kind,
              struct plan *plan, struct error *err)
{
    static __typeof__(plan_switch) *const planners[] = {
        [PLAN_SWITCH] = plan_switch, [PLAN_SKIP] = plan_skip, [PLAN_RETURN] = plan_return};
    for (size_t i = 0; i < sites->all.count; i++)
        if (planners[kind](in, &sites->all.at[i], plan, err) < 0 &&
            (kind != PLAN_SWITCH || plan->detour.site_count == DETOUR_SITES))
            return -1;
    return plan->detour.site_count ? 0 : -1;
}

int plan_relocate(struct inspector *in, const struct plan *plan, struct position at,
                  struct detour *detour, struct error *err)
{
    size_t count;
    uint64_t time;
    const struct module *modules = symbols_modules(
        in->symbols, trace_segment_at(in->trace, at.thread, at.count)->space, &count, err);
    if (!modules || position_time(in, at, &time, err) < 0)
        return -1;
    *detour = plan->detour;
    detour->site_count = 0;
    for (size_t i = 0; i < plan->detour.site_count; i++) {
        const struct module *m = modules;
        while (m < modules + count && (m->object != plan->objects[i] || m->unload_time <= time))
            m++;
        if (m == modules + count)
            continue;
        struct detour_site *site = &detour->sites[detour->site_count++];
        *site = plan->detour.sites[i];
        site->address += m->bias;
        for (int k = 0; k < 2; k++)
            site->instead[k] += site->instead[k] > DETOUR_RETURNS ? m->bias : 0;
    }
    return 0;
}

int plan_place(struct inspector *in, const struct plan *plan, struct position from,
               struct position *at, struct detour *detour, struct error *err)
{
    const struct cursor *cursor = cursor_at(
        in, FOR_POSITION, trace_segment_at(in->trace, from.thread, from.count), from.count, err);
    uint64_t pc = cursor ? cursor->stop.regs.rip : 0;
    if (!cursor || plan_relocate(in, plan, from, detour, err) < 0)
        return -1;
    *at = from;
    for (size_t i = 0; i < detour->site_count; i++)
        if (detour->sites[i].address == pc)
            return 0;
    struct target targets[DETOUR_SITES];
    for (size_t i = 0; i < plan->detour.site_count; i++)
        targets[i] = (struct target){{{plan->detour.sites[i].address, 1}, .executes = true},
                                     .object = plan->objects[i]};
    struct search search = {
        .from.at = from, .targets = targets, .target_count = plan->detour.site_count};
    struct waypoint stop;
    int found = position_time(in, from, &search.from.time, err) < 0
                    ? -1
                    : search_run(in, &search, &(struct hit){0}, &stop, err);
    if (found <= 0)
        return found ? -1 : error_set(err, "the run does not get there again");
    *at = stop.at;
    return plan_relocate(in, plan, stop.at, detour, err);
}
