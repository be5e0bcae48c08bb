/* What a LOCATION means, and `info line`. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/format.h"
#include "replayer/debug/indirect.h"

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

const char *shell_line_in(const char *location)
{
    const char *colon = strrchr(location, ':'), *last = colon ? colon + 1 : location;
    return is_number(last) ? last : NULL;
}

int shell_default_place(struct shell *sh, struct place *place)
{
    struct frame frame;
    if (view_frame(&sh->view, sh->level, &frame, &sh->err) < 0)
        return -1;
    *place = sh->listed.file ? sh->listed : frame.place;
    bool is_foreign = !frame.module || (!frame.module->is_program && !shell_has_source(sh, place));
    if (sh->listed.file || (place->file && !is_foreign))
        return 0;
    struct code_sites sites = {0};
    if (lines_find_function(sh->in, NULL, "main", &sites, &sh->err) == 0)
        *place = sites.all.at[0].place;
    free(sites.all.at);
    return place->file ? 0 : error_set(&sh->err, "the program has no line information here");
}

static int find_function(struct shell *sh, const char *file, const char *name,
                         struct code_sites *sites)
{
    if (lines_find_function(sh->in, file, name, sites, &sh->err) < 0 ||
        indirect_resolve(sh->in, sites, &sh->err) < 0)
        return -1;
    if (sites->all.count)
        return 0;
    return error_set(&sh->err,
                     "\"%s\" has several versions, and the trace does not show one being chosen",
                     name);
}

int shell_find_sites(struct shell *sh, const char *location, struct code_sites *sites)
{
    char *text = xstrdup(location), *name = text;
    const char *file = NULL;
    for (char *colon = text; (colon = strchr(colon, ':')); colon += 2)
        if (colon[1] != ':') {
            *colon = '\0';
            file = text;
            name = colon + 1;
            break;
        }
    /* All the functions of a name are found, whatever their parameters. */
    char *parameters =
        strrchr(name, ')') && !strstr(name, "operator") && *name != '(' ? strchr(name, '(') : NULL;
    if (parameters)
        *parameters = '\0';
    uint64_t line;
    struct place place = {.file = file};
    int status;
    if (!is_number(name))
        status = find_function(sh, file, name, sites);
    else if (shell_number(sh, name, 0, &line) < 0 || (!file && shell_default_place(sh, &place) < 0))
        status = -1;
    else
        status = lines_find_line(sh->in, place.file, (uint32_t)min_u64(line, UINT32_MAX), sites,
                                 &sh->err);
    free(text);
    return status;
}

int shell_evaluate_address(struct shell *sh, const char *text, uint64_t *address)
{
    struct eval e;
    int status =
        shell_begin(sh, &e) < 0 ? -1 : value_to_address(&e, expr_evaluate(&e, text), address);
    pool_free(&e.pool);
    return status;
}

bool shell_add_site_at(struct shell *sh, uint64_t address, struct code_sites *sites)
{
    const struct module *module = view_module_at(&sh->view, address);
    if (module)
        *VEC_PUSH(&sites->all) = lines_site_at(sh->in, module, address - module->bias);
    return module;
}

int shell_find_code(struct shell *sh, const char *location, struct code_sites *sites)
{
    uint64_t address;
    if (!*location)
        return error_set(&sh->err, "Argument required (a location)");
    if (*location != '*')
        return shell_find_sites(sh, location, sites);
    if (shell_evaluate_address(sh, location + 1, &address) < 0)
        return -1;
    if (!shell_add_site_at(sh, address, sites))
        return error_set(&sh->err, "No program or library holds address 0x%" PRIx64, address);
    return 0;
}

/* `line` is the one that was asked for, or 0. Returns where the code starts. */
static uint64_t show_line(struct eval *e, const struct code_site *site, uint64_t line)
{
    uint64_t address = site->address - site->prologue + site->module->bias;
    struct statement statement = lines_statement(e->view->in, site->module, address);
    struct place place = statement.place;
    if (!place.line) {
        shell_print("No line number information available for address %s\n",
                    format_address(e, address));
        return address;
    }
    if (line && line != place.line) {
        shell_print("Line %" PRIu64 " of \"%s\" is at address %s but contains no code.\n", line,
                    site->place.file, format_address(e, address));
        return address;
    }
    shell_print("Line %" PRIu32 " of \"%s\" starts at address %s and ends at %s.\n", place.line,
                place.file, format_address(e, statement.code.address),
                format_address(e, statement.code.address + statement.code.size));
    return statement.code.address;
}

static int find_own_line(struct shell *sh, const struct frame *frame, struct code_sites *sites)
{
    if (frame->inlined_here && frame->place.file)
        return lines_find_line(sh->in, frame->place.file, frame->place.line, sites, &sh->err);
    if (!shell_add_site_at(sh, frame->address, sites))
        return error_set(&sh->err, "No line number information available");
    return 0;
}

int shell_info_line(struct shell *sh, char *args)
{
    struct eval e;
    struct code_sites sites = {0};
    if (shell_begin(sh, &e) < 0)
        return -1;
    int status = *args ? shell_find_code(sh, args, &sites) : find_own_line(sh, &e.frame, &sites);
    uint64_t line = shell_line_in(args)              ? strtoull(shell_line_in(args), NULL, 10)
                    : !*args && e.frame.inlined_here ? e.frame.place.line
                                                     : 0;
    for (size_t i = 0; status == 0 && i < sites.all.count; i++)
        sh->examined.next = show_line(&e, &sites.all.at[i], line);
    free(sites.all.at);
    pool_free(&e.pool);
    return status;
}
