/* Instructions whose memory operands are implied: the stack, strings and branches. */
#include "x86/emit.h"

#define M(name) ZYDIS_MNEMONIC_##name

static void advance(struct emitter *e, int reg, int size, int32_t by)
{
    asm_mem(&e->at, OP_LEA, size, reg, mem_at(reg, by));
}

/* A register that holds the value of an operand of any kind. */
static int fetch(struct emitter *e, const ZydisDecodedOperand *op, int size)
{
    if (op->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return emit_read(e, x86_gpr_number(op->reg.value));
    if (op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        int value = emit_scratch(e, false);
        asm_constant(&e->at, value, op->imm.value.u);
        return value;
    }
    struct place place = place_of(e, op);
    emit_touch(e, &place, size, true, false);
    int value = emit_scratch(e, false);
    emit_load(e, &place, size, value);
    return value;
}

static void translate_push(struct emitter *e, int size)
{
    const ZydisDecodedOperand *op = &e->insn->operands[0];
    struct place slot = place_at(GPR_RSP, -size);
    bool loads = op->type == ZYDIS_OPERAND_TYPE_MEMORY;
    if (!loads)
        emit_touch(e, &slot, size, false, true);
    int value = fetch(e, op, size);
    if (loads)
        emit_touch(e, &slot, size, false, true);
    emit_store(e, &slot, size, value);
    advance(e, GPR_RSP, 8, -size);
}

static void translate_pop(struct emitter *e, int size)
{
    const ZydisDecodedOperand *op = &e->insn->operands[0];
    struct place slot = place_at(GPR_RSP, 0);
    int to = op->type == ZYDIS_OPERAND_TYPE_REGISTER ? x86_gpr_number(op->reg.value) : NO_REG;
    bool direct = to != NO_REG && size == 8 && to != GPR_RSP && !(X86_STOLEN >> to & 1);
    emit_touch(e, &slot, size, true, false);
    int value = direct ? to : emit_scratch(e, false);
    emit_load(e, &slot, size, value);
    if (to == NO_REG) {
        ZydisDecodedOperand popped = *op; /* its address is computed after the pop */
        if (x86_gpr_number(op->mem.base) == GPR_RSP)
            popped.mem.disp.value += size;
        struct place place = place_of(e, &popped);
        emit_touch(e, &place, size, false, true);
        emit_store(e, &place, size, value);
    }
    advance(e, GPR_RSP, 8, size);
    if (to != NO_REG)
        emit_write(e, to, size, value);
}

static void translate_leave(struct emitter *e)
{
    struct place slot = place_at(GPR_RBP, 0);
    emit_touch(e, &slot, 8, true, false);
    int value = emit_scratch(e, false);
    emit_load(e, &slot, 8, value);
    asm_mem(&e->at, OP_LEA, 8, GPR_RSP, mem_at(GPR_RBP, 8));
    emit_write(e, GPR_RBP, 8, value);
}

void translate_stack(struct emitter *e)
{
    int size = e->insn->z.operand_width / 8;
    if (e->insn->z.mnemonic == M(PUSH))
        translate_push(e, size);
    else if (e->insn->z.mnemonic == M(POP))
        translate_pop(e, size);
    else
        translate_leave(e);
}

static uint64_t next_address(const struct emitter *e)
{
    return e->insn->address + e->insn->z.length;
}

/* jrcxz and the loops have only 8-bit offsets. Links to `target` if the branch is taken. */
static void emit_short_branch(struct emitter *e, uint8_t opcode, uint64_t target)
{
    if (e->insn->z.address_width == 32)
        ASM(&e->at, 0x67);
    ASM(&e->at, opcode, 2, 0xeb, 5);
    emit_link(e, CC_ALWAYS, target);
}

static void emit_string_iteration(struct emitter *e)
{
    const ZydisDecodedOperand *from = NULL, *to = NULL;
    for (int i = 0; i < e->insn->z.operand_count; i++) {
        const ZydisDecodedOperand *op = &e->insn->operands[i];
        if (op->type == ZYDIS_OPERAND_TYPE_MEMORY)
            *(op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? &to : &from) = op;
    }
    int size = x86_memory_operand(e->insn)->size / 8;
    int value = from ? fetch(e, from, size) : GPR_RAX;
    if (to) {
        struct place place = place_of(e, to);
        emit_touch(e, &place, size, false, true);
        emit_store(e, &place, size, value);
    } else if (e->insn->flags_written) { /* scas */
        asm_reg(&e->at, OP_CMP_LOAD, size, GPR_RAX, value);
        emit_flags_out(e);
    } else {
        emit_write(e, GPR_RAX, size, value);
    }
    asm_mem(&e->at, OP_LOAD, 8, X86_SCRATCH, MEM_CONTEXT(direction));
    for (int i = 0; i < 2; i++) {
        const ZydisDecodedOperand *op = i ? to : from;
        int reg = op ? x86_gpr_number(op->mem.base) : NO_REG;
        if (op)
            asm_mem(&e->at, OP_LEA, e->insn->z.address_width / 8, reg,
                    (struct mem){.base = reg, .index = X86_SCRATCH, .shift = __builtin_ctz(size)});
    }
}

/* A repeated instruction is a loop of one iteration a block. */
void translate_string(struct emitter *e)
{
    enum { JRCXZ = 0xe3 };
    const struct x86_insn *insn = e->insn;
    if (!x86_repeats(insn)) {
        emit_string_iteration(e);
        return;
    }
    emit_settle(e);
    emit_short_branch(e, JRCXZ, next_address(e));
    emit_string_iteration(e);
    advance(e, GPR_RCX, insn->z.address_width / 8, -1);
    emit_settle(e);
    if (insn->flags_written)
        emit_link(e, insn->z.attributes & ZYDIS_ATTRIB_HAS_REPNE ? CC_E : CC_NE, next_address(e));
    emit_short_branch(e, JRCXZ, next_address(e));
    emit_link(e, CC_ALWAYS, insn->address);
}

static void emit_push_return(struct emitter *e)
{
    struct place slot = place_at(GPR_RSP, -8);
    emit_touch(e, &slot, 8, false, true);
    int value = emit_scratch(e, false);
    asm_constant(&e->at, value, next_address(e));
    emit_store(e, &slot, 8, value);
    advance(e, GPR_RSP, 8, -8);
}

static void translate_indirect(struct emitter *e)
{
    const struct x86_insn *insn = e->insn;
    bool returns = insn->z.mnemonic == M(RET);
    emit_save_flags(e);
    int target;
    if (returns) {
        struct place slot = place_at(GPR_RSP, 0);
        emit_touch(e, &slot, 8, true, false);
        target = emit_scratch(e, false);
        emit_load(e, &slot, 8, target);
    } else {
        target = fetch(e, &insn->operands[0], 8);
    }
    asm_mem(&e->at, OP_STORE, 8, target, MEM_CONTEXT(target));
    e->busy = 0;
    if (returns)
        advance(e, GPR_RSP, 8, 8 + (uint16_t)insn->z.raw.imm[0].value.u);
    if (insn->z.mnemonic == M(CALL)) {
        emit_push_return(e);
        asm_load(&e->at, 2, X86_SCRATCH, MEM_CONTEXT(target));
    } else {
        asm_reg(&e->at, OP_MOVZX_WORD, 4, X86_SCRATCH, target);
    }
    emit_return_borrowed(e, ~0U);
    if (e->job->pace == X86_STEP) {
        asm_jump(&e->at, CC_ALWAYS, e->cache->memory + X86_TABLE_BYTES);
        return;
    }
    asm_mem(&e->at, OP_ADD_LOAD, 8, X86_SCRATCH, MEM_CONTEXT(table));
    asm_mem(&e->at, OP_LOAD, 4, X86_SCRATCH,
            (struct mem){.base = NO_REG, .index = X86_SCRATCH, .shift = 2});
    asm_mem(&e->at, OP_ADD_LOAD, 8, X86_SCRATCH, MEM_CONTEXT(cache));
    ASM(&e->at, 0x41, 0xff, 0xe3); /* jmp r11 */
}

void translate_branch(struct emitter *e)
{
    const struct x86_insn *insn = e->insn;
    if (!insn->z.raw.imm[0].is_relative) {
        translate_indirect(e);
        return;
    }
    uint64_t target = x86_branch_target(insn);
    if (insn->z.mnemonic == M(CALL))
        emit_push_return(e);
    emit_settle(e);
    if (insn->z.meta.category != ZYDIS_CATEGORY_COND_BR) {
        emit_link(e, CC_ALWAYS, target);
        return;
    }
    if ((insn->z.opcode & 0xfc) == 0xe0)
        emit_short_branch(e, insn->z.opcode, target);
    else
        emit_link(e, insn->z.opcode & 15, target);
    emit_link(e, CC_ALWAYS, next_address(e));
}
