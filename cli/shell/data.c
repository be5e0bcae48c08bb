/* The commands that show values: print, display, echo, whatis, ptype and info registers. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/format.h"
#include "replayer/debug/lexer.h"
#include "replayer/debug/registers.h"
#include "replayer/debug/units.h"

int shell_take_format(struct shell *sh, char **args, char *letter)
{
    *letter = 0;
    if (**args != '/')
        return 0;
    char *word = shell_next_word(args) + 1;
    if (strlen(word) != 1 || !strchr(FORMAT_LETTERS, *word))
        return error_set(&sh->err, "Undefined output format \"%.20s\"", word);
    *letter = *word;
    return 0;
}

int shell_print_value(struct shell *sh, char *args)
{
    char letter;
    struct eval e;
    if (shell_take_format(sh, &args, &letter) < 0 || shell_begin(sh, &e) < 0)
        return -1;
    struct value *value = expr_evaluate(&e, *args ? args : "$");
    const char *text = value ? format_value(&e, value, FORMAT_PRINT, letter) : NULL;
    if (text)
        shell_print("$%zu = %s\n", value_history_add(&sh->history, value), text);
    pool_free(&e.pool);
    return text ? 0 : -1;
}

static int show_display(struct shell *sh, size_t index)
{
    char *copy = xstrdup(sh->displays.at[index]), *args = copy, letter;
    struct eval e = {0};
    struct value *value = shell_take_format(sh, &args, &letter) < 0 || shell_begin(sh, &e) < 0
                              ? NULL
                              : expr_evaluate(&e, args);
    const char *text = value ? format_value(&e, value, FORMAT_PRINT, letter) : NULL;
    if (text)
        shell_print("%zu: %s = %s\n", index + 1, sh->displays.at[index], text);
    pool_free(&e.pool);
    free(copy);
    return text ? 0 : e.lacked_name ? 1 : -1;
}

void shell_show_displays(struct shell *sh)
{
    for (size_t i = 0; i < sh->displays.count; i++)
        if (sh->displays.at[i] && show_display(sh, i) < 0)
            shell_print("%zu: %s = <error: %s>\n", i + 1, sh->displays.at[i], sh->err.text);
}

int shell_display(struct shell *sh, char *args)
{
    if (!*args) {
        shell_show_displays(sh);
        return 0;
    }
    *VEC_PUSH(&sh->displays) = xstrdup(args);
    if (show_display(sh, sh->displays.count - 1) == 0)
        return 0;
    free(sh->displays.at[--sh->displays.count]);
    return -1;
}

int shell_undisplay(struct shell *sh, char *args)
{
    uint64_t number;
    if (shell_number(sh, args, 0, &number) < 0)
        return -1;
    if (*args && (number - 1 >= sh->displays.count || !sh->displays.at[number - 1]))
        return error_set(&sh->err, "No display number %" PRIu64, number);
    for (size_t i = 0; i < sh->displays.count; i++)
        if (!*args || i == number - 1) {
            free(sh->displays.at[i]);
            sh->displays.at[i] = NULL;
        }
    return 0;
}

static void show_members(struct eval *e, const struct type *type)
{
    struct inspector *in = e->view->in;
    const char *before = " : ";
    for (struct member m = {0}; type_next_member(in, type, &m) && m.is_base; before = ", ")
        shell_print("%s%s", before, type_name(in, m.type, &e->pool));
    shell_print(" {\n");
    for (struct member m = {0}; type_next_member(in, type, &m);)
        if (!m.is_base)
            shell_print("    %s%s;\n", type_declare(in, m.type, m.name ? m.name : "", &e->pool),
                        m.bit_size ? pool_printf(&e->pool, " : %u", m.bit_size) : "");
    shell_print("%s}", type_is_complete(type) ? "" : "    <incomplete type>");
}

static void show_enumerators(const struct type *type)
{
    Dwarf_Die parent = type->die, die;
    const char *before = " {";
    uint64_t next = 0, value;
    for (bool more = die_first(&parent, &die); more; more = die_next(&die), before = ", ") {
        if (!die_number(&die, DW_AT_const_value, &value) || !dwarf_diename(&die))
            continue;
        shell_print("%s%s", before, dwarf_diename(&die));
        if (value != next)
            shell_print(" = %" PRId64, (int64_t)value);
        next = value + 1;
    }
    shell_print("}");
}

int shell_ptype(struct shell *sh, char *args)
{
    struct eval e;
    const struct type *type = shell_begin(sh, &e) < 0 ? NULL : expr_type(&e, args);
    const struct type *inner = type ? type_strip(type) : NULL;
    const char *suffix = "";
    for (; inner && (inner->kind == TYPE_POINTER || inner->kind == TYPE_REFERENCE);
         inner = type_strip(inner->target))
        suffix =
            pool_printf(&e.pool, "%s%s", inner->kind == TYPE_POINTER ? "*" : inner->name, suffix);
    if (inner && (inner->kind == TYPE_STRUCT || inner->kind == TYPE_ENUM)) {
        const char *name = type_name(sh->in, inner, &e.pool);
        shell_print("type = %.*s", (int)(inner->name ? strlen(name) : strcspn(name, " ")), name);
        if (inner->kind == TYPE_STRUCT)
            show_members(&e, inner);
        else
            show_enumerators(inner);
        shell_print("%s%s\n", *suffix ? " " : "", suffix);
    } else if (inner) {
        shell_print("type = %s\n", type_name(sh->in, type_strip(type), &e.pool));
    }
    pool_free(&e.pool);
    return type ? 0 : -1;
}

int shell_whatis(struct shell *sh, char *args)
{
    struct eval e;
    if (shell_begin(sh, &e) < 0)
        return -1;
    const struct type *type = expr_type(&e, args);
    if (type && type->kind == TYPE_TYPEDEF && type->name && strcmp(type->name, args) == 0)
        type = type->target;
    if (type)
        shell_print("type = %s\n", type_name(sh->in, type, &e.pool));
    pool_free(&e.pool);
    return type ? 0 : -1;
}

static const char *describe_flags(struct eval *e, uint32_t flags)
{
    static const char *const names[] = {
        [0] = "CF", [2] = "PF",  [4] = "AF",  [6] = "ZF",  [7] = "SF",  [8] = "TF",
        [9] = "IF", [10] = "DF", [11] = "OF", [14] = "NT", [18] = "AC", [21] = "ID"};
    const char *text = "[";
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (names[bit] && flags >> bit & 1)
            text = pool_printf(&e->pool, "%s %s", text, names[bit]);
    return pool_printf(&e->pool, "%s ]", text);
}

static int show_register(struct eval *e, const char *name)
{
    struct value *value = register_value(e, name);
    const char *raw = value ? format_value(e, value, FORMAT_PLAIN, 'x') : NULL;
    const char *natural = raw ? format_value(e, value, FORMAT_PLAIN, 0) : NULL;
    if (!natural)
        return -1;
    uint32_t flags;
    if (strcmp(name, "eflags") == 0)
        natural = describe_flags(e, *(uint32_t *)memcpy(&flags, value->bytes, sizeof flags));
    enum type_kind kind = value->type->kind;
    if (value->gaps[0] || kind == TYPE_ARRAY || kind == TYPE_FLOAT)
        shell_print("%-14s %s\n", name, value->gaps[0] ? raw : natural);
    else
        shell_print("%-14s %-19s %s\n", name, raw, natural);
    return 0;
}

int shell_info_registers(struct shell *sh, char *args)
{
    struct eval e;
    int status = shell_begin(sh, &e);
    for (size_t i = 0; status == 0 && !*args && register_name(i); i++)
        status = show_register(&e, register_name(i));
    for (char *name; status == 0 && *(name = shell_next_word(&args));)
        status = show_register(&e, name + (*name == '$'));
    pool_free(&e.pool);
    return status;
}

/* The text is the user's own, so it may steer the terminal. A last backslash only keeps the spaces
 * before it. */
int shell_echo(struct shell *sh __attribute__((unused)), char *args)
{
    for (const char *at = args; *at && strcmp(at, "\\") != 0;)
        putchar(lexer_character(&at));
    return 0;
}
