/* Instructions whose results go in the log. */
#include <asm/prctl.h>

#include "recorder/runtime/runtime.h"

static uint32_t xsave_extent(const struct xstate_layout *layout, uint64_t parts, bool compacted)
{
    uint32_t end = XSTATE_HEADER_END;
    for (unsigned part = XSTATE_YMM; part < XSTATE_PARTS; part++) {
        if (!((parts & layout->enabled) >> part & 1))
            continue;
        if (compacted)
            end = (layout->aligned >> part & 1 ? (end + 63) & ~63U : end) + layout->size[part];
        else if (layout->offset[part] + layout->size[part] > end)
            end = layout->offset[part] + layout->size[part];
    }
    return end;
}

void rt_result(struct rt_thread *t, const struct x86_site *site)
{
    uint64_t address = x86_site_address(site, t->cpu.host);
    x86_context_settle(&t->cpu, &site->point);
    if (t->steering.on && site->value & RESULT_OUTSIDE)
        steering_outside(t, site->value);
    if (site->op == STORED_OPERAND)
        log_written(t, EVENT_STORE, address, site->size);
    else if (site->op != STORED_NOTHING)
        log_written(
            t, EVENT_STORE, address,
            xsave_extent(&t->arena->xstate, t->cpu.host[GPR_RAX], site->op == STORED_XSAVEC));
    log_result(t, site->value);
}

/* Shows x86-64-v3 at most, with the AES, carry-less and random instructions that such processors
 * have, so that libraries choose code which replays anywhere. Hiding fast strings makes them copy
 * with vectors, where a translated `rep movsb` takes a byte at a time. */
static void emulate_cpuid(uint64_t *regs)
{
    enum { LEAF1_ECX = 0xfed83203, LEAF7_EBX = 0x129, XSAVE_FORMS = 3, EXTENDED_ECX = 0x400123 };
    uint32_t leaf = regs[GPR_RAX], subleaf = regs[GPR_RCX], a, b, c, d;
    __cpuid_count(leaf, subleaf, a, b, c, d);
    if (leaf == 1) {
        c &= LEAF1_ECX;
    } else if (leaf == 7) {
        b &= subleaf ? 0 : LEAF7_EBX;
        a = c = d = 0;
    } else if (leaf == 0xd && subleaf == 1) {
        a &= XSAVE_FORMS;
    } else if (leaf == 0x80000001) {
        c &= EXTENDED_ECX;
    } else if (leaf == 0x80000008) {
        b = 0;
    }
    regs[GPR_RAX] = a;
    regs[GPR_RBX] = b;
    regs[GPR_RCX] = c;
    regs[GPR_RDX] = d;
}

static uint64_t load(struct rt_thread *t, uint64_t address, unsigned size)
{
    uint64_t value = 0;
    rt_accessing(t, true);
    __builtin_memcpy(&value, (void *)address, size);
    rt_accessing(t, false);
    return value;
}

static void store(struct rt_thread *t, uint64_t address, unsigned size, uint64_t value)
{
    rt_accessing(t, true);
    __builtin_memcpy((void *)address, &value, size);
    rt_accessing(t, false);
    log_written(t, EVENT_STORE, address, size);
}

static uint64_t emulate_popf(struct rt_thread *t, unsigned size)
{
    uint64_t rflags = load(t, t->cpu.host[GPR_RSP], size);
    if (rflags & FLAG_TF)
        rt_refuse(t, REFUSE_TRAP_FLAG);
    rt_set_rflags(t, size == 2 ? (rt_rflags(t) & ~0xffffULL) | rflags : rflags);
    t->cpu.host[GPR_RSP] += size;
    return 1 << GPR_RSP | RESULT_FLAGS;
}

static uint64_t emulate_enter(struct rt_thread *t, const struct x86_site *site)
{
    if (site->size != 8)
        rt_refuse(t, REFUSE_INSTRUCTION);
    uint64_t *regs = t->cpu.host, frame = regs[GPR_RSP] - 8;
    uint64_t level = site->value >> 16 & 31;
    store(t, frame, 8, regs[GPR_RBP]);
    for (uint64_t i = 1; i <= level; i++)
        store(t, frame - 8 * i, 8, i == level ? frame : load(t, regs[GPR_RBP] - 8 * i, 8));
    regs[GPR_RBP] = frame;
    regs[GPR_RSP] = frame - 8 * level - (uint16_t)site->value;
    return 1 << GPR_RSP | 1 << GPR_RBP;
}

static uint64_t flags_of_comparison(uint64_t a, uint64_t b, unsigned size)
{
    unsigned top = size * 8 - 1;
    uint64_t difference = a - b;
    return (a < b ? FLAG_CF : 0) | (__builtin_parity(difference & 0xff) ? 0 : FLAG_PF) |
           ((a ^ b ^ difference) & FLAG_AF) | (a == b ? FLAG_ZF : 0) |
           (difference >> top & 1 ? FLAG_SF : 0) |
           (((a ^ b) & (a ^ difference)) >> top & 1 ? FLAG_OF : 0);
}

static uint64_t emulate_cmps(struct rt_thread *t, const struct x86_site *site)
{
    uint64_t *regs = t->cpu.host;
    uint64_t mask = 1 << GPR_RSI | 1 << GPR_RDI | 1 << GPR_RCX | RESULT_FLAGS;
    if (site->op != EMULATE_CMPS && !regs[GPR_RCX])
        return 0;
    for (;;) {
        uint64_t a = load(t, regs[GPR_RSI], site->size), b = load(t, regs[GPR_RDI], site->size);
        t->cpu.host_flags = x86_flags_pack(flags_of_comparison(a, b, site->size));
        regs[GPR_RSI] += t->cpu.direction * site->size;
        regs[GPR_RDI] += t->cpu.direction * site->size;
        if (site->op == EMULATE_CMPS || !--regs[GPR_RCX] ||
            (a == b) != (site->op == EMULATE_REPE_CMPS))
            return mask;
        log_result(t, mask | RESULT_REPEAT);
    }
}

static uint64_t emulate_segment_base(struct rt_thread *t, const struct x86_site *site)
{
    bool fs = site->op == EMULATE_RDFSBASE || site->op == EMULATE_WRFSBASE;
    uint64_t *base = fs ? &t->cpu.fs_base : &t->cpu.gs_base,
             *reg = x86_context_gpr(&t->cpu, site->source);
    uint64_t width = site->size == 8 ? ~0ULL : UINT32_MAX;
    if (site->op == EMULATE_RDFSBASE || site->op == EMULATE_RDGSBASE) {
        *reg = *base & width;
        return 1ULL << site->source;
    }
    *base = *reg & width;
    if (fs) /* new threads inherit the real one */
        rt_kernel(__NR_arch_prctl, ARCH_SET_FS, *base, 0, 0, 0);
    return fs ? RESULT_FS_BASE : RESULT_GS_BASE;
}

static uint64_t emulate(struct rt_thread *t, const struct x86_site *site)
{
    switch (site->op) {
    case EMULATE_CPUID:
        emulate_cpuid(t->cpu.host);
        if (t->steering.on)
            steering_outside(t, CPUID_RESULT);
        return CPUID_RESULT;
    case EMULATE_PUSHF:
        store(t, t->cpu.host[GPR_RSP] - site->size, site->size, rt_rflags(t));
        t->cpu.host[GPR_RSP] -= site->size;
        return 1 << GPR_RSP;
    case EMULATE_POPF:
        return emulate_popf(t, site->size);
    case EMULATE_ENTER:
        return emulate_enter(t, site);
    case EMULATE_CMPS:
    case EMULATE_REPE_CMPS:
    case EMULATE_REPNE_CMPS:
        return emulate_cmps(t, site);
    default:
        return emulate_segment_base(t, site);
    }
}

/* The translator settles before these exits, so a fault here finds the site's point still true. */
void rt_emulate(struct rt_thread *t, const struct x86_site *site)
{
    t->pc = site->point.pc;
    log_result(t, emulate(t, site));
}
