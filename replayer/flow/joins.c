/* Post-dominators, from the code in the files. A run shows only the ways that it took, and a
 * condition's reach depends on the others too.
 *
 * The graph has a node for each instruction that can be reached from the condition, which is all
 * that its post-dominators depend on; so stripped code needs no bounds. They are found as by
 * Cooper, Harvey and Kennedy, on the reversed graph. */
#include "replayer/flow/listing.h"

enum { MOST_NODES = 100000, MOST_CALLEE_NODES = 64, MOST_CALLEE_DEPTH = 3 };
enum { EXIT };

struct edge {
    uint32_t from, to;
};

struct node {
    uint64_t address;
    bool is_branch, is_table_jump, ends_program;
    uint32_t first_out, first_in; /* edges, once they are sorted */
    /* A node heeds only successors of its own tier: those that return, then those that end the
     * program, then each endless loop. */
    uint32_t tier;
    bool is_root;
    uint32_t rank, join; /* post-dominators have higher ranks */
};

struct graph {
    struct listing *code;
    const struct module *module;
    VEC(struct node) nodes;
    size_t explored;
    VEC(struct edge) out, in;
    struct map by_address;
    VEC(uint32_t) ranked;
};

static uint64_t direct_target(const struct x86_insn *insn)
{
    bool is_direct = insn->category == X86_BRANCH && insn->z.mnemonic != ZYDIS_MNEMONIC_RET &&
                     insn->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    return is_direct ? x86_branch_target(insn) : 0;
}

static bool never_returns(struct listing *code, const struct module *module,
                          const struct x86_insn *call, int depth);

/* Like a function that prints a message and exits. */
static bool runs_into_exit(struct listing *code, const struct module *module, uint64_t address,
                           int depth)
{
    struct x86_insn insn;
    for (int i = 0; i < MOST_CALLEE_NODES && listing_decode(code, module, address, &insn); i++) {
        bool calls = insn.z.mnemonic == ZYDIS_MNEMONIC_CALL;
        if (calls ? never_returns(code, module, &insn, depth + 1) : insn.category == X86_FAULTS)
            return true;
        if (!calls && insn.category == X86_BRANCH)
            return false;
        address += insn.z.length;
    }
    return false;
}

static bool never_returns(struct listing *code, const struct module *module,
                          const struct x86_insn *call, int depth)
{
    uint64_t target = direct_target(call);
    if (!target || depth > MOST_CALLEE_DEPTH)
        return listing_role_of(code, module, call) == ROLE_NEVER_RETURNS;
    if (!map_get(&code->stays, target))
        map_put(&code->stays, target,
                1 + (listing_role_of(code, module, call) == ROLE_NEVER_RETURNS ||
                     runs_into_exit(code, module, target, depth)));
    return map_get(&code->stays, target) == 2;
}

static uint32_t node_at(struct graph *g, uint64_t address)
{
    if (!map_get(&g->by_address, address) && g->nodes.count < MOST_NODES) {
        map_put(&g->by_address, address, g->nodes.count);
        *VEC_PUSH(&g->nodes) = (struct node){.address = address};
    }
    return map_get(&g->by_address, address);
}

static void add_edge(struct graph *g, uint32_t from, uint32_t to)
{
    *VEC_PUSH(&g->out) = (struct edge){from, to};
    *VEC_PUSH(&g->in) = (struct edge){to, from};
}

static void explore(struct graph *g)
{
    for (; g->explored < g->nodes.count; g->explored++) {
        uint32_t i = g->explored;
        struct node *node = &g->nodes.at[i];
        struct x86_insn insn;
        if (!listing_decode(g->code, g->module, node->address, &insn) ||
            insn.category == X86_FAULTS ||
            (insn.z.mnemonic == ZYDIS_MNEMONIC_CALL &&
             never_returns(g->code, g->module, &insn, 0))) {
            node->ends_program = true;
            continue;
        }
        bool jumps = insn.z.mnemonic == ZYDIS_MNEMONIC_JMP;
        uint64_t target = insn.z.mnemonic == ZYDIS_MNEMONIC_CALL ? 0 : direct_target(&insn);
        node->is_branch = target && !jumps;
        node->is_table_jump = jumps && !target;
        if (target)
            add_edge(g, i, node_at(g, target));
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_RET)
            add_edge(g, i, EXIT);
        else if (!jumps)
            add_edge(g, i, node_at(g, insn.address + insn.z.length));
    }
}

/* The cases of a switch are the parts of its function to which nothing else leads. Any other
 * indirect jump leaves the function. */
static void link_tables(struct graph *g, struct range function)
{
    VEC(uint32_t) cases = {0};
    bool has_table = false;
    for (size_t i = 1; i < g->nodes.count; i++)
        has_table |= g->nodes.at[i].is_table_jump &&
                     g->nodes.at[i].address - function.address < function.size;
    struct x86_insn insn;
    for (uint64_t at = function.address; has_table && at - function.address < function.size &&
                                         listing_decode(g->code, g->module, at, &insn);
         at += insn.z.length) {
        if (!map_get(&g->by_address, at) && !x86_is_hint(&insn)) {
            *VEC_PUSH(&cases) = node_at(g, at);
            explore(g);
        }
    }
    for (size_t i = 1; i < g->nodes.count; i++) {
        struct node *node = &g->nodes.at[i];
        bool is_switch = node->is_table_jump && cases.count && g->out.count < 8 * MOST_NODES &&
                         node->address - function.address < function.size &&
                         listing_site(g->code, g->module, node->address)->is_condition;
        node->is_branch |= is_switch;
        for (size_t k = 0; is_switch && k < cases.count; k++)
            add_edge(g, i, cases.at[k]);
        if (node->is_table_jump && !is_switch)
            add_edge(g, i, EXIT);
    }
    free(cases.at);
}

static int by_origin(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->from != b->from ? (a->from > b->from) - (a->from < b->from)
                              : (a->to > b->to) - (a->to < b->to);
}

/* An edge from no node ends each list. */
static void sort_edges(struct graph *g)
{
    add_edge(g, UINT32_MAX, UINT32_MAX);
    qsort(g->out.at, g->out.count, sizeof *g->out.at, by_origin);
    qsort(g->in.at, g->in.count, sizeof *g->in.at, by_origin);
    for (size_t i = g->out.count - 1; i--;) {
        g->nodes.at[g->out.at[i].from].first_out = i;
        g->nodes.at[g->in.at[i].from].first_in = i;
    }
}

/* Ranks all that leads to `root` and has no tier yet, in postorder. */
static void rank_from(struct graph *g, uint32_t root, uint32_t tier)
{
    VEC(uint32_t) path = {0};
    *VEC_PUSH(&path) = root;
    g->nodes.at[root].tier = tier;
    g->nodes.at[root].is_root = true;
    while (path.count) {
        uint32_t top = path.at[path.count - 1];
        struct edge edge = g->in.at[g->nodes.at[top].first_in++];
        if (edge.from != top) {
            g->nodes.at[top].rank = g->ranked.count;
            *VEC_PUSH(&g->ranked) = top;
            path.count--;
        } else if (!g->nodes.at[edge.to].tier) {
            g->nodes.at[edge.to].tier = tier;
            *VEC_PUSH(&path) = edge.to;
        }
    }
    free(path.at);
}

static void rank_all(struct graph *g)
{
    uint32_t tier = 2;
    rank_from(g, EXIT, 1);
    for (size_t i = 1; i < g->nodes.count; i++)
        if (g->nodes.at[i].ends_program)
            rank_from(g, i, tier);
    for (size_t i = g->out.count - 1; i--;) {
        const struct node *from = &g->nodes.at[g->out.at[i].from];
        if (!from->tier && g->nodes.at[g->out.at[i].to].address <= from->address)
            rank_from(g, g->out.at[i].from, ++tier);
    }
    g->nodes.at[EXIT].rank = UINT32_MAX;
}

static uint32_t meet(const struct node *nodes, uint32_t a, uint32_t b)
{
    while (a != b) {
        if (nodes[a].rank < nodes[b].rank)
            a = nodes[a].join;
        else
            b = nodes[b].join;
    }
    return a;
}

static void find_joins(struct graph *g)
{
    enum { UNKNOWN = MOST_NODES };
    struct node *nodes = g->nodes.at;
    for (size_t i = 0; i < g->nodes.count; i++)
        nodes[i].join = nodes[i].is_root || !nodes[i].tier ? EXIT : UNKNOWN;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t k = g->ranked.count; k--;) {
            uint32_t i = g->ranked.at[k], join = UNKNOWN;
            if (nodes[i].is_root)
                continue;
            for (const struct edge *e = &g->out.at[nodes[i].first_out]; e->from == i; e++)
                if (nodes[e->to].tier == nodes[i].tier && nodes[e->to].join != UNKNOWN)
                    join = join == UNKNOWN ? e->to : meet(nodes, join, e->to);
            changed |= join != nodes[i].join;
            nodes[i].join = join;
        }
    }
}

const struct site *listing_join(struct listing *code, struct site *condition)
{
    const struct module *module = condition->module;
    if (condition->has_join || !module)
        return condition->join;
    const struct image_symbol *symbol = image_symbol_at(
        symbols_module_image(code->in->symbols, module), condition->address - module->bias);
    struct range function = {0};
    struct graph g = {code, module, .explored = 1};
    *VEC_PUSH(&g.nodes) = (struct node){0};
    if (symbol) {
        function = (struct range){symbol->address + module->bias, symbol->size};
        node_at(&g, function.address);
        explore(&g);
    }
    link_tables(&g, function);
    if (!map_get(&g.by_address, condition->address)) {
        node_at(&g, condition->address);
        explore(&g);
        link_tables(&g, (struct range){0});
    }
    sort_edges(&g);
    rank_all(&g);
    find_joins(&g);
    for (const struct node *n = g.nodes.at + 1; n < g.nodes.at + g.nodes.count; n++) {
        struct site *site = n->is_branch ? listing_site(code, module, n->address) : NULL;
        if (site && !site->has_join && n->join != EXIT)
            site->join = listing_site(code, module, g.nodes.at[n->join].address);
        if (site)
            site->has_join = true;
    }
    condition->has_join = true;
    free(g.nodes.at);
    free(g.out.at);
    free(g.in.at);
    free(g.ranked.at);
    map_free(&g.by_address);
    return condition->join;
}
