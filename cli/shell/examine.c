/* The commands that show raw memory: x and disassemble. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/format.h"
#include "replayer/debug/location.h"

static const char units[] = "bhwg";
enum { UNITS_AT_ONCE = 512 };

static int evaluate_address(struct eval *e, const char *text, uint64_t *address)
{
    return value_to_address(e, expr_evaluate(e, text), address);
}

/* The text of the instruction at `*address`, which moves past it; NULL on failure. */
static const char *next_instruction(struct eval *e, uint64_t *address)
{
    struct value *code = value_at(
        e, type_array_of(e->view->in, type_builtin(BUILTIN_UCHAR), ZYDIS_MAX_INSTRUCTION_LENGTH),
        *address);
    int gap = value_load(e, code, 0, ZYDIS_MAX_INSTRUCTION_LENGTH);
    if (gap < 0)
        return NULL;
    size_t known = 0;
    while (known < ZYDIS_MAX_INSTRUCTION_LENGTH && !code->gaps[known])
        known++;
    struct x86_insn insn;
    if (!x86_decode(&insn, *address, code->bytes, known)) {
        ++*address;
        return gap && value_fail(e, code, gap) ? NULL : "(bad)";
    }
    ZydisFormatter formatter;
    char text[256];
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, true);
    for (int i = 0; i < 3; i++)
        ZydisFormatterSetProperty(
            &formatter,
            (ZydisFormatterProperty[]){ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                       ZYDIS_FORMATTER_PROP_DISP_PADDING,
                                       ZYDIS_FORMATTER_PROP_IMM_PADDING}[i],
            (ZyanUPointer)ZYDIS_PADDING_DISABLED);
    ZydisFormatterFormatInstruction(&formatter, &insn.z, insn.operands,
                                    insn.z.operand_count_visible, text, sizeof text, *address,
                                    NULL);
    *address += insn.z.length;
    for (const ZydisDecodedOperand *op = insn.operands;
         op < insn.operands + insn.z.operand_count_visible; op++) {
        bool is_data = op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->mem.base == ZYDIS_REGISTER_RIP;
        ZyanU64 target;
        if ((!is_data && !(op->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && op->imm.is_relative)) ||
            !ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&insn.z, op, insn.address, &target)))
            continue;
        const char *symbol = format_symbol(e, target), *space = *symbol ? " " : "";
        return is_data ? pool_printf(&e->pool, "%s        # 0x%" PRIx64 "%s%s", text,
                                     (uint64_t)target, space, symbol)
                       : pool_printf(&e->pool, "%s%s%s", text, space, symbol);
    }
    return pool_printf(&e->pool, "%s", text);
}

static const char *arrow(const struct eval *e, uint64_t address)
{
    return address == e->frame.regs[COLUMN_PC] ? "=> " : "   ";
}

static int show_item(struct eval *e, char format, uint64_t *address)
{
    uint64_t start = *address;
    size_t length = 0;
    const char *text =
        format == 'i' ? next_instruction(e, address) : format_string(e, start, &length);
    if (!text)
        return -1;
    *address += length;
    shell_print("%s", format == 'i' ? arrow(e, start) : "");
    shell_print("%s:", format_address(e, start));
    putchar('\t');
    shell_print("%s\n", text);
    return 0;
}

/* Reading them at once costs little more than reading one. */
static int show_rows(struct eval *e, char format, unsigned log_size, unsigned count,
                     uint64_t *address)
{
    static const enum builtin integers[] = {BUILTIN_SCHAR, BUILTIN_SHORT, BUILTIN_INT,
                                            BUILTIN_LONG};
    const struct type *type = type_builtin(format != 'f'   ? integers[log_size]
                                           : log_size == 2 ? BUILTIN_FLOAT
                                                           : BUILTIN_DOUBLE);
    unsigned per_row = log_size == 3 ? 2 : log_size == 2 ? 4 : 8;
    struct value *rows = value_at(e, type_array_of(e->view->in, type, count), *address);
    if (value_load(e, rows, 0, count * type->size) < 0)
        return -1;
    for (unsigned i = 0; i < count; i++) {
        struct value *value = value_part(e, rows, type, i * type->size);
        const char *text = format_value(e, value, FORMAT_PRINT, format == 'x' ? 'z' : format);
        if (!text)
            return -1;
        if (i % per_row == 0)
            shell_print("%s:", format_address(e, *address));
        int padding = format == 't' ? (int)(8 * type->size - strlen(text)) : 0;
        putchar('\t');
        shell_print("%.*s%s", padding > 0 ? padding : 0,
                    "0000000000000000000000000000000000000000000000000000000000000000", text);
        *address += type->size;
        if ((i + 1) % per_row == 0 || i + 1 == count)
            shell_print("\n");
    }
    return 0;
}

/* Like gdb, it remembers the format and the unit. */
static int take_layout(struct shell *sh, char **args)
{
    char format = sh->examined.format ? sh->examined.format : 'x', unit = 0, *at = *args;
    unsigned long count = 1;
    if (*at == '/') {
        at = shell_next_word(args) + 1;
        if (isdigit((unsigned char)*at))
            count = strtoul(at, &at, 10);
        for (; *at; at++)
            if (strchr(units, *at))
                unit = *at;
            else if (strchr(FORMAT_LETTERS "i", *at))
                format = *at;
            else
                return error_set(&sh->err, "Undefined output format \"%c\"", *at);
    }
    if (!unit)
        unit = format == 'c' || format == 's' ? 'b'
               : format == 'a'                ? 'g'
               : sh->examined.unit            ? sh->examined.unit
                                              : 'w';
    if (format == 'f' && unit != 'w' && unit != 'g')
        unit = 'g';
    sh->examined.count = (unsigned)min_u64(count, UINT32_MAX);
    sh->examined.format = format;
    sh->examined.unit = unit;
    return 0;
}

int shell_examine(struct shell *sh, char *args)
{
    struct eval e;
    if ((!sh->is_repeat && take_layout(sh, &args) < 0) || shell_begin(sh, &e) < 0)
        return -1;
    uint64_t *address = &sh->examined.next;
    int status = 0;
    if (*args && !sh->is_repeat)
        status = evaluate_address(&e, args, address);
    else if (!*address)
        status = error_set(&sh->err, "Argument required (starting display address)");
    char format = sh->examined.format;
    unsigned log_size = strchr(units, sh->examined.unit) - units;
    unsigned at_once = format == 'i' || format == 's' ? 1 : UNITS_AT_ONCE;
    for (unsigned left = sh->examined.count; status == 0 && left; left -= min_u64(left, at_once)) {
        status = inspector_poll(sh->in, 0, 0, &sh->err);
        if (status == 0)
            status = at_once == 1
                         ? show_item(&e, format, address)
                         : show_rows(&e, format, log_size, min_u64(left, at_once), address);
        pool_free(&e.pool);
    }
    pool_free(&e.pool);
    return status;
}

static int find_function(struct eval *e, uint64_t address, struct range *range, const char **name)
{
    const struct module *module = view_module_at(e->view, address);
    struct image *image = module ? symbols_module_image(e->view->in->symbols, module) : NULL;
    const struct image_symbol *symbol =
        image ? image_symbol_at(image, address - module->bias) : NULL;
    if (!symbol || !symbol->size)
        return error_set(e->err, "No function contains specified address");
    *range = (struct range){symbol->address + module->bias, symbol->size};
    *name = image_plain_name(image, symbol->name);
    return 0;
}

static int find_code(struct eval *e, char *args, struct range *range, const char **name)
{
    char *comma = strchr(args, ',');
    uint64_t start = e->frame.address, end;
    if (comma)
        *comma++ = '\0';
    if (*args && evaluate_address(e, args, &start) < 0)
        return -1;
    if (!comma)
        return find_function(e, start, range, name);
    if (evaluate_address(e, comma, &end) < 0)
        return -1;
    *range =
        (struct range){start, comma[strspn(comma, " ")] == '+' ? end : end - min_u64(start, end)};
    return 0;
}

int shell_disassemble(struct shell *sh, char *args)
{
    struct eval e;
    struct range range = {0};
    const char *name = NULL;
    if (shell_begin(sh, &e) < 0)
        return -1;
    int status = find_code(&e, args, &range, &name);
    if (status == 0 && name)
        shell_print("Dump of assembler code for function %s:\n", name);
    else if (status == 0)
        shell_print("Dump of assembler code from 0x%" PRIx64 " to 0x%" PRIx64 ":\n", range.address,
                    range.address + range.size);
    for (uint64_t next = range.address, at;
         status == 0 && (at = next) - range.address < range.size;) {
        pool_free(&e.pool);
        const char *text =
            inspector_poll(sh->in, 0, 0, &sh->err) < 0 ? NULL : next_instruction(&e, &next);
        if (!text) {
            status = -1;
            break;
        }
        const char *label = name ? pool_printf(&e.pool, "<+%" PRIu64 ">", at - range.address)
                                 : format_symbol(&e, at);
        shell_print("%s0x%016" PRIx64 "%s%s:", arrow(&e, at), at, *label ? " " : "", label);
        putchar('\t');
        shell_print("%s\n", text);
    }
    if (status == 0)
        shell_print("End of assembler dump.\n");
    pool_free(&e.pool);
    return status;
}
