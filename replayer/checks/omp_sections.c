/* Clang runs a thread's sections in a loop around a switch, with no call between them. This finds
 * the switch, from the call that tells the thread which sections are its own. */
#include <string.h>

#include "replayer/checks/idiom.h"
#include "replayer/checks/omp_hooks.h"
#include "replayer/debug/image.h"

enum {
    IDENT_OF_SECTIONS = 0x402, /* the flags of the location that the calls around them are given */
    STUB_INSNS = 8,
    PATH_INSNS = 48,
};

struct search {
    const struct trace_code *code;
    struct image *image;
    uint64_t bias;
};

static uint64_t after(const struct x86_insn *insn)
{
    return insn->address + insn->z.length;
}

/* Whether it makes the first argument the location of some sections. */
static bool names_sections(const struct search *search, const struct x86_insn *insn)
{
    const ZydisDecodedOperand *to = &insn->operands[0], *from = &insn->operands[1];
    bool is_relative =
        insn->z.mnemonic == ZYDIS_MNEMONIC_LEA && from->mem.base == ZYDIS_REGISTER_RIP;
    if (!(is_relative ||
          (insn->z.mnemonic == ZYDIS_MNEMONIC_MOV && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)) ||
        to->type != ZYDIS_OPERAND_TYPE_REGISTER || x86_gpr_number(to->reg.value) != GPR_RDI)
        return false;
    const uint32_t wanted[] = {0, IDENT_OF_SECTIONS};
    uint64_t address = is_relative ? after(insn) + from->mem.disp.value : from->imm.value.u;
    const uint8_t *ident = image_bytes_at(search->image, address - search->bias, sizeof wanted);
    return ident && memcmp(ident, wanted, sizeof wanted) == 0;
}

/* Whether the code there goes straight to the call that ends the sections. */
static bool leaves(const struct search *search, uint64_t address)
{
    struct x86_insn insn;
    for (int i = 0; i < STUB_INSNS && idiom_decode(search->code, address, &insn); i++) {
        if (names_sections(search, &insn))
            return true;
        bool jumps = insn.z.mnemonic == ZYDIS_MNEMONIC_JMP &&
                     insn.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
        if (insn.category == X86_BRANCH && !jumps)
            break;
        address = jumps ? x86_branch_target(&insn) : after(&insn);
    }
    return false;
}

/* The first branch that does not merely end the loop; or 0. The code begins by comparing with the
 * number of the last section. Two sections get a thread each, and one has no switch. */
static uint64_t find_switch(const struct search *search, uint64_t address)
{
    struct x86_insn insn;
    bool has_several = false;
    for (int i = 0; i < PATH_INSNS && idiom_decode(search->code, address, &insn); i++) {
        const ZydisDecodedOperand *operands = insn.operands;
        address = after(&insn);
        has_several |= insn.z.mnemonic == ZYDIS_MNEMONIC_CMP && i < STUB_INSNS &&
                       operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                       operands[1].imm.value.s >= 2;
        if (insn.category != X86_BRANCH)
            continue;
        bool is_conditional = insn.z.meta.category == ZYDIS_CATEGORY_COND_BR;
        if (!has_several || !(is_conditional || insn.z.mnemonic == ZYDIS_MNEMONIC_JMP))
            break;
        if (operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return insn.address;
        if (!is_conditional || leaves(search, address))
            address = x86_branch_target(&insn);
        else if (!leaves(search, x86_branch_target(&insn)))
            return insn.address;
    }
    return 0;
}

void openmp_hook_sections(struct space_plan *plan, struct symbols *symbols, uint32_t space)
{
    static const uint8_t static_schedule[] = {0xba, 34, 0, 0, 0}; /* mov edx, 34 */
    struct x86_insn *insns = xcalloc(TRACE_BLOCK_INSNS, sizeof *insns);
    for (size_t i = 0; i < plan->code->count; i++) {
        const struct trace_block *block = &plan->code->blocks[i];
        const struct module *module =
            memmem(block->bytes, block->size, static_schedule, sizeof static_schedule)
                ? symbols_module_at(symbols, space, UINT64_MAX - 1, block->address)
                : NULL;
        size_t count = module ? x86_decode_block(insns, block) : 0;
        if (!count || insns[count - 1].z.mnemonic != ZYDIS_MNEMONIC_CALL)
            continue;
        struct search search = {plan->code, symbols_module_image(symbols, module), module->bias};
        for (size_t n = 0; n < count; n++) {
            uint64_t found = names_sections(&search, &insns[n])
                                 ? find_switch(&search, block->address + block->size)
                                 : 0;
            if (found)
                plan_add_hook(plan, found, HOOK_SECTION);
        }
    }
    free(insns);
}
