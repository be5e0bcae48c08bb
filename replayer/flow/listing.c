#include "replayer/flow/listing.h"

#include <string.h>
#include <xxhash.h>

#include "replayer/checks/checker.h"
#include "replayer/checks/hooks.h"
#include "replayer/checks/idiom.h"
#include "replayer/debug/units.h"
#include "replayer/flow/tape.h"

enum { MOST_INLINED = 32 };

void source_lines_free(struct source_lines *lines)
{
    free(lines->all.at);
    map_free(&lines->by_hash);
}

struct listing *listing_load(struct inspector *in, uint32_t space, struct source_lines *lines,
                             struct error *err)
{
    struct listing *code = xcalloc(1, sizeof *code);
    *code = (struct listing){in, space, lines, .blocks = trace_code_load(in->trace, space, err)};
    if (code->blocks && symbols_modules(in->symbols, space, &(size_t){0}, err))
        code->program = lane_program_build(code->blocks, NULL, 0, LANE_TUNED, err);
    if (!code->program) {
        listing_free(code);
        return NULL;
    }
    code->uops = (const struct uop *)(code->program + 1);
    code->shapes = tape_find_shapes(code->program);
    code->operations = xcalloc(code->program->uop_count, sizeof *code->operations);
    return code;
}

void listing_free(struct listing *code)
{
    if (!code)
        return;
    if (code->blocks)
        trace_code_free(code->blocks);
    free(code->program);
    free(code->shapes);
    free(code->operations);
    map_free(&code->sites);
    map_free(&code->modules);
    map_free(&code->imports);
    map_free(&code->stays);
    pool_free(&code->pool);
    free(code);
}

bool listing_decode(const struct listing *code, const struct module *module, uint64_t address,
                    struct x86_insn *insn)
{
    const struct image *image = module ? symbols_module_image(code->in->symbols, module) : NULL;
    for (size_t size = ZYDIS_MAX_INSTRUCTION_LENGTH; image && size; size--) {
        const uint8_t *bytes = image_bytes_at(image, address - module->bias, size);
        if (bytes)
            return x86_decode(insn, address, bytes, size);
    }
    return false;
}

/* Code that no file holds is known only from the blocks that ran. */
static bool decode_any(const struct listing *code, const struct module *module, uint64_t address,
                       struct x86_insn *insn)
{
    return listing_decode(code, module, address, insn) || idiom_decode(code->blocks, address, insn);
}

static uint32_t number_line(struct source_lines *lines, struct source_line line)
{
    const char *name = line.place.file       ? line.place.file
                       : line.place.function ? line.place.function
                                             : line.module->name;
    uint64_t hash =
        XXH64(name, strlen(name), (uint64_t)line.module->object << 32 | line.place.line);
    if (!map_get(&lines->by_hash, hash)) {
        *VEC_PUSH(&lines->all) = line;
        map_put(&lines->by_hash, hash, lines->all.count);
    }
    return map_get(&lines->by_hash, hash);
}

static void find_line(struct listing *code, struct site *site)
{
    const struct module *module = site->module;
    struct symbols *symbols = code->in->symbols;
    struct image *image = symbols_module_image(symbols, module);
    if (library_of(module) != LIBRARY_NONE || image_is_system_library(image, module))
        return;
    struct place places[MOST_INLINED];
    size_t count = symbols_places(symbols, module, site->address, places, MOST_INLINED), own = 0;
    while (own < count && !(places[own].line && place_is_own(module, &places[own])))
        own++;
    bool is_bare = module->is_program && !units_count(image);
    site->is_user = is_bare || places[0].file;
    if (is_bare || own < count)
        site->line =
            number_line(code->lines, (struct source_line){module, places[own < count ? own : 0]});
}

/* A jump through the global offset table only reaches another library. */
static bool is_condition(const struct x86_insn *insn)
{
    const ZydisDecodedOperand *target = &insn->operands[0];
    if (insn->z.mnemonic != ZYDIS_MNEMONIC_JMP)
        return insn->z.meta.category == ZYDIS_CATEGORY_COND_BR;
    return target->type == ZYDIS_OPERAND_TYPE_REGISTER ||
           (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base != ZYDIS_REGISTER_RIP);
}

struct site *listing_site(struct listing *code, const struct module *module, uint64_t address)
{
    struct site *site = (struct site *)map_get(&code->sites, address);
    if (site && site->module == module)
        return site;
    site = pool_alloc(&code->pool, 1, sizeof *site);
    *site = (struct site){address, module, .id = code->site_count++};
    map_put(&code->sites, address, (uintptr_t)site);
    if (module)
        find_line(code, site);
    site->is_runtime = library_of(module) == LIBRARY_OPENMP || library_of(module) == LIBRARY_LOADER;
    struct x86_insn insn;
    if (decode_any(code, module, address, &insn) && insn.category == X86_BRANCH) {
        site->is_condition = is_condition(&insn);
        site->role = listing_role_of(code, module, &insn);
    }
    return site;
}

static bool mentions(const struct x86_insn *insn, ZydisRegister whole)
{
    for (const ZydisDecodedOperand *o = insn->operands; o < insn->operands + insn->z.operand_count;
         o++) {
        bool is_memory = o->type == ZYDIS_OPERAND_TYPE_MEMORY;
        if (is_memory ? o->mem.base == whole || o->mem.index == whole
                      : o->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                             o->reg.value) == whole)
            return true;
    }
    return false;
}

/* With a frame pointer, a function may take a saved register back by a load, and then `leave`. */
static bool restores_register(const struct listing *code, const struct module *module,
                              uint64_t address)
{
    enum { MOST_BETWEEN = 8 };
    struct x86_insn insn;
    if (!decode_any(code, module, address, &insn) || insn.z.mnemonic != ZYDIS_MNEMONIC_MOV ||
        insn.operands[1].type != ZYDIS_OPERAND_TYPE_MEMORY ||
        insn.operands[1].mem.base != ZYDIS_REGISTER_RBP)
        return false;
    ZydisRegister loaded = insn.operands[0].reg.value;
    if (loaded != ZYDIS_REGISTER_RBX &&
        (loaded < ZYDIS_REGISTER_R12 || loaded > ZYDIS_REGISTER_R15))
        return false;
    for (int i = 0; i < MOST_BETWEEN; i++) {
        if (!decode_any(code, module, address += insn.z.length, &insn) ||
            insn.category == X86_BRANCH || mentions(&insn, loaded))
            return false;
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_LEAVE)
            return true;
    }
    return false;
}

const struct operation *listing_describe(struct listing *code, uint32_t uop, uint64_t time)
{
    const struct lane_program *program = code->program;
    uint64_t address = ((const uint64_t *)((const char *)program + program->addresses_offset))[uop];
    const struct module *module = symbols_module_at(code->in->symbols, code->space, time, address);
    struct operation made = {listing_site(code, module, address), .effect = {0}};
    struct x86_insn insn;
    if (code->uops[uop].op != UOP_SKIP)
        effect_of_uop(&code->uops[uop], &made.effect);
    else if (decode_any(code, module, address, &insn))
        effect_of_insn(&insn, &made.effect);
    if (code->uops[uop].op == UOP_MOV && code->uops[uop].base == GPR_RBP)
        made.effect.is_scaffold |= restores_register(code, module, address);
    size_t size =
        offsetof(struct operation, effect.rules) + made.effect.rule_count * sizeof(struct rule);
    return code->operations[uop] = memcpy(pool_alloc(&code->pool, 1, size), &made, size);
}
