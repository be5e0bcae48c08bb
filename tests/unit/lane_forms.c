/* Runs every encoding that lanes cover on the real processor and in lanes, on both engines, with
 * seeded random and edge operands. An argument asks for that many times as many cases. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "gpu/choose.h"
#include "replayer/lane.h"
#include "tests/unit/reference.h"
#include "tests/unit/run_parcel.h"
#include "tests/unit/unit.h"
#include "x86/uop.h"

enum {
    CASE_CODE_BYTES = 64,
    BATCH_CASES = ENGINE_SLOT_BYTES / 4096,
    WINDOW = 512, /* the data that cases work on; their flags go just past it */
    MAX_REPORTS = 30,
};

static const char *const shapes[] = {
    "general",
#define SHAPE(op, form, size, width) #op " " #form " " #size " " #width,
#include "replayer/lane_handlers.def"
#undef SHAPE
};

struct test_case {
    const struct interval *interval;
    size_t line_count;
    struct reference_line lines[8];
};

static struct {
    uint64_t seed;
    unsigned rounds;
    struct reference ref;
    struct engine *cpu, *jit, *gpu;
    struct test_case cases[BATCH_CASES];
    size_t count, total, failures;
    uint32_t tried[ZYDIS_MNEMONIC_MAX_VALUE + 1], ran[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    bool shape_met[COUNT_OF(shapes)];
} all = {.seed = 1, .rounds = 1};

static uint64_t below(uint64_t limit)
{
    return test_random(&all.seed) % limit;
}

/* Operands */

static uint64_t edge_integer(unsigned bits)
{
    uint64_t value = below(2) ? 1ULL << (bits - 1) : below(2) ? 0 : 1ULL << below(bits);
    value += below(3) - 1;
    return below(4) ? value : -value;
}

static uint64_t edge_float(unsigned bits)
{
    unsigned fraction_bits = bits == 32 ? 23 : 52;
    uint64_t top = (1ULL << (bits - 1 - fraction_bits)) - 1, bias = top / 2;
    const uint64_t exponents[] = {0,         0,         1,         top,        top,
                                  top - 1,   bias - 1,  bias,      bias + 1,   bias + 23,
                                  bias + 30, bias + 31, bias + 63, bias - 127, bias + 127};
    uint64_t exponent = below(3) ? exponents[below(COUNT_OF(exponents))] : bias - 4 + below(40);
    const uint64_t fractions[] = {0, 0, 1, ~0ULL, below(8) << (fraction_bits - 3), below(~0ULL)};
    uint64_t fraction = fractions[below(COUNT_OF(fractions))] & ((1ULL << fraction_bits) - 1);
    return below(2) << (bits - 1) | (exponent & top) << fraction_bits | fraction;
}

enum flavour { RANDOM, EDGES, SMALL, TEXT, FLOATS };

static uint64_t operand_word(enum flavour flavour, unsigned bits)
{
    static const uint8_t letters[] = {'a', 'a', 'a', 'b', 'c', 0x80, 0xff};
    uint64_t word = 0;
    for (unsigned shift = 0; shift < 64; shift += bits) {
        uint64_t element = flavour == EDGES    ? edge_integer(bits)
                           : flavour == SMALL  ? below(bits + 3)
                           : flavour == FLOATS ? edge_float(bits)
                           : flavour == TEXT   ? (below(16) ? letters[below(sizeof letters)] : 0)
                                               : test_random(&all.seed);
        word |= (element & ~0ULL >> (64 - bits)) << shift;
    }
    return word;
}

static bool compares_strings(const struct x86_insn *insn)
{
    return insn->z.opcode_map == ZYDIS_OPCODE_MAP_0F3A && (insn->z.opcode & 0xfc) == 0x60;
}

/* Words that suit an operand of `insn`, most of the time. */
static void fill(void *bytes, size_t size, const struct x86_insn *insn)
{
    const ZydisDecodedOperand *op = &insn->operands[below(2) && insn->z.operand_count > 1];
    enum flavour flavour = below(FLOATS);
    unsigned bits = 8 << below(4);
    if (insn->z.operand_count && below(4) && op->element_size >= 8 && op->element_size <= 64 &&
        !(op->element_size & (op->element_size - 1)))
        bits = op->element_size;
    if (insn->z.operand_count && below(8) && bits >= 32 &&
        (op->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
         op->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64))
        flavour = FLOATS;
    if (compares_strings(insn) && below(8)) {
        flavour = TEXT;
        bits = 8 << (insn->z.raw.imm[0].value.u & 1);
    }
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = operand_word(flavour, bits);
        memcpy((char *)bytes + at, &word, 8);
    }
}

static void choose_registers(const struct x86_insn *insn)
{
    struct trace_regs *regs = &all.ref.regs;
    for (int i = 0; i < GPR_COUNT; i++) {
        regs->gpr[i] = operand_word(below(TEXT), 8 << below(4));
        if (!below(3) || (compares_strings(insn) && below(4)))
            regs->gpr[i] = below(40) - 20;
        if (i && !below(8))
            regs->gpr[i] = regs->gpr[below(i)];
        fill(regs->vectors.zmm[i], 32, insn);
        if (i && !below(8))
            memcpy(regs->vectors.zmm[i], regs->vectors.zmm[below(i)], 8 << below(3));
    }
    if (x86_repeats(insn))
        regs->gpr[GPR_RCX] = below(4) + (insn->z.address_width == 32) * (1 + (below(2) << 32));
    regs->rflags = test_random(&all.seed) & (FLAGS_STATUS | FLAG_DF);
    regs->vectors.mxcsr = 0x1f80 | (below(5) ? 0 : test_random(&all.seed) & 0xe040);
}

/* Moves each access into the window, by its base register or else its displacement. */
static void aim_accesses(struct x86_insn *insn)
{
    struct trace_regs *regs = &all.ref.regs;
    struct x86_access accesses[X86_MAX_ACCESSES];
    size_t next = 0;
    for (int i = 0; i < insn->z.operand_count; i++) {
        const ZydisDecodedOperand *op = &insn->operands[i];
        if (op->type != ZYDIS_OPERAND_TYPE_MEMORY || op->mem.type != ZYDIS_MEMOP_TYPE_MEM)
            continue;
        uint64_t goal = (uint64_t)all.ref.data + 128 + below(WINDOW - 256);
        goal &= below(2) ? -1 : below(2) ? -32 : -8;
        uint64_t now = next < x86_accesses(insn, regs, accesses) ? accesses[next++].address : 0;
        int base = x86_gpr_number(op->mem.base), index = x86_gpr_number(op->mem.index);
        if (base >= 0 && x86_is_hint(insn)) { /* it has no access, but a cache flush can fault */
            regs->gpr[index < 0 ? base : index] = 0;
            regs->gpr[base] = goal - op->mem.disp.value;
        } else if (base >= 0) {
            regs->gpr[base] += goal - now;
        } else {
            uint8_t *bytes = (uint8_t *)insn->address;
            uint64_t disp = op->mem.disp.value + goal - now;
            memcpy(bytes + insn->z.raw.disp.offset, &disp, insn->z.raw.disp.size / 8);
            assert_true(x86_decode(insn, insn->address, bytes, insn->z.length));
        }
        if (!x86_accesses(insn, regs, accesses))
            continue;
        fill((void *)goal, 32, insn);
        if (!below(insn->z.meta.category == ZYDIS_CATEGORY_SEMAPHORE || x86_repeats(insn) ? 2
                                                                                          : 8)) {
            memcpy((void *)goal, &regs->gpr[GPR_RAX], 8);
            memcpy((char *)goal + (op->size == 64 ? 4 : 8), &regs->gpr[GPR_RDX], 8);
        }
    }
}

/* What follows the instruction, to bring its flags into the state that a lane checks */

static uint16_t defined_flags(const struct x86_insn *insn)
{
    if (!insn->flags_written)
        return 0;
    uint16_t flags = insn->flags_written & ~insn->z.cpu_flags->undefined;
    ZydisInstructionCategory category = insn->z.meta.category;
    if (category != ZYDIS_CATEGORY_SHIFT && category != ZYDIS_CATEGORY_ROTATE)
        return flags;
    const ZydisDecodedOperand *op = &insn->operands[insn->z.operand_count_visible - 1];
    uint64_t count =
        op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? op->imm.value.u : all.ref.regs.gpr[GPR_RCX];
    count &= insn->z.operand_width == 64 ? 63 : 31;
    if (category == ZYDIS_CATEGORY_SHIFT && count >= insn->z.operand_width)
        flags &= ~FLAG_CF;
    return count > 1 ? flags & ~FLAG_OF : flags | FLAG_OF;
}

/* Returns how many of its instructions to run. */
static int write_sequel(uint8_t *code, const struct x86_insn *insn)
{
    static const uint16_t tested[8] = {
        FLAG_OF, FLAG_CF, FLAG_ZF,           FLAG_CF | FLAG_ZF,
        FLAG_SF, FLAG_PF, FLAG_SF | FLAG_OF, FLAG_SF | FLAG_OF | FLAG_ZF};
    uint16_t defined = defined_flags(insn), kept = FLAGS_STATUS & ~insn->flags_written;
    unsigned condition = below(16);
    all.ref.live_out = insn->ends_block ? FLAGS_STATUS : 0;
    if (defined && below(2) && !(tested[condition / 2] & ~(defined | kept))) {
        /* A jcc, then a jmp on each path, so that a fused pair is not the interval's end. */
        memcpy(code, (uint8_t[]){0x70 + condition, 2, 0xeb, 0, 0xeb, 0}, 6);
        all.ref.live_out = below(2) || insn->ends_block ? FLAGS_STATUS : 0;
        return 2;
    }
    int count = 0;
    for (unsigned i = 0; i < COUNT_OF(tested); i++) {
        if (tested[i] & (tested[i] - 1) || !(tested[i] & defined))
            continue;
        uint32_t address = (uint64_t)all.ref.data + WINDOW + i;
        memcpy(code, (uint8_t[]){0x0f, 0x90 + 2 * i, 0x04, 0x25}, 4); /* setcc address */
        memcpy(code + 4, &address, 4);
        code += 8;
        count++;
    }
    memcpy(code, (uint8_t[]){0xeb, 0}, 2);
    return count;
}

/* Checking */

static void report(const struct test_case *test, const char *engine, const char *problem)
{
    if (all.failures++ >= MAX_REPORTS)
        return;
    ZydisDisassembledInstruction insn;
    uint64_t rip = test->interval->start.rip;
    ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, rip, (void *)rip, CASE_CODE_BYTES, &insn);
    print_error("%s: %s (mxcsr %#x): %s\n", engine, insn.text, test->interval->mxcsr, problem);
}

static bool marks_agree(const struct test_case *test, const struct finding *findings, size_t count)
{
    uint64_t read[COUNT_OF(test->lines) + 1] = {0}, written[COUNT_OF(read)] = {0};
    for (const struct finding *f = findings; f < findings + count; f++) {
        size_t i = 0;
        while (i < test->line_count && test->lines[i].address != f->head)
            i++;
        if ((f->head & FINDING_KIND_MASK) == FINDING_LINE) {
            read[i] |= f->a;
            written[i] |= f->b;
        }
    }
    for (size_t i = 0; i < test->line_count; i++)
        if (read[i] != test->lines[i].read || written[i] != test->lines[i].written)
            return false;
    return !read[test->line_count] && !written[test->line_count];
}

static void run_engine(struct engine *engine, enum lane_tuning tuning, struct engine_job *job)
{
    struct lane_program *program = reference_program(&all.ref, NULL, 0, tuning);
    for (uint32_t i = 0; i < program->uop_count; i++)
        all.shape_met[((const struct uop *)(program + 1))[i].handler] = true;
    *job = (struct engine_job){.program = program, .wants_findings = true};
    struct error err;
    if (engine_run_parcel(engine, job, all.ref.parcel, all.ref.parcel_size, &err))
        fail_msg("%s", err.text);
    assert_int_equal(job->results.count, all.count);
    const struct finding *findings = job->findings.at;
    for (size_t i = 0; i < all.count; i++) {
        const struct lane_result *result = &job->results.at[i];
        char problem[200];
        lane_describe(result, problem, sizeof problem);
        if (result->status != LANE_VERIFIED)
            report(&all.cases[i], engine->name, problem);
        else if (!marks_agree(&all.cases[i], findings, result->finding_count))
            report(&all.cases[i], engine->name, "it marked the wrong bytes");
        findings += result->finding_count;
    }
    free(program);
}

static void run_batch(void)
{
    struct engine *others[] = {all.cpu, all.jit, all.gpu};
    struct engine_job plain, tuned;
    run_engine(all.cpu, LANE_PLAIN, &plain);
    for (size_t i = 0; i < COUNT_OF(others) && others[i]; i++) {
        run_engine(others[i], LANE_TUNED, &tuned);
        if (!all.failures) {
            assert_int_equal(tuned.findings.count, plain.findings.count);
            assert_memory_equal(tuned.findings.at, plain.findings.at,
                                plain.findings.count * sizeof(struct finding));
        }
        engine_job_free(&tuned);
    }
    engine_job_free(&plain);
    all.total += all.count;
    all.count = 0;
    reference_clear(&all.ref);
}

/* Cases */

static int run_natively(const struct x86_insn *insn, int sequel)
{
    int signal;
    reference_begin(&all.ref);
    do
        signal = reference_step(&all.ref);
    while (!signal && x86_repeats(insn) && all.ref.regs.rip == insn->address);
    while (!signal && sequel--)
        signal = reference_step(&all.ref);
    return signal;
}

/* Warpback ignores these prefixes, as Intel's processors do and AMD's do not. */
static bool makers_differ(const struct x86_insn *insn)
{
    ZydisMnemonic m = insn->z.mnemonic;
    size_t count = insn->z.raw.prefix_count;
    bool repeats = memchr(insn->bytes, 0xf2, count) || memchr(insn->bytes, 0xf3, count);
    return (insn->category == X86_BRANCH && memchr(insn->bytes, 0x66, count)) ||
           (m == ZYDIS_MNEMONIC_PAUSE && insn->z.raw.rex.B) ||
           ((m == ZYDIS_MNEMONIC_LOOPE || m == ZYDIS_MNEMONIC_LOOPNE) && repeats);
}

/* `head` is an encoding up to its opcode. Returns false if lanes do not cover it. */
static bool try_case(const uint8_t *head, size_t size, unsigned reg, bool memory)
{
    uint8_t *code = all.ref.code + all.count * CASE_CODE_BYTES, bytes[24];
    memcpy(bytes, head, size);
    for (size_t i = size; i < sizeof bytes; i++)
        bytes[i] = i > size && !below(4) ? below(2) * below(34) : below(256);
    bytes[size] = (memory ? below(3) : 3) << 6 | reg << 3 | below(8);
    struct x86_insn insn;
    if (!x86_decode(&insn, (uint64_t)code, bytes, sizeof bytes) || !uop_covers(&insn))
        return false;
    if (makers_differ(&insn))
        return false;
    if (!(insn.z.attributes & ZYDIS_ATTRIB_HAS_MODRM)) {
        bytes[size] = below(256);
        assert_true(x86_decode(&insn, (uint64_t)code, bytes, sizeof bytes));
    }
    memcpy(code, bytes, insn.z.length);

    size_t blocks = all.ref.blocks.count;
    choose_registers(&insn);
    all.ref.regs.rip = insn.address;
    aim_accesses(&insn);
    int signal = run_natively(&insn, write_sequel(code + insn.z.length, &insn));
    all.tried[insn.z.mnemonic] += signal != SIGILL;
    if (signal) {
        all.ref.blocks.count = blocks;
        return true;
    }
    all.ran[insn.z.mnemonic]++;
    struct test_case *test = &all.cases[all.count++];
    *test = (struct test_case){reference_end(&all.ref), all.ref.lines.count, {{0}}};
    assert_true(test->line_count <= COUNT_OF(test->lines));
    for (size_t i = 0; i < test->line_count; i++)
        test->lines[i] = all.ref.lines.at[i];
    if (all.count == BATCH_CASES)
        run_batch();
    return true;
}

/* Sometimes fs, gs or a 32-bit address. */
static size_t write_address_prefixes(uint8_t *head)
{
    size_t size = 0;
    if (!below(8))
        head[size++] = 0x64 + below(2);
    if (!below(8))
        head[size++] = 0x67;
    return size;
}

/* A variant is a mandatory prefix, W, and one of two lengths: 66 for legacy, and L for VEX. */
enum { VARIANTS = 20 };

static size_t write_legacy(uint8_t *head, unsigned map, unsigned variant)
{
    static const uint8_t prefixes[] = {0, 0xf2, 0xf3, 0xf0, 0};
    size_t size = write_address_prefixes(head);
    if (variant & 1)
        head[size++] = 0x66;
    if (prefixes[variant / 4])
        head[size++] = prefixes[variant / 4];
    if (variant & 2 || below(2))
        head[size++] = 0x40 | (variant & 2) << 2 | below(8);
    if (map)
        head[size++] = 0x0f;
    if (map > 1)
        head[size++] = map == 2 ? 0x38 : 0x3a;
    return size;
}

static size_t write_vex(uint8_t *head, unsigned map, unsigned variant, bool third_operand)
{
    size_t size = write_address_prefixes(head);
    head[size++] = 0xc4;
    head[size++] = below(8) << 5 | map;
    head[size++] = (variant & 2) << 6 | (third_operand ? below(16) : 15) << 3 | (variant & 1) << 2 |
                   (variant / 4 & 3);
    return size;
}

static void try_opcode(bool vex, unsigned map, uint8_t opcode)
{
    /* Each immediate of a string comparison is like an instruction of its own. */
    unsigned rounds = all.rounds * (map == 3 && (opcode & 0xfc) == 0x60 ? 32 : 2);
    for (unsigned form = 0; form < VARIANTS * 16; form++) {
        unsigned variant = form / 16, reg = form % 8;
        bool memory = form & 8, covered = true;
        for (unsigned round = 0; round < rounds && covered; round++) {
            uint8_t head[12];
            size_t size =
                vex ? write_vex(head, map, variant, true) : write_legacy(head, map, variant);
            head[size] = opcode;
            covered = try_case(head, size + 1, reg, memory);
            if (covered || !vex)
                continue;
            size = write_vex(head, map, variant, false);
            head[size] = opcode;
            covered = try_case(head, size + 1, reg, memory);
        }
    }
}

static bool begins_instruction(uint8_t byte)
{
    static const uint8_t others[] = {0x0f, 0x26, 0x2e, 0x36, 0x3e, 0x62, 0x64, 0x65,
                                     0x66, 0x67, 0xc4, 0xc5, 0xf0, 0xf2, 0xf3};
    return byte >> 4 != 4 && !memchr(others, byte, sizeof others);
}

TEST(every_covered_form_matches_the_processor)
{
    if (!reference_open(&all.ref))
        skip();
    reference_clear(&all.ref);
    struct error err;
    all.cpu = engine_cpu_open_with(ENGINE_NEVER_COMPILES);
    all.jit = engine_cpu_open_with(0);
    all.jit->name = "jit";
    all.gpu = engine_choose(ENGINE_AUTO, UINT64_MAX, &err);
    if (strcmp(all.gpu->name, "gpu") != 0) {
        print_message("there is no usable GPU, so only the CPU engine is tested\n");
        all.gpu->close(all.gpu);
        all.gpu = NULL;
    }

    for (unsigned map = 0; map < 4; map++) {
        for (unsigned opcode = 0; opcode < 256; opcode++) {
            if (map ? map > 1 || (opcode != 0x38 && opcode != 0x3a) : begins_instruction(opcode))
                try_opcode(false, map, opcode);
            if (map)
                try_opcode(true, map, opcode);
        }
    }
    if (all.count)
        run_batch();

    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (!all.shape_met[i] && __builtin_cpu_supports("avx2"))
            fail_msg("no case had the shape %s", shapes[i]);
    size_t mnemonics = 0;
    for (ZydisMnemonic m = 0; m <= ZYDIS_MNEMONIC_MAX_VALUE; m++) {
        mnemonics += all.ran[m] != 0;
        if (all.tried[m] && !all.ran[m])
            fail_msg("%s never ran without a fault", ZydisMnemonicGetString(m));
    }
    print_message("%zu cases of %zu mnemonics\n", all.total, mnemonics);
    assert_true(mnemonics > 500);
    assert_int_equal(all.failures, 0);
    all.cpu->close(all.cpu);
    all.jit->close(all.jit);
    if (all.gpu)
        all.gpu->close(all.gpu);
    reference_close(&all.ref);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        all.rounds = strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_covered_form_matches_the_processor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
