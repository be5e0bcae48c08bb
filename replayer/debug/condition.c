#include "replayer/debug/condition.h"

#include <string.h>

#include "replayer/debug/lexer.h"
#include "replayer/debug/names.h"
#include "replayer/debug/registers.h"

/* The low bytes of a general register. */
struct operand {
    uint64_t gpr;
    const struct type *type;
};

static bool find_register(struct eval *e, const char *name, struct operand *operand)
{
    const struct value *value = register_value(e, name);
    if (!value || !value->in_register)
        return false;
    *operand = (struct operand){
        (value->address - offsetof(struct trace_regs, gpr)) / sizeof(uint64_t), value->type};
    return operand->gpr < GPR_COUNT;
}

/* The location is read rather than evaluated, since the view has no thread. */
static bool find_local(struct eval *e, const char *name, struct operand *operand)
{
    size_t count, i = 0;
    struct local *locals = names_locals(e, &count);
    while (i < count && strcmp(locals[i].name, name) != 0)
        i++;
    const struct module *module = e->frame.module;
    Dwarf_Attribute attribute;
    Dwarf_Op *op;
    size_t op_count;
    if (i == count || !dwarf_attr_integrate(&locals[i].die, DW_AT_location, &attribute) ||
        dwarf_getlocation_addr(&attribute, e->frame.address - module->bias, &op, &op_count, 1) !=
            1 ||
        op_count != 1 || op->atom < DW_OP_reg0 || op->atom >= DW_OP_reg0 + GPR_COUNT)
        return false;
    struct inspector *in = e->view->in;
    *operand = (struct operand){
        column_gpr[op->atom - DW_OP_reg0],
        type_of_die(in, symbols_module_image(in->symbols, module), &locals[i].die)};
    return true;
}

static bool parse_operand(struct lexer *lexer, struct operand *operand)
{
    bool is_register = lexer_take(lexer, "$");
    const char *name = lexer_identifier(lexer);
    if (!name || !(is_register ? find_register : find_local)(lexer->e, name, operand))
        return false;
    const struct type *type = operand->type = type_strip(operand->type);
    return (type_is_integer(type) || type->kind == TYPE_POINTER) && type->size >= 1 &&
           type->size <= sizeof(uint64_t);
}

/* False too if C would change the operand's value to compare them. */
static bool parse_number(struct lexer *lexer, const struct type *operand, __int128 *number)
{
    bool is_negative = lexer_take(lexer, "-");
    struct value *value = lexer_constant(lexer);
    if (!value || !type_is_integer(value->type) || value_to_integer(lexer->e, value, number) < 0)
        return false;
    if (is_negative)
        *number = -*number;
    return value->type->is_signed || (!is_negative && !operand->is_signed);
}

static bool parse_test(struct lexer *lexer, struct sift_test *test)
{
    /* The numbers that hold, as an interval that may wrap round. Each end is the constant plus so
     * much, or else the end of the type's range. */
    enum { END = 2 };
    static const struct {
        const char *spelling;
        int low, high;
    } comparisons[] = {{"==", 0, 0},   {"!=", 1, -1},  {"<=", END, 0},
                       {">=", 0, END}, {"<", END, -1}, {">", 1, END}};
    struct operand operand;
    if (!parse_operand(lexer, &operand))
        return false;
    size_t i = 0;
    while (i < COUNT_OF(comparisons) && !lexer_take(lexer, comparisons[i].spelling))
        i++;
    uint64_t mask = UINT64_MAX >> (64 - 8 * operand.type->size);
    __int128 least = operand.type->is_signed ? -(__int128)(mask / 2) - 1 : 0, most = least + mask;
    __int128 number;
    if (i == COUNT_OF(comparisons) || !parse_number(lexer, operand.type, &number) ||
        number < least || number > most)
        return false;
    /* One that never holds, such as `< 0` for an unsigned type, wraps round to all: that is safe.
     */
    uint64_t low = comparisons[i].low == END ? least : number + comparisons[i].low;
    uint64_t high = comparisons[i].high == END ? most : number + comparisons[i].high;
    *test = (struct sift_test){operand.gpr, mask, low, (high - low) & mask};
    return true;
}

/* The innermost frame as breakpoint_choose_frame leaves it. */
static struct frame frame_at(struct inspector *in, const struct code_site *site)
{
    struct frame frame = {.known = (1U << COLUMN_COUNT) - 1, .is_top = true};
    if (!site)
        return frame;
    frame.module = site->module;
    frame.address = site->address + site->module->bias;
    struct place places[SCOPES_MAX];
    size_t count =
        symbols_places(in->symbols, frame.module, frame.address, places, COUNT_OF(places));
    frame.inlined_here = min_u64(lines_inlined_at(in, site), count - 1);
    return frame;
}

struct sift_condition condition_compile(struct inspector *in, const struct code_site *site,
                                        const char *text)
{
    struct view view = {.in = in, .has_exact_flags = true};
    struct error ignored; /* the search reports it, at the first hit */
    struct eval e = {&view, frame_at(in, site), .err = &ignored};
    struct sift_condition condition = {0};
    struct lexer lexer;
    lexer_start(&lexer, &e, text);
    bool fits;
    do
        fits = condition.count < SIFT_MAX_TESTS &&
               parse_test(&lexer, &condition.tests[condition.count++]);
    while (fits && lexer_take(&lexer, "&&"));
    pool_free(&e.pool);
    return fits && !*lexer.at ? condition : (struct sift_condition){0};
}
