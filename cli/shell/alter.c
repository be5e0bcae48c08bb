/* The commands that alter the run: set, switch and suppress. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/shell/branches.h"
#include "replayer/branch/plan.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/operate.h"

static int alter(struct shell *sh, struct alteration *alteration, const char *command,
                 const char *args)
{
    char *text = text_format("%s %s", command, args);
    size_t before = shell_branches_of(sh)->current;
    int status = shell_alter(sh, alteration, text);
    const struct shell_branch *branch = shell_current_branch(sh);
    if (status == 0 && sh->branches->current != before)
        shell_print("[Branch %zu starts at %u:%" PRIu64 "]\n", sh->branches->current,
                    branch->alteration.at.thread, branch->alteration.at.count);
    free(text);
    return status;
}

/* The = that assigns, and the length of the operator before it, as in +=. */
static char *find_assignment(char *text, size_t *operator_length)
{
    int depth = 0;
    for (char *c = text, quote = 0; *c; c++) {
        if (quote) {
            quote = *c == quote ? 0 : quote;
            c += *c == '\\' && c[1];
            continue;
        }
        quote = *c == '\'' || *c == '"' ? *c : 0;
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        bool shifts = c > text + 1 && (c[-1] == '<' || c[-1] == '>') && c[-2] == c[-1];
        if (*c != '=' || depth || c == text || c[1] == '=' || (strchr("=!<>", c[-1]) && !shifts))
            continue;
        *operator_length = shifts ? 2 : strchr("+-*/%&|^", c[-1]) != NULL;
        return c;
    }
    return NULL;
}

/* gdb's {TYPE}ADDRESS is *(TYPE *)(ADDRESS). */
static const char *in_c(struct eval *e, const char *text)
{
    const char *end = *text == '{' ? strchr(text, '}') : NULL;
    return end ? pool_printf(&e->pool, "*(%.*s *)(%s)", (int)(end - text - 1), text + 1, end + 1)
               : text;
}

static int load_whole(struct eval *e, struct value *value)
{
    int gap = value ? value_load(e, value, 0, type_size(value->type)) : -1;
    return gap > 0 ? value_fail(e, value, gap) : gap;
}

/* The expressions have no strings. One that is all the text may have \n, \t, \\ and \". */
static struct value *evaluate(struct eval *e, const char *text)
{
    const char *c = text + strspn(text, " \t");
    if (*c != '"')
        return value_unreference(e, expr_evaluate(e, text));
    char *bytes = pool_alloc(&e->pool, strlen(c), 1), *end = bytes;
    for (c++; *c && *c != '"' && (*c != '\\' || (c[1] && strchr("nt\\\"", c[1]))); c++)
        *end++ = *c != '\\' ? *c : *++c == 'n' ? '\n' : *c == 't' ? '\t' : *c;
    if (strcmp(c, "\"") != 0) {
        error_set(e->err, "A syntax error in expression, near `%.40s'", c);
        return NULL;
    }
    struct value *value =
        value_new(e, type_array_of(e->view->in, type_builtin(BUILTIN_UCHAR), end - bytes + 1));
    if (value)
        memcpy(value->bytes, bytes, end - bytes);
    return value;
}

/* A struct or an array is copied from one of its size, or from a shorter string. */
static struct value *convert(struct eval *e, const struct type *type, struct value *from)
{
    const struct type *plain = type_strip(type), *other = from ? type_strip(from->type) : NULL;
    if (from && plain->kind != TYPE_ARRAY && other->kind == TYPE_ARRAY && !from->in_memory) {
        error_set(e->err, "a string can only be copied into an array");
        return NULL;
    }
    if (!from || (plain->kind != TYPE_STRUCT && plain->kind != TYPE_ARRAY)) {
        struct value *value = operate_cast(e, type, from);
        return load_whole(e, value) < 0 ? NULL : value;
    }
    if (other->kind != plain->kind || type_size(other) > type_size(plain) ||
        (type_size(other) < type_size(plain) &&
         (plain->kind != TYPE_ARRAY || type_size(other->target) != 1))) {
        error_set(e->err, "Invalid cast");
        return NULL;
    }
    return load_whole(e, from) < 0 ? NULL : from;
}

static int store_bits(struct eval *e, const struct value *target, const struct value *value,
                      uint8_t *bytes)
{
    for (uint32_t i = 0; i < target->bit_size; i++) {
        uint32_t at = target->bit_offset + i;
        if (i / 8 >= type_size(value->type) || at / 8 >= 16)
            return error_set(e->err, "that bit-field is wider than its type");
        bytes[at / 8] = (bytes[at / 8] & ~(1 << at % 8)) | (value->bytes[i / 8] >> i % 8 & 1)
                                                               << at % 8;
    }
    return 0;
}

static int store(struct eval *e, const struct value *target, const struct value *value,
                 struct alteration *alteration)
{
    uint64_t size =
        target->bit_size ? (target->bit_offset + target->bit_size + 7) / 8 : type_size(value->type);
    if (target->in_register && !target->bit_size &&
        target->address + size <= sizeof alteration->regs) {
        if (view_find_flags(e->view, e->err) < 0)
            return -1;
        alteration->sets_regs = true;
        alteration->regs = e->view->stop.regs;
        memcpy((uint8_t *)&alteration->regs + target->address, value->bytes, size);
        return 0;
    }
    if (!target->in_memory)
        return error_set(e->err, e->frame.is_top
                                     ? "Left operand of assignment is not an lvalue"
                                     : "Left operand of assignment is not in memory; a register "
                                       "can be set only in the innermost frame");
    struct value *unit =
        target->bit_size
            ? value_at(e, type_array_of(e->view->in, type_builtin(BUILTIN_UCHAR), size),
                       target->address)
            : NULL;
    if (unit && (load_whole(e, unit) < 0 || store_bits(e, target, value, unit->bytes) < 0))
        return -1;
    alteration_add_edit(alteration, target->address, unit ? unit->bytes : value->bytes, size);
    return 0;
}

static int assign(struct eval *e, const char *args, struct alteration *alteration)
{
    char *left = pool_printf(&e->pool, "%s", args);
    size_t length;
    char *equals = find_assignment(left, &length);
    if (!equals)
        return error_set(e->err, "set var takes LVALUE = EXPR");
    const char *operator= pool_printf(&e->pool, "%.*s", (int)length, equals - length),
               *right = equals + 1;
    equals[-(ptrdiff_t)length] = '\0';
    const char *place = in_c(e, left);
    struct value *target = value_unreference(e, expr_evaluate(e, place));
    if (!target)
        return -1;
    if (!target->in_memory && target->gaps && target->gaps[0])
        return value_fail(e, target, target->gaps[0]);
    if (length)
        right = pool_printf(&e->pool, "(%s) %s (%s)", place, operator, right);
    struct value *value = convert(e, target->type, evaluate(e, right));
    return value ? store(e, target, value, alteration) : -1;
}

/* Whether the arguments are a word and a value, rather than an assignment to a variable. */
static bool take_setting(char **args, const char *name)
{
    return (*name == 'v' || !strchr(*args, '=')) && shell_take_word(args, name);
}

/* gdb's scripts often begin by asking for what is always so here. */
static bool is_set_already(char *args)
{
    return (shell_take_word(&args, "pagination") || shell_take_word(&args, "confirm")) &&
           strcasecmp(args, "off") == 0;
}

int shell_set(struct shell *sh, char *args)
{
    if (is_set_already(args))
        return 0;
    struct shell_branches *b = shell_branches_of(sh);
    uint64_t limit;
    if (take_setting(&args, "limit")) {
        if (shell_number(sh, args, branch_default_limit(b->all.at[0]->now->trace), &limit) < 0)
            return -1;
        b->limit = limit;
        return 0;
    }
    if (take_setting(&args, "serial")) {
        if (strcasecmp(args, "on") != 0 && strcasecmp(args, "off") != 0)
            return error_set(&sh->err, "set serial takes on or off");
        b->is_serial = strcasecmp(args, "on") == 0;
        return 0;
    }
    if (!take_setting(&args, "var") && !take_setting(&args, "variable") && *args &&
        !strchr(args, '='))
        return error_set(&sh->err,
                         "this shell has no setting \"%.40s\"; set takes var, limit or serial",
                         shell_next_word(&args));
    struct eval e;
    struct alteration alteration = {.at = sh->view.at};
    if (position_time(sh->in, sh->view.moment.anchor, &alteration.time, &sh->err) < 0 ||
        shell_begin(sh, &e) < 0)
        return -1;
    int status = assign(&e, args, &alteration);
    pool_free(&e.pool);
    return status < 0 ? -1 : alter(sh, &alteration, "set var", args);
}

static int make_plan(struct shell *sh, const char *location, bool switches, struct plan *plan)
{
    bool is_line = shell_line_in(location);
    struct code_sites sites = {0};
    int status = shell_find_sites(sh, location, &sites);
    if (!status)
        status = plan_make(sh->in, &sites,
                           switches  ? PLAN_SWITCH
                           : is_line ? PLAN_SKIP
                                     : PLAN_RETURN,
                           plan, &sh->err);
    free(sites.all.at);
    return status;
}

/* Cuts the last word off, unless it is the only one, or the end of a file's name with spaces. */
static char *take_last_word(char *text)
{
    char *word = text + strlen(text), *end;
    while (word > text && !isspace((unsigned char)word[-1]))
        word--;
    if (word == text || strchr(word, ':'))
        return "";
    for (end = word; isspace((unsigned char)end[-1]);)
        end--;
    *end = '\0';
    return word;
}

static int take_detour(struct shell *sh, char *args, bool switches)
{
    const char *command = switches ? "switch" : "suppress";
    char *text = xstrdup(args), *location = args;
    args = take_last_word(location);
    struct plan plan = {.detour.instance = strcasecmp(args, "all") != 0};
    struct alteration alteration = {0};
    struct detour detour;
    int status = 0;
    if (!*location ||
        (*args && strcasecmp(args, "once") != 0 && plan.detour.instance &&
         (shell_number(sh, args, 1, &plan.detour.instance) < 0 || !plan.detour.instance)))
        status =
            error_set(&sh->err, "%s takes LOCATION [once|all|N], where N is 1 or more", command);
    if (!status)
        status = make_plan(sh, location, switches, &plan);
    /* What lies beyond the first stretch of a branch is worth running it for only if need be. */
    while (!status && plan_place(sh->in, &plan, sh->view.at, &alteration.at, &detour, &sh->err) < 0)
        status = !shell_was_interrupted() && shell_extend_branch(sh, false) > 0 ? 0 : -1;
    if (!status) {
        *VEC_PUSH(&alteration.detours) = detour;
        status = alter(sh, &alteration, command, text);
    }
    free(text);
    return status;
}

int shell_switch(struct shell *sh, char *args)
{
    return take_detour(sh, args, true);
}

int shell_suppress(struct shell *sh, char *args)
{
    return take_detour(sh, args, false);
}
