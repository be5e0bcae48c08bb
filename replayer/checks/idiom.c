#include "replayer/checks/idiom.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/search.h"

enum {
    LOOP_INSNS = 48,    /* in one turn */
    SEARCH_INSNS = 512, /* looked at, over all paths */
    LOOP_PLACES = 32,
    ENTRY_INSNS = 16,
    UPDATE_INSNS = 4,
};

/* How many blocks begin at or below an address. */
static size_t blocks_up_to(const struct trace_code *code, uint64_t address)
{
    size_t low = PARTITION_POINT(middle, code->count, code->blocks[middle].address <= address);
    return low;
}

bool idiom_decode(const struct trace_code *code, uint64_t address, struct x86_insn *insn)
{
    size_t low = blocks_up_to(code, address);
    while (low-- > 0 && address - code->blocks[low].address < TRACE_BLOCK_BYTES) {
        const struct trace_block *block = &code->blocks[low];
        uint64_t offset = address - block->address;
        if (offset < block->size)
            return x86_decode(insn, address, block->bytes + offset, block->size - offset);
    }
    return false;
}

static const ZydisDecodedOperand *memory_operand(const struct x86_insn *insn)
{
    for (size_t i = 0; i < insn->z.operand_count_visible; i++)
        if (insn->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            insn->operands[i].mem.type == ZYDIS_MEMOP_TYPE_MEM)
            return &insn->operands[i];
    return NULL;
}

static int64_t displacement(const struct x86_insn *insn, const ZydisDecodedOperand *operand)
{
    bool relative = operand->mem.base == ZYDIS_REGISTER_RIP;
    return operand->mem.disp.value + (relative ? insn->address + insn->z.length : 0);
}

static bool loads_alike(const struct x86_insn *a, const struct x86_insn *b)
{
    const ZydisDecodedOperand *x = memory_operand(a), *y = memory_operand(b);
    return x && y && !(y->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && x->size == y->size &&
           x->mem.base == y->mem.base && x->mem.index == y->mem.index &&
           displacement(a, x) == displacement(b, y);
}

/* What one path has done so far to registers and to slots of its frame. */
struct path {
    struct {
        int64_t name;
        bool written; /* otherwise it was read as the path found it */
    } places[LOOP_PLACES];
    unsigned place_count, length;
    bool branches;
};

/* False if this carries a value into the next turn. */
static bool use(struct path *path, int64_t name, bool writes)
{
    for (unsigned i = 0; i < path->place_count; i++)
        if (path->places[i].name == name)
            return !writes || path->places[i].written;
    if (path->place_count == LOOP_PLACES)
        return false;
    path->places[path->place_count].name = name;
    path->places[path->place_count++].written = writes;
    return true;
}

static bool use_register(struct path *path, ZydisRegister name, bool writes)
{
    name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    bool holds_data = ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64 ||
                      ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_ZMM;
    return !holds_data || name == ZYDIS_REGISTER_RSP || use(path, (int64_t)name << 40, writes);
}

static bool use_operand(struct path *path, const ZydisDecodedOperand *operand, bool writes)
{
    bool used = operand->actions &
                (writes ? ZYDIS_OPERAND_ACTION_MASK_WRITE : ZYDIS_OPERAND_ACTION_MASK_READ);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return !used || use_register(path, operand->reg.value, writes);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return true;
    if (!writes && !(use_register(path, operand->mem.base, false) &&
                     use_register(path, operand->mem.index, false)))
        return false;
    bool in_frame =
        operand->mem.index == ZYDIS_REGISTER_NONE &&
        (operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RBP);
    return !used || (in_frame ? use(path, operand->mem.disp.value, writes) : !writes);
}

static bool run(struct path *path, const struct x86_insn *insn)
{
    const ZydisDecodedOperand *operands = insn->operands;
    if (insn->z.mnemonic == ZYDIS_MNEMONIC_CALL)
        return use_register(path, ZYDIS_REGISTER_RAX, true);
    if (insn->z.mnemonic == ZYDIS_MNEMONIC_NOP)
        return true;
    bool zeroes = insn->z.mnemonic == ZYDIS_MNEMONIC_XOR &&
                  operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                  operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                  operands[0].reg.value == operands[1].reg.value;
    for (int writes = zeroes; writes <= 1; writes++)
        for (size_t i = 0; i < insn->z.operand_count; i++)
            if (!use_operand(path, &operands[i], writes))
                return false;
    return true;
}

struct fork {
    uint64_t address;
    struct path path;
};

/* Follows every short path from `load`. Returns whether one comes back to it; `other` gets the
 * first like it that any of them passes, or a zero address. */
static bool loops(const struct trace_code *code, const struct x86_insn *load,
                  struct x86_insn *other)
{
    VEC(struct fork) forks = {0};
    struct x86_insn insn;
    bool found = false;
    other->address = 0;
    *VEC_PUSH(&forks) = (struct fork){.address = load->address};
    for (size_t next = 0; next < forks.count && next < SEARCH_INSNS && !found; next++) {
        struct fork at = forks.at[next];
        if (at.address == load->address && at.path.length) {
            found = at.path.branches;
            continue;
        }
        if (++at.path.length > LOOP_INSNS || !idiom_decode(code, at.address, &insn))
            continue;
        if (at.path.branches && !other->address && loads_alike(load, &insn))
            *other = insn;
        if (!run(&at.path, &insn))
            continue;
        bool jumps = insn.category == X86_BRANCH && insn.z.mnemonic != ZYDIS_MNEMONIC_CALL;
        bool conditional = insn.z.meta.category == ZYDIS_CATEGORY_COND_BR;
        at.address += insn.z.length;
        at.path.branches |= conditional;
        if (!jumps || conditional)
            *VEC_PUSH(&forks) = at;
        if (jumps && insn.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
            insn.operands[0].imm.is_relative)
            *VEC_PUSH(&forks) = (struct fork){x86_branch_target(&insn), at.path};
    }
    free(forks.at);
    return found;
}

bool idiom_polls(const struct trace_code *code, const struct x86_insn *load,
                 struct x86_insn *looping)
{
    struct x86_insn unused;
    if (loops(code, load, looping)) {
        *looping = *load;
        return true;
    }
    return looping->address && loops(code, looping, &unused);
}

static bool mnemonic_has(const struct x86_insn *insn, const char *text)
{
    return strstr(ZydisMnemonicGetString(insn->z.mnemonic), text) != NULL;
}

bool idiom_scans(const struct trace_code *code, const struct x86_insn *load)
{
    if (!mnemonic_has(load, "movdqu") && !mnemonic_has(load, "movups"))
        return true;
    struct x86_insn insn = *load;
    for (unsigned i = 0; i < LOOP_INSNS && insn.category != X86_BRANCH; i++) {
        if (!idiom_decode(code, insn.address + insn.z.length, &insn))
            break;
        if (mnemonic_has(&insn, "pcmp") || mnemonic_has(&insn, "ptest") ||
            mnemonic_has(&insn, "pmin"))
            return true;
    }
    return false;
}

bool idiom_reads_argument(const struct trace_code *code, uint64_t entry,
                          const struct x86_insn *load)
{
    const ZydisDecodedOperand *memory = memory_operand(load);
    if (!memory || memory->mem.disp.value || memory->mem.index != ZYDIS_REGISTER_NONE ||
        (memory->mem.base != ZYDIS_REGISTER_RDI && memory->mem.base != ZYDIS_REGISTER_RSI))
        return false;
    struct path path = {0};
    struct x86_insn insn;
    use_register(&path, memory->mem.base, false);
    for (; path.length < ENTRY_INSNS && entry < load->address; path.length++) {
        if (!idiom_decode(code, entry, &insn))
            return false;
        for (size_t i = 0; i < insn.z.operand_count; i++)
            if (!use_operand(&path, &insn.operands[i], true))
                return false;
        entry += insn.z.length;
    }
    return entry == load->address;
}

/* Whether the flags after `insn` are surely dead. */
static bool ignores_flags(const struct trace_code *code, struct x86_insn insn)
{
    uint16_t live = insn.flags_written;
    for (unsigned i = 0; i < LOOP_INSNS && live; i++) {
        uint64_t next = insn.address + insn.z.length;
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_CALL || insn.z.mnemonic == ZYDIS_MNEMONIC_RET)
            break;
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_JMP) {
            if (insn.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                break;
            next = x86_branch_target(&insn);
        }
        if (!idiom_decode(code, next, &insn) || insn.flags_read & live ||
            insn.z.meta.category == ZYDIS_CATEGORY_COND_BR)
            return false;
        live &= ~insn.flags_killed;
        if (i + 1 == LOOP_INSNS && live)
            return false;
    }
    return true;
}

static bool is_arithmetic(const struct x86_insn *insn)
{
    static const ZydisMnemonic mnemonics[] = {
        ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB, ZYDIS_MNEMONIC_INC, ZYDIS_MNEMONIC_DEC,
        ZYDIS_MNEMONIC_AND, ZYDIS_MNEMONIC_OR,  ZYDIS_MNEMONIC_XOR,
    };
    for (size_t i = 0; i < COUNT_OF(mnemonics); i++)
        if (insn->z.mnemonic == mnemonics[i])
            return true;
    return false;
}

static bool is_float_arithmetic(const struct x86_insn *insn)
{
    return fnmatch("?(v)@(add|sub|mul|div|min|max)s[sd]", ZydisMnemonicGetString(insn->z.mnemonic),
                   FNM_EXTMATCH) == 0;
}

/* A compare-and-swap that stores what floating-point arithmetic has just made is a loop's turn. */
bool idiom_is_blind(const struct trace_code *code, const struct x86_insn *block, size_t index)
{
    const struct x86_insn *insn = &block[index];
    if (insn->category != X86_ATOMIC)
        return false;
    if (insn->z.mnemonic != ZYDIS_MNEMONIC_CMPXCHG)
        return is_arithmetic(insn) && ignores_flags(code, *insn);
    for (size_t i = index; i-- > 1 && index - i <= UPDATE_INSNS;) {
        const ZydisDecodedOperand *to = &block[i].operands[0];
        if (to->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            x86_gpr_number(to->reg.value) == x86_gpr_number(insn->operands[1].reg.value))
            return is_float_arithmetic(&block[i - 1]) &&
                   block[i].operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   block[i].operands[1].reg.value == block[i - 1].operands[0].reg.value;
    }
    return false;
}

bool idiom_seeds(const struct trace_code *code, const struct x86_insn *load, struct x86_insn *swap)
{
    *swap = *load;
    for (unsigned i = 0; i < ENTRY_INSNS && swap->category == X86_PLAIN; i++)
        if (!idiom_decode(code, swap->address + swap->z.length, swap))
            return false;
    return swap->category == X86_ATOMIC && swap->z.mnemonic == ZYDIS_MNEMONIC_CMPXCHG &&
           loads_alike(swap, load);
}

bool idiom_updates(const struct trace_code *code, const struct x86_insn *store)
{
    const ZydisDecodedOperand *memory = memory_operand(store);
    if (!memory || memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        return true;
    for (size_t i = blocks_up_to(code, store->address);
         i-- > 0 && store->address - code->blocks[i].address < TRACE_BLOCK_BYTES;) {
        const struct trace_block *block = &code->blocks[i];
        struct x86_insn insn;
        for (uint64_t at = 0;
             store->address - block->address < block->size &&
             block->address + at < store->address &&
             x86_decode(&insn, block->address + at, block->bytes + at, block->size - at);
             at += insn.z.length)
            if (loads_alike(store, &insn))
                return true;
    }
    return false;
}

bool idiom_has_atomics(const struct trace_code *code, uint64_t start, uint64_t end)
{
    struct x86_insn *insns = xcalloc(TRACE_BLOCK_INSNS, sizeof *insns);
    bool has = false;
    for (size_t i = blocks_up_to(code, start), past = blocks_up_to(code, end); i < past && !has;
         i++)
        for (size_t n = x86_decode_block(insns, &code->blocks[i]); n-- > 0;)
            has |= insns[n].category == X86_ATOMIC;
    free(insns);
    return has;
}
