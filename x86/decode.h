/* Decoding, and the one classification of instructions that recording and replay share. */
#ifndef X86_DECODE_H
#define X86_DECODE_H

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trace/catalog.h"

enum x86_class {
    X86_PLAIN,   /* a function of registers and at most one memory operand */
    X86_ATOMIC,  /* the same, but locked */
    X86_STACK,   /* push, pop, leave */
    X86_STRING,  /* movs, stos, lods, scas, with or without a repeat prefix */
    X86_BRANCH,  /* near jumps, calls and returns */
    X86_LOGGED,  /* replay takes its results from the log: cpuid, rdtsc, xsave, gathers... */
    X86_SYSCALL, /* likewise */
    X86_FAULTS,  /* always raises a signal and never retires: ud2, hlt, privileged ones */
    X86_REFUSED, /* cannot be recorded */
};

struct x86_insn {
    uint64_t address;
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    enum x86_class category;
    bool ends_block;
    uint16_t flags_read;    /* FLAGS_STATUS bits that it may read */
    uint16_t flags_written; /* those that it may change */
    uint16_t flags_killed;  /* those whose old value never survives it */
    uint16_t flags_exposed; /* those that a fault in it would show; set by x86_expose_flags */
    uint16_t live_after;    /* those that later code may read; set by x86_decode_block */
    ZydisDecodedInstruction z;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* False if the bytes are not a whole, valid instruction. */
bool x86_decode(struct x86_insn *insn, uint64_t address, const uint8_t *bytes, size_t size);

/* Decodes a block into `insns`, which has room for TRACE_BLOCK_INSNS. Returns how many there
 * are, or 0 if the block breaks the rules of struct trace_block. */
size_t x86_decode_block(struct x86_insn *insns, const struct trace_block *block);

/* Sets `live_after` in straight-line code. */
void x86_find_live_flags(struct x86_insn *insns, size_t count, uint16_t live_out);

/* The same, for a program that may look at the flags in any fault, here or in later code. */
void x86_expose_flags(struct x86_insn *insns, size_t count);

/* The first memory operand, visible or not; NULL if there is none. */
const ZydisDecodedOperand *x86_memory_operand(const struct x86_insn *insn);
/* Whether a mask chooses which elements of its memory operand it touches. */
bool x86_is_masked(const struct x86_insn *insn);
/* No-ops, fences, prefetches and cache flushes: they change no register and no memory. */
bool x86_is_hint(const struct x86_insn *insn);
/* The enum gpr that `reg` is part of, or -1. */
int x86_gpr_number(ZydisRegister reg);

static inline bool x86_repeats(const struct x86_insn *insn)
{
    return insn->z.meta.category == ZYDIS_CATEGORY_STRINGOP &&
           insn->z.attributes &
               (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

/* bt, bts, btr or btc on memory, with the bit's number in a register. */
static inline bool x86_is_bit_string(const struct x86_insn *insn)
{
    return insn->z.opcode_map == ZYDIS_OPCODE_MAP_0F && (insn->z.opcode & 0xe7) == 0xa3 &&
           insn->z.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && insn->z.raw.modrm.mod != 3;
}

/* Where a direct jump or call leads. */
static inline uint64_t x86_branch_target(const struct x86_insn *insn)
{
    return insn->address + insn->z.length + insn->z.raw.imm[0].value.s;
}

static inline bool x86_is_high_byte(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

/* The status flags that may be read from just before `insn` on. */
static inline uint16_t x86_live_before(const struct x86_insn *insn)
{
    return insn->flags_read | insn->flags_exposed | (insn->live_after & ~insn->flags_killed);
}

struct x86_access {
    uint64_t address;
    uint32_t size;
    bool reads, writes;
};

enum { X86_MAX_ACCESSES = 64 };

/* The memory that `insn` touches when it runs on `regs`: one iteration of a string instruction,
 * the enabled elements of a masked one. Returns how many accesses it stored. */
size_t x86_accesses(const struct x86_insn *insn, const struct trace_regs *regs,
                    struct x86_access *accesses);

#endif
