/* Names for memory and lines that hold in both runs. */
#include <string.h>
#include <xxhash.h>

#include "base/search.h"
#include "replayer/debug/units.h"
#include "replayer/dependence/run.h"

enum { MOST_BLOCKS = 8192, MOST_OF_A_SIZE = 4096 };

void variables_free(struct variables *variables)
{
    map_free(&variables->by_key);
    map_free(&variables->blocks[SEQUENTIAL]);
    map_free(&variables->blocks[PARALLEL]);
    pool_free(&variables->pool);
}

bool variable_is_sure(const struct variables *variables, const struct variable *variable)
{
    return variable->name || map_get(&variables->blocks[SEQUENTIAL], variable->family) ==
                                 map_get(&variables->blocks[PARALLEL], variable->family);
}

static struct variable *variable_of(struct variables *variables, struct variable like)
{
    if (!map_get(&variables->by_key, like.key))
        map_put(
            &variables->by_key, like.key,
            (uintptr_t)memcpy(pool_alloc(&variables->pool, 1, sizeof like), &like, sizeof like));
    return (struct variable *)map_get(&variables->by_key, like.key);
}

/* A function's static is `name.3` to gcc and `function.name` to clang. */
static struct variable *variable_named(struct variables *variables, const char *name, uint64_t size)
{
    const char *dot = strchr(name, '.');
    if (dot && !strchr("0123456789", dot[1]))
        name = dot + 1;
    size_t length = strcspn(name, ".");
    struct variable *variable = variable_of(
        variables, (struct variable){XXH3_64bits_withSeed(name, length, size), .size = size});
    if (!variable->name)
        variable->name = pool_printf(&variables->pool, "%.*s", (int)length, name);
    return variable;
}

static size_t blocks_up_to(const struct run *run, uint64_t address)
{
    return PARTITION_POINT(i, run->blocks.count, run->blocks.at[i].range.address <= address);
}

void run_drop_block(struct run *run, uint64_t address)
{
    size_t next = blocks_up_to(run, address);
    struct named_range *blocks = run->blocks.at;
    if (!next || blocks[next - 1].range.address != address)
        return;
    memmove(blocks + next - 1, blocks + next, (run->blocks.count-- - next) * sizeof *blocks);
    memset(run->cache, 0, sizeof run->cache);
}

void run_add_block(struct run *run, struct range block)
{
    uint64_t family = mix(0, block.size), number = map_get(&run->allocated, family) + 1;
    if (!block.address || run->blocks.count == MOST_BLOCKS)
        return;
    map_put(&run->allocated, family, number);
    map_put(&run->variables->blocks[run->side], family, number);
    if (number > MOST_OF_A_SIZE)
        return;
    run_drop_block(run, block.address);
    size_t next = blocks_up_to(run, block.address);
    VEC_RESERVE(&run->blocks, run->blocks.count + 1);
    struct named_range *blocks = run->blocks.at;
    memmove(blocks + next + 1, blocks + next, (run->blocks.count++ - next) * sizeof *blocks);
    blocks[next] = (struct named_range){
        block, variable_of(run->variables,
                           (struct variable){mix(family, number), block.size, .family = family})};
}

/* What a register holds, less the frame's address; false unless the unwinding rules go by it. */
static bool register_offset(struct image *image, uint64_t address, uint64_t column, int64_t *offset)
{
    Dwarf_Frame *rules = image_frame_rules(image, address);
    Dwarf_Op *ops;
    size_t count;
    bool found = rules && !dwarf_frame_cfa(rules, &ops, &count) && count == 1 &&
                 ops->atom == DW_OP_bregx && ops->number == column;
    if (found)
        *offset = -(int64_t)ops->number2;
    free(rules);
    return found;
}

/* The one operation of a location at an address, or NULL. */
static const Dwarf_Op *only_operation(Dwarf_Die *die, unsigned name, uint64_t address)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    return dwarf_attr(die, name, &attribute) &&
                   dwarf_getlocation_addr(&attribute, address, &ops, &count, 1) == 1 && count == 1
               ? ops
               : NULL;
}

static bool find_offset(struct image *image, Dwarf_Die *function, Dwarf_Die *local,
                        uint64_t address, int64_t *offset)
{
    const Dwarf_Op *op = only_operation(local, DW_AT_location, address);
    const Dwarf_Op *base = only_operation(function, DW_AT_frame_base, address);
    bool found = false;
    *offset = 0;
    if (op && op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg15)
        found = register_offset(image, address, op->atom - DW_OP_breg0, offset);
    else if (op && base && op->atom == DW_OP_fbreg)
        found = base->atom == DW_OP_call_frame_cfa ||
                register_offset(image, address, base->atom - DW_OP_reg0, offset);
    *offset += found ? (int64_t)op->number + 8 : 0;
    return found;
}

/* Scalars are left out: most are private, and compilers keep the rest in registers or copy them. */
static const named_ranges *locals_at(struct run *run, const struct site *site)
{
    while (run->locals.count <= site->id)
        *VEC_PUSH(&run->locals) = NULL;
    if (run->locals.at[site->id])
        return run->locals.at[site->id];
    named_ranges *locals = run->locals.at[site->id] = xcalloc(1, sizeof *locals);
    struct image *image = symbols_module_image(run->in->symbols, site->module);
    uint64_t address = site->address - site->module->bias;
    struct scopes scopes;
    units_scopes(image, address, &scopes);
    for (size_t i = scopes.count; i--;) {
        Dwarf_Die die, type;
        for (bool more = die_first(&scopes.dies[i], &die); more; more = die_next(&die)) {
            const char *name = die_string(&die, DW_AT_name);
            Dwarf_Word size;
            int64_t offset;
            if (name && dwarf_tag(&die) == DW_TAG_variable &&
                find_offset(image, &scopes.dies[0], &die, address, &offset) &&
                die_reference(&die, DW_AT_type, &type) && !dwarf_aggregate_size(&type, &size) &&
                size > LARGEST_SCALAR)
                *VEC_PUSH(locals) = (struct named_range){
                    {offset, size}, variable_named(run->variables, name, size)};
        }
    }
    return locals;
}

static struct cell find_local(struct run *run, uint64_t address)
{
    const struct run_thread *t = run->founder;
    size_t low = PARTITION_POINT(middle, t->callers.count, t->callers.at[middle].slot > address);
    const struct run_frame *frame = t->frame.slot > address ? &t->frame : &t->callers.at[low - 1];
    const named_ranges *locals = frame->site ? locals_at(run, frame->site) : NULL;
    for (size_t i = 0; locals && i < locals->count; i++) {
        uint64_t offset = address - frame->slot - locals->at[i].range.address;
        if (offset < locals->at[i].range.size)
            return (struct cell){locals->at[i].variable, offset};
    }
    return (struct cell){0};
}

static struct named_range find_lasting(struct run *run, uint64_t address)
{
    size_t next = blocks_up_to(run, address);
    const struct named_range *block = next ? &run->blocks.at[next - 1] : NULL;
    if (block && address - block->range.address < block->range.size)
        return *block;
    struct symbols *symbols = run->in->symbols;
    const struct module *module =
        symbols_module_at(symbols, run->stride.code->space, run->stride.time, address);
    if (!module || (!module->is_program && !run->thread->frame.site))
        return (struct named_range){0};
    struct image *image = symbols_module_image(symbols, module);
    const struct image_symbol *symbol = image_is_system_library(image, module)
                                            ? NULL
                                            : image_symbol_at(image, address - module->bias);
    if (!symbol || symbol->type != STT_OBJECT ||
        address - module->bias - symbol->address >= symbol->size)
        return (struct named_range){{address, 1}, NULL};
    const char *name = image_plain_name(image, symbol->name), *scope = strrchr(name, ':');
    return (struct named_range){
        {symbol->address + module->bias, symbol->size},
        variable_named(run->variables, scope ? scope + 1 : name, symbol->size)};
}

struct cell run_cell(struct run *run, uint64_t address)
{
    if (run_is_on_first_stack(run, address))
        return find_local(run, address);
    struct named_range *near = &run->cache[address / PAGE_BYTES % (RUN_CACHED_RANGES / 2)];
    struct named_range *exact =
        &run->cache[RUN_CACHED_RANGES / 2 + address / 4 % (RUN_CACHED_RANGES / 2)];
    if (address - near->range.address >= near->range.size) {
        if (address - exact->range.address >= exact->range.size)
            *exact = find_lasting(run, address);
        if (exact->range.size > LINE_BYTES)
            *near = *exact;
        near = exact;
    }
    return (struct cell){near->variable, address - near->range.address};
}

/* A file is taken to be the same in both runs if its name is, and its last line with code. */
static uint64_t last_line_of(struct run *run, const struct source_line *line)
{
    uint64_t key = (uintptr_t)line->place.file, last = map_get(&run->last_lines, key);
    struct image *image = symbols_module_image(run->in->symbols, line->module);
    for (size_t u = 0, known = last; !known && u < units_count(image); u++) {
        Dwarf_Lines *rows;
        size_t count;
        if (dwarf_getsrclines(&units_get(image, u, false)->die, &rows, &count))
            continue;
        for (size_t i = 0; i < count; i++) {
            int number = 0;
            const char *path = dwarf_linesrc(dwarf_onesrcline(rows, i), NULL, NULL);
            dwarf_lineno(dwarf_onesrcline(rows, i), &number);
            if ((uint64_t)number > last && path &&
                !strcmp(basename(path), basename(line->place.file)))
                last = number;
        }
    }
    map_put(&run->last_lines, key, last);
    return last;
}

uint64_t run_line_identity(struct run *run, uint32_t line)
{
    while (run->identities.count < line) {
        const struct source_line *next = &walk_lines(run->walk)->all.at[run->identities.count];
        const char *name = next->place.file ? basename(next->place.file) : NULL;
        *VEC_PUSH(&run->identities) =
            name ? mix(XXH3_64bits_withSeed(name, strlen(name), last_line_of(run, next)),
                       next->place.line)
                 : mix(run->side, (uintptr_t)next->place.function);
    }
    return line ? run->identities.at[line - 1] : 0;
}
