#include "replayer/debug/lines.h"

#include <string.h>

#include "base/search.h"
#include "replayer/debug/names.h"

struct row {
    uint64_t address;
    const char *path;
    int line;
    unsigned discriminator;
    bool is_statement, ends_sequence, ends_prologue;
};

struct table {
    Dwarf_Lines *lines;
    size_t count;
};

static struct table table_of(struct unit *unit)
{
    struct table table = {0};
    if (!unit || dwarf_getsrclines(&unit->die, &table.lines, &table.count) != 0)
        table.count = 0;
    return table;
}

static struct row row_at(struct table table, size_t index)
{
    Dwarf_Line *line = dwarf_onesrcline(table.lines, index);
    struct row row = {.path = dwarf_linesrc(line, NULL, NULL)};
    dwarf_lineaddr(line, &row.address);
    dwarf_lineno(line, &row.line);
    dwarf_linediscriminator(line, &row.discriminator);
    dwarf_linebeginstatement(line, &row.is_statement);
    dwarf_lineendsequence(line, &row.ends_sequence);
    dwarf_lineprologueend(line, &row.ends_prologue);
    row.is_statement &= !row.ends_sequence && row.path && row.line > 0;
    return row;
}

/* The index of the first row above an address. libdw keeps them sorted. */
static size_t rows_up_to(struct table table, uint64_t address)
{
    size_t low = PARTITION_POINT(middle, table.count, row_at(table, middle).address <= address);
    return low;
}

static bool same_line(struct row a, struct row b)
{
    return a.line == b.line && a.path == b.path && !a.ends_sequence;
}

/* gcc lets the range of an inlined call run on over the start of its caller's next lines. */
static size_t count_strays(struct scopes *scopes, struct row row)
{
    size_t strays = 0, calls = 0;
    Dwarf_Files *files;
    for (size_t i = scopes->count; i-- > 1;) {
        Dwarf_Die *call = &scopes->dies[i];
        uint64_t file, line, start = 0;
        if (dwarf_tag(call) != DW_TAG_inlined_subroutine || !++calls ||
            !die_number(call, DW_AT_call_file, &file) ||
            !die_number(call, DW_AT_call_line, &line) ||
            dwarf_getsrcfiles(&scopes->unit->die, &files, NULL) != 0)
            continue;
        const char *own_file = dwarf_decl_file(call),
                   *calling_file = dwarf_filesrc(files, file, NULL, NULL);
        die_number(call, DW_AT_decl_line, &start);
        bool may_be_own =
            !own_file || (strcmp(own_file, row.path) == 0 && (uint64_t)row.line >= start &&
                          (start > line || (uint64_t)row.line <= line));
        if (may_be_own)
            break;
        if (calling_file && strcmp(calling_file, row.path) == 0 && (uint64_t)row.line > line)
            strays = calls;
    }
    return strays;
}

/* Real or inlined; NULL if there is none. */
static Dwarf_Die *innermost_function(struct scopes *scopes)
{
    size_t i = scopes->count;
    while (i > 1 && dwarf_tag(&scopes->dies[i - 1]) != DW_TAG_inlined_subroutine)
        i--;
    return i ? &scopes->dies[i - 1] : NULL;
}

/* Whether a row is in the file of a function, and not above its start. */
static bool may_be_in(Dwarf_Die *function, struct row row)
{
    const char *file = dwarf_decl_file(function);
    uint64_t start = 0;
    die_number(function, DW_AT_decl_line, &start);
    return !file || (strcmp(file, row.path) == 0 && (uint64_t)row.line >= start);
}

/* gcc also puts an inlined call's last lines at the address just past the call. */
static bool is_left_over(struct image *image, struct scopes *scopes, struct row row)
{
    Dwarf_Die *function = innermost_function(scopes);
    if (!row.is_statement || !function || may_be_in(function, row))
        return false;
    struct scopes before;
    units_scopes(image, row.address - 1, &before);
    Dwarf_Die *call = innermost_function(&before);
    return call && dwarf_tag(call) == DW_TAG_inlined_subroutine && may_be_in(call, row);
}

struct statement lines_statement(struct inspector *in, const struct module *module,
                                 uint64_t address)
{
    struct statement statement = {.code = {address, 1}};
    if (!module)
        return statement;
    struct scopes scopes;
    address -= module->bias;
    struct image *image = symbols_module_image(in->symbols, module);
    units_scopes(image, address, &scopes);
    struct table table = table_of(scopes.unit);
    size_t high = rows_up_to(table, address), low = high;
    if (high == 0 || high == table.count || row_at(table, high - 1).ends_sequence)
        return statement;
    /* Of several rows for one address, the last statement counts. */
    struct row row = row_at(table, high - 1);
    for (; low > 0 && row_at(table, low - 1).address == row.address; low--)
        if (!row.is_statement && row_at(table, low - 1).is_statement)
            row = row_at(table, low - 1);
    statement.is_marked = row.is_statement;
    statement.starts = row.is_statement && row.address == address;
    statement.strays = statement.starts ? count_strays(&scopes, row) : 0;
    statement.is_left_over = !statement.strays && is_left_over(image, &scopes, row);
    statement.place.line = (uint32_t)row.line;
    units_set_file(scopes.unit, row.path, &statement.place);
    /* A line whose blocks the compiler has numbered starts only once, as in gdb. */
    bool has_blocks = row.discriminator;
    for (; low > 0 && same_line(row_at(table, low), row) && same_line(row_at(table, low - 1), row);
         low--) {
        has_blocks |= row_at(table, low - 1).discriminator;
        statement.starts &= !has_blocks || !row_at(table, low - 1).is_statement;
    }
    while (high + 1 < table.count && same_line(row_at(table, high), row))
        high++;
    uint64_t start = row_at(table, low).address;
    statement.code = (struct range){start + module->bias, row_at(table, high).address - start};
    return statement;
}

static bool sets_frame_pointer(const struct image *image, uint64_t entry)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    static const uint8_t push_and_move[] = {0x55, 0x48, 0x89, 0xe5};
    const uint8_t *code = image_bytes_at(image, entry, 8);
    return code && memcmp(code + (memcmp(code, endbr64, 4) == 0 ? 4 : 0), push_and_move, 4) == 0;
}

static bool runs_straight(const struct image *image, uint64_t from, uint64_t to)
{
    const uint8_t *code = image_bytes_at(image, from, to - from);
    struct x86_insn insn;
    for (uint64_t at = from; at < to; at += insn.z.length)
        if (!code || !x86_decode(&insn, at, code + (at - from), to - at) ||
            (insn.category == X86_BRANCH && insn.z.mnemonic != ZYDIS_MNEMONIC_CALL))
            return false;
    return true;
}

struct range lines_function_at(struct inspector *in, const struct module *module, uint64_t address)
{
    const struct image_symbol *symbol =
        module ? image_symbol_at(symbols_module_image(in->symbols, module), address - module->bias)
               : NULL;
    return symbol ? (struct range){symbol->address + module->bias, symbol->size}
                  : (struct range){0};
}

/* In optimized code, the debug information follows the parameters from the start. */
uint64_t lines_after_prologue(struct inspector *in, const struct module *module, uint64_t entry)
{
    struct image *image = symbols_module_image(in->symbols, module);
    uint64_t address = entry - module->bias;
    struct scopes scopes;
    units_scopes(image, address, &scopes);
    struct table table = table_of(scopes.unit);
    if (!scopes.count)
        return entry;
    size_t next = rows_up_to(table, address);
    /* Unless the compiler marks the place, the body begins with the second statement. */
    bool is_plain = sets_frame_pointer(image, address) &&
                    !(next > 1 && row_at(table, next - 2).address == address &&
                      row_at(table, next - 2).is_statement);
    for (; next < table.count; next++) {
        struct row row = row_at(table, next);
        if (dwarf_haspc(&scopes.dies[0], row.address) != 1 ||
            !runs_straight(image, address, row.address))
            break;
        if ((is_plain && row.is_statement) || row.ends_prologue)
            return row.address + module->bias;
    }
    return entry;
}

struct finder {
    struct inspector *in;
    const char *file, *name;
    uint32_t line, best_line;
    struct code_sites *sites;
    struct map copies; /* the innermost function of each site of a line, to its index + 1 */
};

struct code_site lines_site_at(struct inspector *in, const struct module *module, uint64_t address)
{
    struct code_site site = {module, .address = address};
    symbols_places(in->symbols, module, address + module->bias, &site.place, 1);
    struct statement statement = lines_statement(in, module, address + module->bias);
    if (statement.starts) {
        statement.place.function = site.place.function;
        site.place = statement.place;
    }
    return site;
}

size_t lines_inlined_at(struct inspector *in, const struct code_site *site)
{
    struct place places[SCOPES_MAX];
    size_t level = symbols_places(in->symbols, site->module, site->address + site->module->bias,
                                  places, COUNT_OF(places));
    while (--level &&
           (places[level].line != site->place.line || places[level].file != site->place.file))
        continue;
    return max_u64(site->is_line ? level : 0,
                   lines_statement(in, site->module, site->address + site->module->bias).strays);
}

static void add_site(struct finder *f, struct code_site site)
{
    for (size_t i = 0; i < f->sites->all.count; i++)
        if (f->sites->all.at[i].module == site.module &&
            f->sites->all.at[i].address == site.address)
            return;
    *VEC_PUSH(&f->sites->all) = site;
}

static struct code_site past_prologue(struct inspector *in, const struct module *module,
                                      uint64_t entry)
{
    uint64_t body = lines_after_prologue(in, module, entry + module->bias) - module->bias;
    struct code_site site = lines_site_at(in, module, body);
    site.prologue = body - entry;
    return site;
}

static bool is_named(const char *full, const char *name)
{
    if (names_is_end_of(full, name))
        return true;
    /* A template's name stands for all its instances. */
    size_t length = strlen(name);
    for (const char *at = full; (at = strstr(at, name)); at++)
        if (at[length] == '<' && (at == full || at[-1] == ':') && full[strlen(full) - 1] == '>')
            return true;
    return false;
}

static bool add_symbols(struct finder *f, const struct module *module, struct image *image,
                        uint8_t type)
{
    size_t before = f->sites->all.count, count;
    const struct image_symbol *symbols = image_symbols(image, &count);
    for (const struct image_symbol *s = symbols; s < symbols + count; s++) {
        if (s->type != type || (!s->dynamic && image_is_system_library(image, module)) ||
            strstr(s->name, ".cold") || !is_named(image_plain_name(image, s->name), f->name))
            continue;
        struct code_site site = lines_site_at(f->in, module, s->address);
        site.is_resolver = type == STT_GNU_IFUNC;
        add_site(f, site);
    }
    return f->sites->all.count > before;
}

static void find_function(struct finder *f, const struct module *module, struct image *image)
{
    size_t before = f->sites->all.count;
    for (size_t u = 0; !image_is_system_library(image, module) && u < units_count(image); u++) {
        struct unit *unit = units_get(image, u, true);
        for (struct unit_entry *e = unit->entries.at; e < unit->entries.at + unit->entries.count;
             e++) {
            uint64_t address;
            if ((e->tag != DW_TAG_subprogram && e->tag != DW_TAG_inlined_subroutine) || !*e->name ||
                !is_named(units_name(image, &e->die), f->name) ||
                !die_entry_address(&e->die, &address))
                continue;
            struct code_site site = (e->tag == DW_TAG_subprogram ? past_prologue : lines_site_at)(
                f->in, module, address);
            if (!f->file || (site.place.file && names_is_file(site.place.file, f->file)))
                add_site(f, site);
        }
    }
    if (f->file || f->sites->all.count > before)
        return;
    /* An old version beside an indirect function, like the C library's memcpy, is seldom called. */
    if (!add_symbols(f, module, image, STT_GNU_IFUNC))
        add_symbols(f, module, image, STT_FUNC);
}

/* Keeps the first address of the line in each copy of its function. */
static void add_row(struct finder *f, const struct module *module, struct image *image,
                    struct unit *unit, struct row row)
{
    struct scopes scopes;
    units_scopes(image, row.address, &scopes);
    if (!scopes.count)
        return;
    if ((uint32_t)row.line < f->best_line) {
        f->best_line = (uint32_t)row.line;
        f->sites->all.count = 0;
        map_free(&f->copies);
    }
    uintptr_t copy = (uintptr_t)innermost_function(&scopes)->addr;
    if (map_get(&f->copies, copy))
        return;
    map_put(&f->copies, copy, 1);
    uint64_t entry = 0;
    die_entry_address(&scopes.dies[0], &entry);
    struct code_site site =
        (row.address == entry ? past_prologue : lines_site_at)(f->in, module, row.address);
    if (site.address == row.address) {
        units_set_file(unit, row.path, &site.place);
        site.place.line = (uint32_t)row.line;
        site.is_line = true;
    }
    add_site(f, site);
}

static void find_line(struct finder *f, const struct module *module, struct image *image)
{
    for (size_t u = 0; u < units_count(image); u++) {
        struct unit *unit = units_get(image, u, false);
        struct table table = table_of(unit);
        for (size_t i = 0; i < table.count; i++) {
            struct row row = row_at(table, i);
            if (row.is_statement && (uint32_t)row.line >= f->line &&
                (uint32_t)row.line <= f->best_line && names_is_file(row.path, f->file))
                add_row(f, module, image, unit, row);
        }
    }
}

/* Visits one load of each file; `system` chooses the system libraries or the others. */
static int each_file(struct finder *f, bool system,
                     void (*visit)(struct finder *, const struct module *, struct image *),
                     struct error *err)
{
    bool *seen = xcalloc(f->in->trace->object_count + 1, sizeof *seen);
    const struct module *modules = &(struct module){0};
    for (uint32_t space = 1; modules && space <= f->in->trace->space_count; space++) {
        size_t count = 0;
        modules = symbols_modules(f->in->symbols, space, &count, err);
        for (size_t i = 0; modules && i < count; i++) {
            struct image *image = symbols_module_image(f->in->symbols, &modules[i]);
            if (!seen[modules[i].object] && image_is_system_library(image, &modules[i]) == system)
                visit(f, &modules[i], image);
            seen[modules[i].object] = true;
        }
    }
    free(seen);
    return modules ? 0 : -1;
}

int lines_find_function(struct inspector *in, const char *file, const char *name,
                        struct code_sites *sites, struct error *err)
{
    struct finder f = {.in = in, .file = file, .name = name, .sites = sites};
    if (!*name)
        return error_set(err, "the location lacks a function or a line");
    if (each_file(&f, false, find_function, err) < 0 || each_file(&f, true, find_function, err) < 0)
        return -1;
    if (sites->all.count)
        return 0;
    return file ? error_set(err, "Function \"%s\" not defined in \"%s\"", name, file)
                : error_set(err, "Function \"%s\" not defined", name);
}

int lines_find_line(struct inspector *in, const char *file, uint32_t line, struct code_sites *sites,
                    struct error *err)
{
    struct finder f = {
        .in = in, .file = file, .line = line, .best_line = UINT32_MAX, .sites = sites};
    int status = each_file(&f, false, find_line, err);
    if (status == 0 && !sites->all.count)
        status = each_file(&f, true, find_line, err);
    map_free(&f.copies);
    if (status == 0 && !sites->all.count)
        return error_set(err, "No code at or after line %u of a file named \"%s\"", line, file);
    return status;
}
