/* What a micro-op makes from what, byte by byte. Slices read this backwards, and the dependence
 * check forwards. The stack pointer and the segment bases are left out, so frames explain nothing.
 */
#ifndef REPLAYER_FLOW_EFFECT_H
#define REPLAYER_FLOW_EFFECT_H

#include <stddef.h>

#include "x86/uop.h"

/* Where a value can be. The general registers come first. */
enum {
    SLOT_VECTORS = UOP_GPR_COUNT,
    SLOT_FLAGS = SLOT_VECTORS + UOP_VECTOR_COUNT, /* its "bytes" are the packed flags */
    SLOT_X87,                                     /* eight, from the top of their stack */
    SLOT_OTHERS = SLOT_X87 + 8,                   /* all the registers that lanes lack, as one */
    SLOT_MEMORY,                                  /* the micro-op's own access */
    SLOT_COUNT,
};

#define ALL_BYTES UINT32_MAX

static inline uint32_t low_bytes(uint32_t size)
{
    return size >= 32 ? ALL_BYTES : (1U << size) - 1;
}

/* How an input enters a result. Updates that all use the same one of the middle six commute. */
enum use { USE_COPY, USE_ADD, USE_MUL, USE_AND, USE_OR, USE_XOR, USE_EXTREME, USE_OTHER };

enum {
    SPREAD_WHOLE,         /* each byte that it feeds takes all of its bytes... */
    SPREAD_PERMUTED = 64, /* ...or those that `from` names; any other number is an element's size */
};

struct input {
    uint8_t slot, use, spread;
    uint32_t bytes; /* those of the slot that it reads */
    uint32_t feeds; /* those of the result that depend on them */
};

enum when { WHEN_ALWAYS, WHEN_HOLDS, WHEN_FAILS };
enum { RULE_MAX_INPUTS = 6, EFFECT_MAX_RULES = 6 };

/* One result. All of an effect's rules read before any writes. */
struct rule {
    uint8_t slot, when, input_count;
    uint32_t bytes; /* those that it writes */
    struct input inputs[RULE_MAX_INPUTS];
};

enum effect_state { STATE_KEPT, STATE_SAVED, STATE_RESTORED };

struct effect {
    uint64_t writes;  /* a bit for each rule's slot */
    uint64_t address; /* the slots that choose its memory */
    uint64_t decides; /* those that choose where a branch goes; of the flags, only... */
    uint8_t tested;   /* ...these */
    bool is_float;
    bool is_scaffold; /* the saving or restoring of a register, or the setting of a frame pointer */
    int8_t x87_pushes; /* before it writes, if above 0; pops come after */
    uint8_t state;     /* enum effect_state: what it does to all vector registers at once */
    uint8_t from[32];  /* for each byte: 0, or 1 + a byte of input 0, or 33 + one of input 1 */
    uint8_t rule_count;
    struct rule rules[EFFECT_MAX_RULES];
};

struct x86_insn;

void effect_of_uop(const struct uop *u, struct effect *effect);
/* For an instruction that lanes lack. SLOT_MEMORY stands for all that it reads or writes. */
void effect_of_insn(const struct x86_insn *insn, struct effect *effect);

uint32_t effect_spread_sources(const struct effect *effect, const struct input *input,
                               uint32_t wanted);

/* The bytes of an input that explain the `wanted` ones of its rule's result. */
static inline uint32_t effect_sources(const struct effect *effect, const struct input *input,
                                      uint32_t wanted)
{
    wanted &= input->feeds;
    if (input->spread > 1)
        return effect_spread_sources(effect, input, wanted);
    return input->spread || !wanted ? wanted & input->bytes : input->bytes;
}

/* For effect.c and effect_insn.c. A rule for a slot that is left out goes nowhere. */
struct rule *effect_add_rule(struct effect *effect, uint8_t slot, uint32_t bytes);
void effect_add_input(struct rule *rule, struct input input);
/* The bit of a slot, or 0 if it is left out. */
uint64_t effect_slot_bit(uint8_t slot);
/* Drops the rules that go nowhere. */
void effect_finish(struct effect *effect);

#endif
