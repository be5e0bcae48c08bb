#include "replayer/debug/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "replayer/debug/container.h"
#include "replayer/debug/units.h"

/* gdb's defaults. */
enum { MOST_ELEMENTS = 200, REPEAT_THRESHOLD = 10, MOST_DEPTH = 20 };
enum { MOST_CONTAINED = 10000 }; /* in all the containers of one value */

struct writer {
    struct eval *e;
    FILE *out;
    enum format_style style;
    char letter;
    bool is_raw; /* containers are shown as the structs that they are */
    size_t contained;
    int depth;
    char *text;
    size_t text_size;
};

static int put_value(struct writer *w, struct value *value);

static void begin(struct writer *w)
{
    w->out = open_memstream(&w->text, &w->text_size);
    if (!w->out)
        abort();
}

static const char *finish(struct writer *w, int status)
{
    fclose(w->out);
    pool_keep(&w->e->pool, w->text);
    return status < 0 ? NULL : w->text;
}

static void put_gap(struct writer *w, enum gap gap, uint64_t address)
{
    if (gap == GAP_UNMAPPED)
        fprintf(w->out, "<error: Cannot access memory at address 0x%" PRIx64 ">", address);
    else
        fprintf(w->out, "<%s>", gap_text(gap));
}

static void put_character(FILE *out, uint8_t c, uint8_t quote)
{
    static const char special[] = "\a\b\f\n\r\t\v\\";
    const char *found = c ? strchr(special, c) : NULL;
    if (found || c == quote)
        fprintf(out, "\\%c", found ? "abfnrtv\\"[found - special] : quote);
    else
        fprintf(out, c < ' ' || c > '~' ? "\\%03o" : "%c", c);
}

/* Writes characters as quoted pieces and runs. Returns whether it showed them all. */
static bool put_characters(FILE *out, const uint8_t *text, size_t length)
{
    bool quoted = false;
    size_t at = 0;
    for (size_t shown = 0; at < length && shown < MOST_ELEMENTS;) {
        size_t run = 1;
        while (at + run < length && text[at + run] == text[at])
            run++;
        if (run > REPEAT_THRESHOLD) {
            fprintf(out, "%s%s'", quoted ? "\"" : "", at ? ", " : "");
            put_character(out, text[at], '\'');
            fprintf(out, "' <repeats %zu times>", run);
        } else {
            fputs(quoted ? "" : at ? ", \"" : "\"", out);
            for (size_t i = 0; i < run; i++)
                put_character(out, text[at], '"');
        }
        quoted = run <= REPEAT_THRESHOLD;
        shown += run;
        at += run;
    }
    fputs(length == 0 ? "\"\"" : quoted ? "\"" : "", out);
    return at == length;
}

static int put_string_at(struct writer *w, uint64_t address, size_t *length)
{
    enum { STEP = 32 };
    uint8_t text[MOST_ELEMENTS + STEP], gaps[MOST_ELEMENTS + STEP];
    size_t have = 0, end = 0;
    for (; end <= MOST_ELEMENTS; end++) {
        if (end == have) {
            size_t more = STEP - (address + have) % STEP;
            if (memory_read(&w->e->view->moment, address + have, more, text + have, gaps + have,
                            w->e->err) < 0)
                return -1;
            have += more;
        }
        if (gaps[end] || !text[end])
            break;
    }
    *length = end > MOST_ELEMENTS ? MOST_ELEMENTS : end + !gaps[end];
    if (end || !gaps[0])
        put_characters(w->out, text, min_u64(end, MOST_ELEMENTS));
    if (end > MOST_ELEMENTS)
        fputs("...", w->out);
    else if (gaps[end])
        put_gap(w, gaps[end], address + end);
    return 0;
}

const char *format_string(struct eval *e, uint64_t address, size_t *length)
{
    struct writer w = {.e = e};
    begin(&w);
    return finish(&w, put_string_at(&w, address, length));
}

const char *format_symbol(struct eval *e, uint64_t address)
{
    const struct module *module = view_module_at(e->view, address);
    struct image *image = module ? symbols_module_image(e->view->in->symbols, module) : NULL;
    const struct image_symbol *symbol =
        image ? image_symbol_at(image, address - module->bias) : NULL;
    if (!symbol)
        return "";
    const char *name = image_plain_name(image, symbol->name);
    /* gcc numbers the static variables of functions, as in "calls.0". */
    int length = (int)(symbol->type == STT_OBJECT ? strcspn(name, ".") : strlen(name));
    uint64_t offset = address - module->bias - symbol->address;
    return offset ? pool_printf(&e->pool, "<%.*s+%" PRIu64 ">", length, name, offset)
                  : pool_printf(&e->pool, "<%.*s>", length, name);
}

static void put_address(struct writer *w, uint64_t address)
{
    const char *symbol = format_symbol(w->e, address);
    fprintf(w->out, "0x%" PRIx64 "%s%s", address, *symbol ? " " : "", symbol);
}

static void put_digits(FILE *out, unsigned __int128 number, unsigned base, size_t least)
{
    char digits[130] = "";
    size_t at = sizeof digits - 1;
    do {
        digits[--at] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number || sizeof digits - 1 - at < least);
    fputs(digits + at, out);
}

static void put_integer(struct writer *w, __int128 number, const struct type *type, char letter)
{
    unsigned unused = 128 - 8 * type->size;
    unsigned __int128 bits = (unsigned __int128)number << unused >> unused;
    if (letter == 'c') {
        fprintf(w->out, "%d '", type->is_signed ? (int8_t)bits : (uint8_t)bits);
        put_character(w->out, (uint8_t)bits, '\'');
        fputc('\'', w->out);
    } else if (letter == 'a') {
        put_address(w, (uint64_t)bits);
    } else if (letter == 'x' || letter == 'z') {
        fputs("0x", w->out);
        put_digits(w->out, bits, 16, letter == 'z' ? 2 * type->size : 1);
    } else if (letter == 'o' || letter == 't') {
        fputs(letter == 'o' && bits ? "0" : "", w->out);
        put_digits(w->out, bits, letter == 'o' ? 8 : 2, 1);
    } else {
        __int128 with_sign = (__int128)(bits << unused) >> unused;
        bool negative = with_sign < 0 && letter != 'u' && (letter == 'd' || type->is_signed);
        fputs(negative ? "-" : "", w->out);
        put_digits(w->out, negative ? -(unsigned __int128)with_sign : bits, 10, 1);
    }
}

static int put_float(struct writer *w, struct value *value)
{
    long double number;
    if (value_to_float(w->e, value, &number) < 0)
        return -1;
    uint64_t size = type_size(value->type), bits = 0;
    memcpy(&bits, value->bytes, min_u64(size, sizeof bits));
    if (isnan(number))
        fprintf(w->out, "%snan(0x%" PRIx64 ")", signbit(number) ? "-" : "",
                size == 4   ? bits << 41 >> 41
                : size == 8 ? bits << 12 >> 12
                            : bits);
    else
        fprintf(w->out, "%.*Lg", size == 4 ? 9 : size == 8 ? 17 : 21, number);
    return 0;
}

static bool enumerator_is(Dwarf_Die *die, const struct type *type, uint64_t *value)
{
    unsigned unused = 64 - 8 * type->size;
    if (dwarf_tag(die) != DW_TAG_enumerator || !die_number(die, DW_AT_const_value, value))
        return false;
    *value = *value << unused >> unused;
    return dwarf_diename(die) != NULL;
}

static void put_enumeration(struct writer *w, __int128 number, const struct type *type)
{
    unsigned unused = 64 - 8 * type->size;
    uint64_t bits = (uint64_t)number << unused >> unused, value;
    bool are_flags = true;
    Dwarf_Die parent = type->die, die;
    for (bool more = die_first(&parent, &die); more; more = die_next(&die)) {
        if (!enumerator_is(&die, type, &value))
            continue;
        if (value == bits) {
            fputs(units_name(type->image, &die), w->out);
            return;
        }
        are_flags &= (value & (value - 1)) == 0;
    }
    if (!are_flags || number <= 0) {
        put_integer(w, number, type, 0);
        return;
    }
    const char *before = "(";
    for (bool more = die_first(&parent, &die); more; more = die_next(&die))
        if (enumerator_is(&die, type, &value) && (value & bits)) {
            fprintf(w->out, "%s%s", before, units_name(type->image, &die));
            before = " | ";
            bits &= ~value;
        }
    if (bits)
        fprintf(w->out, "%sunknown: 0x%" PRIx64, before, bits);
    fputc(')', w->out);
}

static void put_type(struct writer *w, const char *format, const struct type *type)
{
    fprintf(w->out, "%c%s%c ", format[0], type_name(w->e->view->in, type, &w->e->pool), format[1]);
}

static int put_pointer(struct writer *w, const struct type *declared, uint64_t address)
{
    const struct type *type = type_strip(declared);
    bool is_text = type_strip(type->target)->kind == TYPE_CHAR;
    bool is_plain_text = is_text && declared->kind != TYPE_TYPEDEF &&
                         type->target->kind != TYPE_TYPEDEF &&
                         strcmp(type_strip(type->target)->name ?: "", "char") == 0;
    if (w->depth == 0 && w->style == FORMAT_PRINT && !is_plain_text)
        put_type(w, "()", declared);
    put_address(w, address);
    if (!is_text || !address || w->style == FORMAT_STORED)
        return 0;
    fputc(' ', w->out);
    return put_string_at(w, address, &(size_t){0});
}

static int put_reference(struct writer *w, struct value *value, uint64_t address)
{
    if (w->depth == 0 && w->style == FORMAT_PRINT)
        put_type(w, "()", value->type);
    if (w->style == FORMAT_ARGUMENT &&
        type_strip(type_strip(value->type)->target)->kind == TYPE_STRUCT)
        return put_value(w, value_unreference(w->e, value));
    fprintf(w->out, "@0x%" PRIx64, address);
    if (w->depth > 0 || w->style == FORMAT_STORED)
        return 0;
    fputs(": ", w->out);
    w->depth++;
    int status = put_value(w, value_unreference(w->e, value));
    w->depth--;
    return status;
}

static int put_scalar(struct writer *w, struct value *value)
{
    const struct type *type = type_strip(value->type);
    char letter = w->letter == 's' || w->letter == 'f' ? 0 : w->letter;
    if (type->kind == TYPE_FLOAT && !letter)
        return put_float(w, value);
    __int128 number = 0;
    if (type->kind == TYPE_FLOAT)
        memcpy(&number, value->bytes, type->size);
    else if (value_to_integer(w->e, value, &number) < 0)
        return -1;
    if (type->kind == TYPE_REFERENCE)
        return put_reference(w, value, (uint64_t)number);
    if (type->kind == TYPE_POINTER && !letter)
        return put_pointer(w, value->type, (uint64_t)number);
    if (type->kind == TYPE_ENUM && !letter)
        put_enumeration(w, number, type);
    else if (type->kind == TYPE_BOOL && !letter && (number == 0 || number == 1))
        fputs(number ? "true" : "false", w->out);
    else
        put_integer(w, number, type, type->kind == TYPE_CHAR && !letter ? 'c' : letter);
    return 0;
}

static int put_complex(struct writer *w, struct value *value)
{
    const struct type *part = type_strip(value->type)->target;
    if (put_value(w, value_part(w->e, value, part, 0)) < 0)
        return -1;
    fputs(" + ", w->out);
    int status = put_value(w, value_part(w->e, value, part, part->size));
    fputc('i', w->out);
    return status;
}

static int put_struct(struct writer *w, struct value *value)
{
    struct inspector *in = w->e->view->in;
    if (!type_is_complete(value->type)) {
        fputs("<incomplete type>", w->out);
        return 0;
    }
    const char *before = "";
    bool has_data = false;
    fputc('{', w->out);
    for (struct member m = {0}; type_next_member(in, value->type, &m); before = ", ") {
        fputs(before, w->out);
        if (m.is_base)
            fprintf(w->out, "<%s> = ", type_name(in, m.type, &w->e->pool));
        else if (m.name)
            fprintf(w->out, "%s = ", m.name);
        has_data |= !m.is_base;
        if (put_value(w, value_member(w->e, value, &m)) < 0)
            return -1;
    }
    fprintf(w->out, "%s%s}", has_data ? "" : before, has_data ? "" : "<No data fields>");
    return 0;
}

/* How many elements from `first` on are the same; 0 on failure. */
static uint64_t run_length(struct eval *e, struct value *array, uint64_t first, uint64_t size)
{
    uint64_t count = type_strip(array->type)->count, next = first;
    for (; next < count; next++) {
        if (value_load(e, array, next * size, size) < 0 ||
            (next % PAGE_BYTES == 0 && inspector_poll(e->view->in, next, count, e->err) < 0))
            return 0;
        if (memcmp(array->bytes + first * size, array->bytes + next * size, size) != 0 ||
            memcmp(array->gaps + first * size, array->gaps + next * size, size) != 0)
            break;
    }
    return next - first;
}

static int put_array(struct writer *w, struct value *value)
{
    const struct type *type = type_strip(value->type);
    uint64_t size = type_size(type->target), at = 0;
    if (type_strip(type->target)->kind == TYPE_CHAR && (!w->letter || w->letter == 's')) {
        int gap = value_load(w->e, value, 0, type->count);
        size_t length = gap ? 0 : type->count - (value->bytes[type->count - 1] == 0);
        if (!gap && !put_characters(w->out, value->bytes, length))
            fputs("...", w->out);
        if (gap <= 0)
            return gap;
    }
    fputc('{', w->out);
    for (size_t shown = 0; at < type->count && shown < MOST_ELEMENTS; shown++, at++) {
        uint64_t run = run_length(w->e, value, at, size);
        fputs(at ? ", " : "", w->out);
        if (!run || put_value(w, value_part(w->e, value, type->target, at * size)) < 0)
            return -1;
        if (run > REPEAT_THRESHOLD) {
            fprintf(w->out, " <repeats %" PRIu64 " times>", run);
            at += run - 1;
            shown += REPEAT_THRESHOLD - 1;
        }
    }
    fputs(at < type->count ? "...}" : "}", w->out);
    return 0;
}

static int put_aggregate(struct writer *w, struct value *value)
{
    if (w->style == FORMAT_ARGUMENT || w->depth >= MOST_DEPTH) {
        fputs(w->style == FORMAT_ARGUMENT ? "..." : "{...}", w->out);
        return 0;
    }
    w->depth++;
    int status =
        type_strip(value->type)->kind == TYPE_ARRAY ? put_array(w, value) : put_struct(w, value);
    w->depth--;
    return status;
}

static int put_text_of(struct writer *w, const struct container *string)
{
    uint64_t shown = min_u64(string->count, MOST_ELEMENTS);
    struct value *text =
        value_at(w->e, type_array_of(w->e->view->in, string->element, shown), string->words[0]);
    int gap = value_load(w->e, text, 0, shown);
    if (gap > 0)
        put_gap(w, gap, text->address);
    else if (gap == 0 && (!put_characters(w->out, text->bytes, shown) || shown < string->count))
        fputs("...", w->out);
    return gap < 0 ? -1 : 0;
}

static int put_element(struct writer *w, struct container *c)
{
    struct value *element = container_next(w->e, c), *key = NULL;
    if (element && c->has_keys && value_find_member(w->e, element, "first", &key) > 0) {
        fputc('[', w->out);
        if (put_value(w, key) < 0 || value_find_member(w->e, element, "second", &element) < 0)
            return -1;
        fputs("] = ", w->out);
    } else if (c->kind > CONTAINER_DEQUE) {
        fprintf(w->out, "[%" PRIu64 "] = ", c->taken - 1);
    }
    return put_value(w, element);
}

static int put_container(struct writer *w, struct container *c)
{
    if (c->kind == CONTAINER_STRING)
        return put_text_of(w, c);
    fputs(c->title, w->out);
    if (c->kind == CONTAINER_POINTER) {
        fprintf(w->out, " = {get() = 0x%" PRIx64 "}", c->words[0]);
        return 0;
    }
    bool has_room = w->style != FORMAT_ARGUMENT && w->depth < MOST_DEPTH;
    int status = 0;
    w->depth++;
    while (status == 0 && has_room && c->taken < min_u64(c->count, MOST_ELEMENTS) &&
           w->contained++ < MOST_CONTAINED) {
        fputs(c->taken ? ", " : " = {", w->out);
        status = put_element(w, c);
    }
    w->depth--;
    fputs(!c->count ? "" : !c->taken ? " = {...}" : c->taken < c->count ? "...}" : "}", w->out);
    return status;
}

static int put_value(struct writer *w, struct value *value)
{
    if (!value)
        return -1;
    struct container container;
    int contains = w->is_raw ? 0 : container_open(w->e, value, &container);
    if (contains)
        return contains < 0 ? -1 : put_container(w, &container);
    const struct type *type = type_strip(value->type);
    uint64_t size = type_size(type);
    bool is_aggregate = type->kind == TYPE_ARRAY || type->kind == TYPE_STRUCT;
    if (type->kind == TYPE_FUNCTION || type->kind == TYPE_VOID || type->kind == TYPE_UNKNOWN) {
        if (type->kind == TYPE_FUNCTION) {
            put_type(w, "{}", value->type);
            put_address(w, value->address);
        } else {
            fputs(type->kind == TYPE_VOID ? "void" : "<of unknown type>", w->out);
        }
        return 0;
    }
    /* A flexible array member stands for its address. */
    if (type->kind == TYPE_ARRAY && size == 0 && value->in_memory) {
        w->depth++;
        int status = put_pointer(w, type_pointer_to(w->e->view->in, type->target), value->address);
        w->depth--;
        return status;
    }
    if (is_aggregate && w->style == FORMAT_ARGUMENT)
        return put_aggregate(w, value);
    uint64_t head = min_u64(size, PAGE_BYTES);
    int gap = value_load(w->e, value, 0, head);
    if (gap < 0)
        return -1;
    if (gap == GAP_UNMAPPED && w->depth == 0 && w->style == FORMAT_PRINT)
        return value_fail(w->e, value, gap);
    bool is_all_gap = gap && (!head || memcmp(value->gaps, value->gaps + 1, head - 1) == 0);
    if (is_aggregate && size && !(is_all_gap && (size == head || !value->in_memory)))
        return put_aggregate(w, value);
    if (gap) {
        put_gap(w, gap, value->address);
        return 0;
    }
    if (type->kind == TYPE_STRUCT)
        return put_aggregate(w, value);
    if (type->kind == TYPE_ARRAY)
        return fputs("{}", w->out), 0;
    return type->kind == TYPE_COMPLEX ? put_complex(w, value) : put_scalar(w, value);
}

const char *format_value(struct eval *e, struct value *value, enum format_style style, char letter)
{
    if (style == FORMAT_PRINT && type_strip(value->type)->kind == TYPE_UNKNOWN) {
        error_set(e->err, "the value has unknown type; cast it to its declared type");
        return NULL;
    }
    struct writer w = {.e = e,
                       .style = style,
                       .letter = letter == 'r' ? 0 : letter,
                       .is_raw = letter == 'r' || style == FORMAT_STORED};
    begin(&w);
    return finish(&w, put_value(&w, value));
}

const char *format_address(struct eval *e, uint64_t address)
{
    const char *symbol = format_symbol(e, address);
    return pool_printf(&e->pool, "0x%" PRIx64 "%s%s", address, *symbol ? " " : "", symbol);
}
