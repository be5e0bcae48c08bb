/* A thread's registers, in the one layout that traces use on every processor. */
#ifndef TRACE_REGS_H
#define TRACE_REGS_H

#include <stdint.h>

/* In the processor's encoding order. */
enum gpr {
    GPR_RAX,
    GPR_RCX,
    GPR_RDX,
    GPR_RBX,
    GPR_RSP,
    GPR_RBP,
    GPR_RSI,
    GPR_RDI,
    GPR_R8,
    GPR_R9,
    GPR_R10,
    GPR_R11,
    GPR_R12,
    GPR_R13,
    GPR_R14,
    GPR_R15,
    GPR_COUNT
};

enum { RED_ZONE_BYTES = 128 }; /* below rsp, where a function that calls none may keep things */

enum {
    FLAG_CF = 0x001,
    FLAG_PF = 0x004,
    FLAG_AF = 0x010,
    FLAG_ZF = 0x040,
    FLAG_SF = 0x080,
    FLAG_TF = 0x100,
    FLAG_DF = 0x400,
    FLAG_OF = 0x800,
    FLAGS_STATUS = FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF,
};

struct trace_vectors {
    uint16_t x87_control, x87_status;
    uint32_t x87_tags; /* abridged, as fxsave has them: a bit per physical register in use */
    uint32_t mxcsr, reserved;
    uint8_t st[8][16]; /* in stack order; 10 bytes of each are used and the rest are zero */
    uint64_t k[8];
    uint8_t zmm[32][64]; /* zero where the processor has no such register */
};

struct trace_regs {
    uint64_t gpr[GPR_COUNT];
    uint64_t rip, rflags, fs_base, gs_base;
    struct trace_vectors vectors;
};

#endif
