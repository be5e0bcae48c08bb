#include "replayer/debug/unwind.h"

#include <dwarf.h>
#include <libunwind.h>
#include <string.h>
#include <sys/ucontext.h>

#include "replayer/debug/foresight.h"
#include "replayer/debug/location.h"

/* libunwind exports its search of .eh_frame_hdr for remote unwinders, but has no header for it. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                                       unw_proc_info_t *info, int need_unwind_info, void *context);

/* rbx, rbp and r12 to r15 survive a call. */
enum { PRESERVED = 1 << COLUMN_RBX | 1 << COLUMN_RBP | 0xf << 12 };
enum { ALWAYS_KNOWN = 1 << COLUMN_PC | 1 << COLUMN_RSP };

enum outcome { FOUND, OUTERMOST, UNKNOWN_MEMORY, NO_RULES };

struct step {
    struct view *view;
    const struct frame *frame;
    struct image *image;
    struct frame *caller;
    struct error *err;
    bool failed, lacked_memory, guessed;
};

static bool read_word(struct step *step, uint64_t address, uint64_t *word)
{
    bool *guessed =
        step->view->in->hurries_stacks && !step->frame->is_signal ? &step->guessed : NULL;
    int gap = step->failed
                  ? -1
                  : memory_guess_own(&step->view->moment, address, word, guessed, step->err);
    step->failed |= gap < 0;
    step->lacked_memory |= gap > 0;
    return gap == GAP_NONE;
}

/* Tables come straight from the file. A word at their end may run past what it holds. */
static int access_memory(unw_addr_space_t space __attribute__((unused)), unw_word_t address,
                         unw_word_t *word, int write, void *context)
{
    struct step *step = context;
    if (write)
        return -UNW_EINVAL;
    const struct module *module = step->frame->module;
    *word = 0;
    /* A stack may lie in the program's data. */
    bool in_file = address >= module->start && address < module->end &&
                   !(step->frame->regs[COLUMN_RSP] >= module->start &&
                     step->frame->regs[COLUMN_RSP] <= address + RED_ZONE_BYTES);
    for (size_t size = sizeof *word; in_file && size; size--) {
        const uint8_t *bytes = image_bytes_at(step->image, address - module->bias, size);
        if (bytes) {
            memcpy(word, bytes, size);
            return 0;
        }
    }
    return read_word(step, address, word) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space __attribute__((unused)), unw_regnum_t column,
                           unw_word_t *value, int write, void *context)
{
    const struct frame *frame = ((struct step *)context)->frame;
    if (write || column < 0 || column >= COLUMN_COUNT || !(frame->known >> column & 1))
        return -UNW_EBADREG;
    *value = column == COLUMN_PC ? frame->address : frame->regs[column];
    return 0;
}

/* The layout of .eh_frame_hdr that linkers write, and the only one that libunwind searches. */
struct table_header {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t eh_frame;
    uint32_t count;
};

static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *context)
{
    /* Not UNW_ENOINFO, after which libunwind would guess. */
    enum { NOT_FOUND = -UNW_EUNSPEC };
    struct step *step = context;
    const struct module *module = step->frame->module;
    GElf_Phdr segment;
    struct table_header header;
    const uint8_t *bytes;
    if (!image_segment(step->image, PT_GNU_EH_FRAME, &(size_t){0}, &segment) ||
        !(bytes = image_bytes_at(step->image, segment.p_vaddr, sizeof header)))
        return NOT_FOUND;
    memcpy(&header, bytes, sizeof header);
    if (header.version != 1 || (header.pointer_encoding & 7) != DW_EH_PE_udata4 ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return NOT_FOUND;
    uint64_t base = segment.p_vaddr + module->bias;
    unw_dyn_info_t table = {
        .start_ip = module->start,
        .end_ip = module->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = base, .table_len = header.count, .table_data = base + sizeof header},
    };
    if (ip < table.start_ip || ip >= table.end_ip)
        return NOT_FOUND;
    int status =
        UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need_unwind_info, step);
    return status < 0 ? NOT_FOUND : 0;
}

/* libunwind frees what its own table search made. */
static void keep_procedure(unw_addr_space_t space __attribute__((unused)),
                           unw_proc_info_t *info __attribute__((unused)),
                           void *context __attribute__((unused)))
{
}

static int no_dynamic_info(unw_addr_space_t space __attribute__((unused)),
                           unw_word_t *list __attribute__((unused)),
                           void *context __attribute__((unused)))
{
    return -UNW_ENOINFO;
}

static enum outcome step_by_libunwind(struct step *step)
{
    static unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = keep_procedure,
        .get_dyn_info_list_addr = no_dynamic_info,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    if (!space)
        return NO_RULES;
    unw_cursor_t cursor;
    int status = unw_init_remote(&cursor, space, step);
    if (status == 0)
        status = unw_step(&cursor);
    for (int column = 0; status > 0 && column < COLUMN_COUNT; column++)
        if ((PRESERVED | ALWAYS_KNOWN) >> column & 1 &&
            unw_get_reg(&cursor, column, &step->caller->regs[column]) == 0)
            step->caller->known |= 1U << column;
    unw_destroy_addr_space(space);
    return status > 0            ? FOUND
           : status == 0         ? OUTERMOST
           : step->lacked_memory ? UNKNOWN_MEMORY
                                 : NO_RULES;
}

static int evaluate_rule(struct step *step, Dwarf_Op *ops, size_t count, uint64_t *result)
{
    struct location_context context = {step->view, step->frame, .module = step->frame->module};
    int gap = location_compute(&context, ops, count, result, step->err);
    step->failed |= gap < 0;
    return gap;
}

static bool recover_register(struct step *step, Dwarf_Frame *rules, int column, uint64_t *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(rules, column, room, &ops, &count) != 0)
        return false;
    if (count == 0) {
        *value = step->frame->regs[column];
        return column != COLUMN_PC && step->frame->known >> column & 1;
    }
    if (ops[0].atom == DW_OP_regx) {
        *value = step->frame->regs[ops[0].number % COLUMN_COUNT];
        return ops[0].number < COLUMN_COUNT && step->frame->known >> ops[0].number & 1;
    }
    bool is_value = ops[count - 1].atom == DW_OP_stack_value;
    return evaluate_rule(step, ops, count - is_value, value) == GAP_NONE &&
           (is_value || read_word(step, *value, value));
}

/* For what libunwind cannot reach from outside a process: .debug_frame, and the .eh_frame of a
 * static program, which has no search table. */
static enum outcome step_by_libdw(struct step *step)
{
    const struct frame *frame = step->frame;
    struct frame *caller = step->caller;
    Dwarf_Frame *rules = image_frame_rules(step->image, frame->address - frame->module->bias);
    if (!rules)
        return NO_RULES;
    int gap = unwind_frame_address(step->view, frame, &caller->regs[COLUMN_RSP], step->err);
    step->failed |= gap < 0;
    caller->known = 1 << COLUMN_RSP;
    for (int column = 0; gap == GAP_NONE && column < COLUMN_COUNT; column++)
        if ((PRESERVED | 1 << COLUMN_PC) >> column & 1 &&
            recover_register(step, rules, column, &caller->regs[column]))
            caller->known |= 1U << column;
    free(rules);
    if (caller->known >> COLUMN_PC & 1)
        return FOUND;
    return gap || step->lacked_memory ? UNKNOWN_MEMORY : OUTERMOST;
}

/* Whether the frame has not moved the stack pointer since its call. */
static bool is_just_called(struct view *view, const struct frame *frame)
{
    if (frame->in_call)
        return false;
    const struct module *module = frame->module;
    struct image *image = module ? symbols_module_image(view->in->symbols, module) : NULL;
    if (image) {
        uint64_t address = frame->address - module->bias;
        const struct image_symbol *symbol = image_symbol_at(image, address);
        const uint8_t *code = image_bytes_at(image, address, 2);
        bool is_stub = code && code[0] == 0xff && code[1] == 0x25; /* jmp *GOT(%rip) */
        if (is_stub || (symbol && symbol->address == address))
            return true;
    }
    /* A call through a bad pointer, which may have led to a signal handler. */
    return frame->is_top ? view->stop.insn_size == 0 : !module;
}

/* Whether the bytes before `address` can be a call instruction. */
static bool follows_call(const struct view *view, uint64_t address)
{
    const struct module *module = view_module_at(view, address - 1);
    if (!module)
        return false;
    const struct image *image = symbols_module_image(view->in->symbols, module);
    for (size_t size = 2; size <= 8; size++) {
        const uint8_t *code = image_bytes_at(image, address - size - module->bias, size);
        struct x86_insn insn;
        if (code && x86_decode(&insn, address - size, code, size) && insn.z.length == size &&
            insn.z.mnemonic == ZYDIS_MNEMONIC_CALL)
            return true;
    }
    return false;
}

static enum outcome step_by_return_address(struct step *step)
{
    struct frame *caller = step->caller;
    memcpy(caller->regs, step->frame->regs, sizeof caller->regs);
    caller->known = step->frame->known & (PRESERVED | ALWAYS_KNOWN);
    caller->regs[COLUMN_RSP] += 8;
    if (!read_word(step, step->frame->regs[COLUMN_RSP], &caller->regs[COLUMN_PC]))
        return NO_RULES;
    return follows_call(step->view, caller->regs[COLUMN_PC]) ? FOUND : NO_RULES;
}

/* The kernel's ucontext_t is at the stack pointer. */
static enum outcome step_through_signal(struct step *step)
{
    static const uint8_t saved_as[COLUMN_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    uint64_t saved = step->frame->regs[COLUMN_RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    step->caller->in_call = false;
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        if (read_word(step, saved + 8 * saved_as[column], &step->caller->regs[column]))
            step->caller->known |= 1U << column;
    return FOUND;
}

/* The C library gives the end of clone no rules, since a new thread runs it on an empty stack. Its
 * parent, in which rax is not zero, has only the return address there. */
static bool is_leaving_clone(const struct step *step)
{
    enum { REACH = 13, CALL_AT = 5, COLUMN_RAX = 0 };
    /* mov $NUMBER, %eax; syscall; test %rax, %rax */
    static const uint8_t clone[] = {0xb8, 0x38, 0, 0, 0, 0x0f, 0x05, 0x48, 0x85, 0xc0};
    static const uint8_t clone3[] = {0xb8, 0xb3, 1, 0, 0, 0x0f, 0x05, 0x48, 0x85, 0xc0};
    const struct frame *frame = step->frame;
    if (!step->image || !frame->is_top || !frame->regs[COLUMN_RAX])
        return false;
    for (unsigned back = CALL_AT; back <= CALL_AT + REACH; back++) {
        const uint8_t *code =
            image_bytes_at(step->image, frame->address - frame->module->bias - back, sizeof clone);
        if (code && (!memcmp(code, clone, sizeof clone) || !memcmp(code, clone3, sizeof clone3)))
            return true;
    }
    return false;
}

static enum outcome step_out(struct step *step)
{
    const struct frame *frame = step->frame;
    if (frame->is_signal)
        return step_through_signal(step);
    enum outcome outcome = NO_RULES;
    if (frame->module) {
        step->image = symbols_module_image(step->view->in->symbols, frame->module);
        outcome = step_by_libunwind(step);
        if (outcome == NO_RULES && !step->failed)
            outcome = step_by_libdw(step);
    }
    if (outcome == NO_RULES && (is_just_called(step->view, frame) || is_leaving_clone(step)))
        outcome = step_by_return_address(step);
    return outcome;
}

/* The first few instructions of the dynamic loader and of a new thread have no rules, and no
 * caller either. */
static bool is_entry_code(const struct view *view, const struct frame *frame)
{
    enum { ENTRY_BYTES = 128, ENTRY_INSTRUCTIONS = 4 };
    GElf_Ehdr header;
    if (view->at.count < ENTRY_INSTRUCTIONS)
        return true;
    return frame->module &&
           gelf_getehdr(symbols_module_image(view->in->symbols, frame->module)->elf, &header) &&
           frame->address - frame->module->bias - header.e_entry < ENTRY_BYTES;
}

static bool is_return_address(const struct view *view, uint64_t address)
{
    const struct module *module = view_module_at(view, address - 1);
    return follows_call(view, address) ||
           (module && unwind_is_restorer(symbols_module_image(view->in->symbols, module),
                                         address - module->bias));
}

/* A wrong frame pointer shows at the next frame, as a wrong return address. */
static enum outcome confirm_guess(struct step *step)
{
    struct frame *caller = step->caller;
    uint64_t *pc = &caller->regs[COLUMN_PC];
    if (is_return_address(step->view, *pc))
        return FOUND;
    int found = foresee_word(step->view->in, step->view->at, caller->regs[COLUMN_RSP] - sizeof *pc,
                             pc, step->err);
    step->failed |= found < 0;
    return found > 0 && is_return_address(step->view, *pc) ? FOUND : UNKNOWN_MEMORY;
}

static void carry_registers(const struct frame *frame, struct frame *caller)
{
    caller->has_vectors = frame->has_vectors;
    caller->carried = (frame->known | frame->carried) & ~(PRESERVED | ALWAYS_KNOWN);
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        if (caller->carried >> column & 1)
            caller->regs[column] = frame->regs[column];
}

int unwind_caller(struct view *view, const struct frame *frame, struct frame *caller,
                  struct error *err)
{
    *caller = (struct frame){.in_call = true};
    struct step step = {.view = view, .frame = frame, .caller = caller, .err = err};
    enum outcome outcome = step_out(&step);
    if (outcome == FOUND && (caller->known & ALWAYS_KNOWN) != ALWAYS_KNOWN)
        outcome = UNKNOWN_MEMORY;
    if (outcome == FOUND && step.guessed)
        outcome = confirm_guess(&step);
    if (step.failed)
        return -1;
    if (outcome == UNKNOWN_MEMORY)
        view->cut_short = "the trace does not tell what the stack held";
    else if (outcome == NO_RULES && !is_entry_code(view, frame))
        view->cut_short = "no unwinding information for this code";
    if (!frame->is_signal)
        carry_registers(frame, caller);
    if (outcome != FOUND || (caller->in_call && !caller->regs[COLUMN_PC]))
        return 0;
    /* Only a signal leads to another stack. A frame that has popped its return address has none. */
    uint64_t least = frame->regs[COLUMN_RSP] + frame->in_call;
    if (frame->is_signal ? view->frames.count > 1 << 20 : caller->regs[COLUMN_RSP] < least) {
        view->cut_short = "previous frame inner to this frame (corrupt stack?)";
        return 0;
    }
    return 1;
}

int unwind_frame_address(struct view *view, const struct frame *frame, uint64_t *address,
                         struct error *err)
{
    const struct module *module = frame->module;
    Dwarf_Frame *rules = module ? image_frame_rules(symbols_module_image(view->in->symbols, module),
                                                    frame->address - module->bias)
                                : NULL;
    Dwarf_Op *ops;
    size_t count;
    int gap = GAP_UNDESCRIBED;
    if (rules && dwarf_frame_cfa(rules, &ops, &count) == 0 && count) {
        struct location_context context = {view, frame, module, .in_frame_rule = true};
        gap = location_compute(&context, ops, count, address, err);
    } else if (!rules && frame->is_top && is_just_called(view, frame)) {
        *address = frame->regs[COLUMN_RSP] + 8;
        gap = GAP_NONE;
    }
    free(rules);
    return gap;
}

int unwind_return_slot(struct view *view, const struct frame *frame, uint64_t *slot,
                       struct error *err)
{
    int gap = unwind_frame_address(view, frame, slot, err);
    *slot = gap ? 0 : *slot - sizeof *slot;
    return gap < 0 ? -1 : 0;
}

bool unwind_is_restorer(const struct image *image, uint64_t address)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t restorer[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    const uint8_t *code = image_bytes_at(image, address, sizeof restorer);
    return code && memcmp(code, restorer, sizeof restorer) == 0;
}
