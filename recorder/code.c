/* Finding the program's code, translating it a little ahead, and retiring it when it changes.
 *
 * Code is grouped in areas, each within one mapping. A translation may depend on any bytes of its
 * area, since it looks ahead to learn which flags matter; so an area is retired as a whole.
 *
 * A block that replaces different bytes gets a version above every thread's, and exits until the
 * thread has logged that version. Its predecessor is unreachable by then, so a thread's version
 * always tells replay which of the two it ran. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/out_of_memory.h"
#include "recorder/proc.h"

enum {
    PAGE = 4096,
    ANONYMOUS_AREA = 16 << 10, /* small, since generated code changes piece by piece */
    BLOCKS_AHEAD = 16,
    LOOKAHEAD_INSNS = 24,
    LOOKAHEAD_BRANCHES = 3,
    KNOWN = 1 << 16, /* marks a value in a map as present */
};

struct area {
    uint64_t start, end; /* instructions begin in this range... */
    uint64_t limit;      /* ...and may run on to here */
    bool rewritable, is_vdso;
    VEC(uint64_t) blocks;
    struct map live_in; /* flags, by address */
};

struct history {
    uint64_t hash;
    uint32_t version;
};

struct code {
    struct space *space;
    struct x86_cache *cache;
    VEC(struct area *) areas;
    struct map history_index; /* by address: 1 + an index into `history` */
    VEC(struct history) history;
    /* The program's pages, as read during this request. */
    struct {
        uint64_t address;
        size_t size;
        uint8_t bytes[PAGE + ZYDIS_MAX_INSTRUCTION_LENGTH];
    } pages[8];
    struct x86_insn insns[TRACE_BLOCK_INSNS];
};

struct code *code_new(struct space *space)
{
    _Static_assert((long)RT_CACHE_BYTES == (long)X86_CACHE_BYTES, "the arena holds a cache");
    struct code *code = xcalloc(1, sizeof *code);
    code->space = space;
    code->cache = x86_cache_new(space->arena->cache, X86_RECORD);
    return code;
}

static void area_free(struct area *area)
{
    free(area->blocks.at);
    map_free(&area->live_in);
    free(area);
}

void code_free(struct code *code)
{
    for (size_t i = 0; i < code->areas.count; i++)
        area_free(code->areas.at[i]);
    free(code->areas.at);
    map_free(&code->history_index);
    free(code->history.at);
    x86_cache_free(code->cache);
    free(code);
}

static uint64_t block_hash(const struct trace_block *block)
{
    return XXH3_64bits_withSeed(block->bytes, block->size, block->live_out);
}

/* Makes it the latest block at its address. */
static void remember(struct code *code, const struct trace_block *block, uint64_t hash)
{
    uint64_t index = map_get(&code->history_index, block->address);
    if (!index) {
        (void)VEC_PUSH(&code->history);
        map_put(&code->history_index, block->address, index = code->history.count);
    }
    code->history.at[index - 1] = (struct history){hash, block->version};
}

void code_inherit(struct code *code, const struct trace_code *blocks)
{
    uint32_t *newest = &code->space->arena->version;
    for (const struct trace_block *b = blocks->blocks; b < blocks->blocks + blocks->count; b++) {
        remember(code, b, block_hash(b));
        *newest = b->version > *newest ? b->version : *newest;
    }
}

void code_admit_start(struct task *task)
{
    struct rt_fault ignored;
    pthread_mutex_lock(&task->space->lock);
    code_translate(task->space->code, task->tid, task->rt->pc, REQUEST_BLOCK, &ignored);
    pthread_mutex_unlock(&task->space->lock);
}

const struct x86_cache *code_cache(const struct code *code)
{
    return code->cache;
}

void code_invalidate(struct code *code, uint64_t address, uint64_t size)
{
    for (size_t i = code->areas.count; i--;) {
        struct area *area = code->areas.at[i];
        if (address >= area->limit || address + size <= area->start)
            continue;
        for (size_t b = 0; b < area->blocks.count; b++)
            x86_cache_retire(code->cache, area->blocks.at[b]);
        area_free(area);
        code->areas.at[i] = code->areas.at[--code->areas.count];
    }
}

/* Reads the kernel's list of mappings. Sets `fault` if `pc` is in no executable one, and clears it
 * if the recording has failed. */
static struct area *read_area(struct code *code, pid_t tid, uint64_t pc, struct rt_fault *fault)
{
    struct proc_path path = process_path(tid, "maps");
    char *line = NULL;
    FILE *maps = fopen(path.text, "re");
    if (!maps && errno != ENOENT && errno != ESRCH) {
        supervisor_fail(code->space->supervisor, "cannot read %s to find new code: %m%s", path.text,
                        errno == EACCES ? " (the program must stay dumpable, and keep its user)"
                                        : "");
        *fault = (struct rt_fault){0};
        return NULL;
    }
    struct area *area = NULL;
    bool canonical = (int64_t)(pc << 16) >> 16 == (int64_t)pc;
    *fault = (struct rt_fault){SIGSEGV, canonical ? SEGV_MAPERR : SI_KERNEL, canonical ? pc : 0};
    errno = 0;
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        errno = 0;
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        bool executable = rest[3] == 'x';
        if (area && start == area->end && executable)
            area->limit += ZYDIS_MAX_INSTRUCTION_LENGTH;
        if (start > pc)
            break;
        if (pc >= end)
            continue;
        fault->code = SEGV_ACCERR;
        if (!executable)
            break;
        area = xcalloc(1, sizeof *area);
        *area = (struct area){.start = start,
                              .end = end,
                              .limit = end,
                              .rewritable = rest[2] == 'w' || rest[4] == 's'};
        /* In a branch even files are anonymous memory. */
        const struct revival *revival = code->space->supervisor->revival;
        bool in_pieces = !strchr(rest, '/') && (!revival || area->rewritable);
        area->is_vdso = revival ? start == revival->vdso : strstr(rest, "[vdso]") != NULL;
        in_pieces &= !area->is_vdso;
        uint64_t piece = pc & -(uint64_t)ANONYMOUS_AREA;
        if (in_pieces && piece > start)
            area->start = piece;
        if (in_pieces && piece + ANONYMOUS_AREA < end) {
            area->end = piece + ANONYMOUS_AREA;
            area->limit = area->end + ZYDIS_MAX_INSTRUCTION_LENGTH;
        }
    }
    if (errno == ENOMEM) /* else the program would get a fault that is not its own */
        out_of_memory();
    free(line);
    if (maps)
        fclose(maps);
    return area;
}

static bool area_holds(const struct area *area, uint64_t address)
{
    return address >= area->start && address < area->end;
}

static struct area *find_area(struct code *code, pid_t tid, uint64_t pc, struct rt_fault *fault)
{
    for (size_t i = code->areas.count; i--;)
        if (area_holds(code->areas.at[i], pc))
            return code->areas.at[i];
    struct area *area = read_area(code, tid, pc, fault);
    if (area)
        *VEC_PUSH(&code->areas) = area;
    return area;
}

/* The bytes from `address` on that an instruction may occupy. */
static const uint8_t *fetch(struct code *code, const struct area *area, uint64_t address,
                            size_t *size)
{
    __typeof__(&code->pages[0]) page = &code->pages[address / PAGE % COUNT_OF(code->pages)];
    if (!page->size || page->address != address - address % PAGE) {
        page->address = address - address % PAGE;
        size_t wanted = area->limit - page->address < sizeof page->bytes
                            ? area->limit - page->address
                            : sizeof page->bytes;
        ssize_t got = pread(code->space->memory, page->bytes, wanted, (off_t)page->address);
        page->size = got > 0 ? got : 0;
    }
    *size = page->size > address % PAGE ? page->size - address % PAGE : 0;
    return page->bytes + address % PAGE;
}

static bool decode_at(struct code *code, const struct area *area, uint64_t address,
                      struct x86_insn *insn)
{
    size_t size;
    if (!area_holds(area, address))
        return false;
    const uint8_t *bytes = fetch(code, area, address, &size);
    return x86_decode(insn, address, bytes, size);
}

/* What the processor would raise for bytes that do not decode. */
static struct rt_fault fault_of_decoding(struct code *code, const struct area *area, uint64_t pc)
{
    size_t size;
    const uint8_t *bytes = fetch(code, area, pc, &size);
    uint8_t padded[ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
    if (!size)
        return (struct rt_fault){SIGBUS, BUS_ADRERR, pc};
    memcpy(padded, bytes, size < sizeof padded ? size : sizeof padded);
    if (size < sizeof padded && x86_decode(code->insns, pc, padded, sizeof padded))
        return (struct rt_fault){SIGSEGV, SEGV_ACCERR, pc + size};
    return (struct rt_fault){SIGILL, ILL_ILLOPN, pc};
}

/* Where control may go after `insn`, the next instruction last. None for an indirect branch. */
static int successors(const struct x86_insn *insn, uint64_t *to)
{
    uint64_t next = insn->address + insn->z.length;
    int count = 0;
    if (insn->category == X86_BRANCH && insn->z.raw.imm[0].is_relative)
        to[count++] = x86_branch_target(insn);
    else if (x86_repeats(insn) && insn->category == X86_STRING)
        to[count++] = insn->address;
    if (insn->category < X86_FAULTS &&
        (insn->category != X86_BRANCH || insn->z.meta.category == ZYDIS_CATEGORY_COND_BR))
        to[count++] = next;
    return count;
}

static uint16_t live_in(struct code *code, struct area *area, uint64_t address, int branches);

static uint16_t live_out(struct code *code, struct area *area, const struct x86_insn *last,
                         int branches)
{
    uint64_t to[2];
    int count = successors(last, to);
    if (!count || !branches || area->rewritable)
        return FLAGS_STATUS;
    uint16_t live = 0;
    for (int i = 0; i < count; i++)
        live |= live_in(code, area, to[i], branches - 1);
    return live;
}

static uint16_t live_in(struct code *code, struct area *area, uint64_t address, int branches)
{
    uint64_t known = map_get(&area->live_in, address);
    if (known)
        return (uint16_t)known;
    uint16_t live = 0, open = FLAGS_STATUS;
    struct x86_insn insn;
    uint64_t at = address;
    for (int i = 0; open && i < LOOKAHEAD_INSNS && decode_at(code, area, at, &insn); i++) {
        live |= open & insn.flags_read;
        open &= ~insn.flags_killed & ~insn.flags_read;
        at += insn.z.length;
        if (insn.ends_block) {
            open &= open ? live_out(code, area, &insn, branches) : 0;
            break;
        }
    }
    if (branches == LOOKAHEAD_BRANCHES - 1 || !open)
        map_put(&area->live_in, address, live | open | KNOWN);
    return live | open;
}

static bool stores(const struct x86_insn *insn)
{
    for (int i = 0; i < insn->z.operand_count; i++)
        if (insn->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            insn->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            return true;
    return false;
}

static bool is_hooked(const struct code *code, uint64_t address)
{
    const struct revival *revival = code->space->supervisor->revival;
    return revival && revival->steering.hooks(revival->steering.context, address);
}

/* The kernel's clock lies in pages just below the vdso. */
static bool consults_clock(const struct area *area, const struct x86_insn *insn)
{
    const ZydisDecodedOperand *op = x86_memory_operand(insn);
    return op && op->mem.base == ZYDIS_REGISTER_RIP &&
           insn->address + insn->z.length + op->mem.disp.value < area->start;
}

static uint8_t hooks_of(const struct code *code, const struct area *area, size_t count)
{
    uint8_t hooks = is_hooked(code, code->insns->address) ? HOOK_WANTED : 0;
    for (const struct x86_insn *insn = code->insns; insn < code->insns + count; insn++) {
        if (area->is_vdso && consults_clock(area, insn))
            hooks |= HOOK_CLOCK;
        if (code->space->supervisor->revival && insn->z.mnemonic == ZYDIS_MNEMONIC_PAUSE)
            hooks |= HOOK_PAUSE;
    }
    return hooks;
}

/* Where a store could change the very next instruction, it ends the block. */
static size_t decode_block(struct code *code, const struct area *area, uint64_t address)
{
    size_t count = 0;
    while (count < TRACE_BLOCK_INSNS && decode_at(code, area, address, &code->insns[count])) {
        const struct x86_insn *insn = &code->insns[count++];
        address += insn->z.length;
        if (insn->ends_block || (area->rewritable && stores(insn)) || is_hooked(code, address))
            break;
    }
    return count;
}

/* Stores the block in the trace unless that has it already, and returns its version. */
static uint32_t keep_block(struct code *code, size_t count)
{
    uint8_t bytes[TRACE_BLOCK_BYTES];
    struct trace_block block = {code->insns->address, 0, 0, code->insns[count - 1].live_after,
                                bytes};
    for (size_t i = 0; i < count; block.size += code->insns[i++].z.length)
        memcpy(bytes + block.size, code->insns[i].bytes, code->insns[i].z.length);
    uint64_t hash = block_hash(&block);
    uint64_t index = map_get(&code->history_index, block.address);
    if (index && code->history.at[index - 1].hash == hash)
        return code->history.at[index - 1].version;
    if (index)
        block.version = __atomic_add_fetch(&code->space->arena->version, 1, __ATOMIC_RELEASE);
    remember(code, &block, hash);
    trace_put_block(code->space->supervisor->writer, code->space->id, &block);
    return block.version;
}

struct wanted {
    uint64_t address;
    bool indirect;
};

/* Translates the block at the top of `stack` and replaces it with its successors. False if the
 * cache is full. */
static bool translate_top(struct code *code, struct area *area, struct wanted *stack, size_t *depth)
{
    struct wanted wanted = stack[--*depth];
    size_t count = decode_block(code, area, wanted.address);
    if (!count)
        return true;
    const struct x86_insn *last = &code->insns[count - 1];
    x86_find_live_flags(code->insns, count, live_out(code, area, last, LOOKAHEAD_BRANCHES));
    struct x86_job job = {.insns = code->insns,
                          .count = count,
                          .linkable = true,
                          .indirect = wanted.indirect,
                          .rewritable = area->rewritable,
                          .hook = hooks_of(code, area, count),
                          .version = keep_block(code, count)};
    if (code->space->arena->shows_flags)
        x86_expose_flags(code->insns, count);
    if (!x86_cache_translate(code->cache, &job))
        return false;
    *VEC_PUSH(&area->blocks) = wanted.address;
    uint64_t to[2];
    for (int i = 0, n = successors(last, to); i < n; i++)
        stack[(*depth)++] = (struct wanted){to[i], false};
    if (last->z.mnemonic == ZYDIS_MNEMONIC_CALL)
        stack[(*depth)++] = (struct wanted){last->address + last->z.length, true};
    return true;
}

/* Depth first along the untaken branches, so that each block follows the one that falls into it. */
static bool translate_from(struct code *code, struct area *area, struct wanted first)
{
    struct wanted stack[2 * BLOCKS_AHEAD + 1] = {first};
    size_t depth = 1;
    for (size_t i = 0; i < COUNT_OF(code->pages); i++)
        code->pages[i].size = 0;
    for (int left = area->rewritable ? 1 : BLOCKS_AHEAD; left && depth;) {
        if (x86_cache_entry(code->cache, stack[depth - 1].address))
            depth--;
        else if (left--, !translate_top(code, area, stack, &depth))
            return false;
    }
    return true;
}

uint32_t code_translate(struct code *code, pid_t tid, uint64_t pc, enum rt_request_kind kind,
                        struct rt_fault *fault)
{
    if (kind == REQUEST_STALE)
        x86_cache_retire(code->cache, pc);
    struct area *area = find_area(code, tid, pc, fault);
    if (!area)
        return 0;
    *fault = (struct rt_fault){0};
    bool fits = translate_from(code, area, (struct wanted){pc, kind == REQUEST_INDIRECT});
    uint32_t entry = x86_cache_entry(code->cache, pc);
    if (entry && kind == REQUEST_INDIRECT)
        fits &= x86_cache_admit_indirect(code->cache, pc);
    x86_cache_seal(code->cache);
    if (!fits) {
        supervisor_fail(code->space->supervisor,
                        "the program has run more code than the recorder's cache holds");
        return 0;
    }
    if (!entry) {
        *fault = fault_of_decoding(code, area, pc);
        code_invalidate(code, pc, 1); /* the mapping after it may yet become executable */
    }
    return entry;
}
