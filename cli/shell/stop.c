/* The commands about breakpoints and watchpoints, and the report of a stop at one. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/blind.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/format.h"

static const struct {
    const char *title, *listed;
} kinds[] = {
    [BREAK_CODE] = {"Breakpoint", "breakpoint"},
    [BREAK_CHANGE] = {"Watchpoint", "watchpoint"},
    [BREAK_READ] = {"Read watchpoint", "read watchpoint"},
    [BREAK_ACCESS] = {"Access (read/write) watchpoint", "acc watchpoint"},
};

static const char *title_of(const struct breakpoint *b)
{
    return b->is_temporary ? "Temporary breakpoint" : kinds[b->kind].title;
}

/* Cuts "if CONDITION" off the arguments, and returns the condition or NULL. */
static char *cut_condition(char *args)
{
    for (char *at = args; (at = strstr(at, "if")); at++) {
        if ((at > args && !strchr(" \t", at[-1])) || !strchr(" \t(", at[2]))
            continue;
        char *condition = at + 2 + strspn(at + 2, " \t");
        do
            *at = '\0';
        while (at > args && strchr(" \t", *--at));
        return condition;
    }
    return NULL;
}

/* Cuts "thread N" off the end of the arguments. */
static int cut_thread(struct shell *sh, char *args, uint32_t *thread)
{
    char *word = strstr(args, " thread ");
    uint64_t number;
    if (!word)
        return 0;
    *word = '\0';
    if (shell_number(sh, word + strlen(" thread "), 0, &number) < 0)
        return -1;
    *thread = (uint32_t)number;
    return shell_check_thread(sh, number);
}

/* A condition is tested in the scope of its site; that need not be on any stack now. */
static int check_condition(struct shell *sh, const struct breakpoint *b, const char *condition)
{
    struct eval e;
    if (!condition || shell_begin(sh, &e) < 0)
        return condition ? -1 : 0;
    if (b->sites.all.count) {
        const struct code_site *site = &b->sites.all.at[0];
        e.frame = (struct frame){.module = site->module,
                                 .address = site->address + site->module->bias,
                                 .place = site->place,
                                 .inlined_here = lines_inlined_at(sh->in, site)};
    }
    e.only_types = true;
    bool truth, fails = value_to_truth(&e, expr_evaluate(&e, condition), &truth) < 0;
    /* A global of a library that is not yet loaded cannot be found from here. */
    bool may_come = e.lacked_name && (b->kind != BREAK_CODE || !b->sites.all.count ||
                                      !view_has_module(&sh->view, b->sites.all.at[0].module));
    pool_free(&e.pool);
    return fails && !may_come ? -1 : 0;
}

static void announce(const struct breakpoint *b)
{
    shell_print("%s %u", title_of(b), b->number);
    const struct code_site *site = b->sites.all.at;
    if (b->kind != BREAK_CODE) {
        shell_print(": %s\n", b->text);
        return;
    }
    shell_print(" at 0x%" PRIx64, site ? site->address + site->module->bias : b->range.address);
    if (b->sites.all.count > 1)
        shell_print(": %s. (%zu locations)", b->text, b->sites.all.count);
    else if (site && site->place.file)
        shell_print(": file %s, line %" PRIu32 ".", site->place.file, site->place.line);
    shell_print("\n");
}

static int add(struct shell *sh, struct breakpoint b, const char *text, const char *condition)
{
    if (check_condition(sh, &b, condition) < 0) {
        free(b.sites.all.at);
        return -1;
    }
    b.text = xstrdup(text);
    b.condition = condition ? xstrdup(condition) : NULL;
    b.space = sh->view.moment.space;
    announce(breakpoints_add(&sh->breakpoints, b));
    return 0;
}

static int set_breakpoint(struct shell *sh, char *args, bool is_temporary)
{
    const char *condition = cut_condition(args);
    struct breakpoint b = {.kind = BREAK_CODE, .is_temporary = is_temporary, .range.size = 1};
    if (cut_thread(sh, args, &b.thread) < 0)
        return -1;
    int status;
    if (*args && *args != '*')
        status = shell_find_sites(sh, args, &b.sites);
    else if ((status = shell_evaluate_address(sh, *args ? args + 1 : "$pc", &b.range.address)) == 0)
        shell_add_site_at(sh, b.range.address, &b.sites); /* a JIT's code has none */
    if (status < 0)
        free(b.sites.all.at);
    return status < 0 ? -1 : add(sh, b, args, condition);
}

int shell_break(struct shell *sh, char *args)
{
    return set_breakpoint(sh, args, false);
}

int shell_tbreak(struct shell *sh, char *args)
{
    return set_breakpoint(sh, args, true);
}

int shell_catch(struct shell *sh, char *args)
{
    if (strcasecmp(args, "throw") != 0 && strcasecmp(args, "catch") != 0)
        return error_set(&sh->err, "catch takes throw or catch");
    return shell_break(sh, strcasecmp(args, "throw") == 0 ? (char[]){"__cxa_throw"}
                                                          : (char[]){"__cxa_begin_catch"});
}

int shell_warn_if_shared(struct shell *sh, struct range range)
{
    int is_shared = blind_is_shared(&sh->view.moment, range, &sh->err);
    if (is_shared > 0)
        cli_message("that is shared memory, and only this process's own accesses to it are found");
    return is_shared < 0 ? -1 : 0;
}

int shell_warn_of_unknown_calls(struct shell *sh, uint32_t space, uint64_t one, uint64_t other)
{
    int found =
        blind_has_unknown_call(sh->in, space, min_u64(one, other), max_u64(one, other), &sh->err);
    if (found > 0)
        cli_message("on the way was a system call whose writes are not recorded, and so not found");
    return found < 0 ? -1 : 0;
}

static int set_watchpoint(struct shell *sh, char *args, enum breakpoint_kind kind)
{
    if (strncmp(args, "-l ", 3) == 0 || strncmp(args, "-location ", 10) == 0)
        shell_next_word(&args);
    const char *condition = cut_condition(args);
    struct breakpoint b = {.kind = kind};
    struct eval e;
    if (!*args)
        return error_set(&sh->err, "Argument required (expression to watch)");
    if (cut_thread(sh, args, &b.thread) < 0 || shell_begin(sh, &e) < 0)
        return -1;
    const struct value *value = value_unreference(&e, expr_evaluate(&e, args));
    int status =
        !value || value_range(&e, value, &b.range) < 0 ? -1 : shell_warn_if_shared(sh, b.range);
    if (status == 0) {
        b.type = value->type;
        b.bit_offset = value->bit_offset;
        b.bit_size = value->bit_size;
    }
    pool_free(&e.pool);
    return status < 0 ? -1 : add(sh, b, args, condition);
}

int shell_watch(struct shell *sh, char *args)
{
    return set_watchpoint(sh, args, BREAK_CHANGE);
}

int shell_rwatch(struct shell *sh, char *args)
{
    return set_watchpoint(sh, args, BREAK_READ);
}

int shell_awatch(struct shell *sh, char *args)
{
    return set_watchpoint(sh, args, BREAK_ACCESS);
}

static struct breakpoint *find_numbered(struct shell *sh, const char *word)
{
    uint64_t number;
    if (shell_number(sh, word, 0, &number) < 0)
        return NULL;
    struct breakpoint *b = number <= UINT32_MAX ? breakpoints_find(&sh->breakpoints, number) : NULL;
    if (!b)
        error_set(&sh->err, "No breakpoint number %" PRIu64, number);
    return b;
}

int shell_condition(struct shell *sh, char *args)
{
    struct breakpoint *b = find_numbered(sh, shell_next_word(&args));
    if (!b || check_condition(sh, b, *args ? args : NULL) < 0)
        return -1;
    free(b->condition);
    b->condition = *args ? xstrdup(args) : NULL;
    if (!*args)
        shell_print("Breakpoint %u now unconditional.\n", b->number);
    return 0;
}

int shell_ignore(struct shell *sh, char *args)
{
    struct breakpoint *b = find_numbered(sh, shell_next_word(&args));
    if (!b || shell_number(sh, args, 0, &b->ignored) < 0)
        return -1;
    shell_print("Will ignore next %" PRIu64 " crossings of breakpoint %u.\n", b->ignored,
                b->number);
    return 0;
}

static int for_each_named(struct shell *sh, char *args,
                          void (*act)(struct breakpoints *list, struct breakpoint *b))
{
    for (size_t i = *args ? 0 : sh->breakpoints.all.count; i-- > 0;)
        act(&sh->breakpoints, &sh->breakpoints.all.at[i]);
    for (char *word; *(word = shell_next_word(&args));) {
        struct breakpoint *b = find_numbered(sh, word);
        if (!b)
            return -1;
        act(&sh->breakpoints, b);
    }
    return 0;
}

static void disable(struct breakpoints *list __attribute__((unused)), struct breakpoint *b)
{
    b->is_disabled = true;
}

static void enable(struct breakpoints *list __attribute__((unused)), struct breakpoint *b)
{
    b->is_disabled = false;
}

int shell_delete(struct shell *sh, char *args)
{
    return for_each_named(sh, args, breakpoints_delete);
}

static bool shares_site(const struct code_sites *one, const struct code_sites *other)
{
    for (size_t i = 0; i < one->all.count; i++)
        for (size_t k = 0; k < other->all.count; k++)
            if (one->all.at[i].module == other->all.at[k].module &&
                one->all.at[i].address == other->all.at[k].address)
                return true;
    return false;
}

int shell_clear(struct shell *sh, char *args)
{
    struct code_sites sites = {0};
    struct breakpoints *list = &sh->breakpoints;
    size_t before = list->all.count;
    int status = shell_find_code(sh, args, &sites);
    for (size_t i = before; status == 0 && i-- > 0;)
        if (shares_site(&list->all.at[i].sites, &sites)) {
            shell_print("Deleted breakpoint %u\n", list->all.at[i].number);
            breakpoints_delete(list, &list->all.at[i]);
        }
    free(sites.all.at);
    if (status == 0 && list->all.count == before)
        return error_set(&sh->err, "No breakpoint at %.80s", args);
    return status;
}

int shell_disable(struct shell *sh, char *args)
{
    return for_each_named(sh, args, disable);
}

int shell_enable(struct shell *sh, char *args)
{
    return for_each_named(sh, args, enable);
}

static void list_site(const struct code_site *site)
{
    shell_print("0x%016" PRIx64 " in %s", site->address + site->module->bias,
                site->place.function ? site->place.function : "??");
    if (site->place.file)
        shell_print(" at %s:%" PRIu32, site->place.file, site->place.line);
    shell_print("\n");
}

int shell_info_breakpoints(struct shell *sh, char *args __attribute__((unused)))
{
    const struct breakpoints *list = &sh->breakpoints;
    shell_print("%s\n", list->all.count ? "Num     Type            Disp Enb Address            What"
                                        : "No breakpoints or watchpoints.");
    for (const struct breakpoint *b = list->all.at; b < list->all.at + list->all.count; b++) {
        shell_print("%-7u %-15s %-4s %-3s ", b->number, kinds[b->kind].listed,
                    b->is_temporary ? "del" : "keep", b->is_disabled ? "n" : "y");
        if (b->sites.all.count != 1 && b->sites.all.count)
            shell_print("<MULTIPLE>\n");
        else if (!b->sites.all.count)
            shell_print("0x%016" PRIx64 " %s\n", b->range.address, b->text);
        for (size_t i = 0; i < b->sites.all.count; i++) {
            shell_print("%*s", b->sites.all.count > 1 ? 33 : 0, "");
            list_site(&b->sites.all.at[i]);
        }
        if (b->condition)
            shell_print("        stop only if %s\n", b->condition);
        if (b->thread)
            shell_print("        stop only in thread %u\n", b->thread);
        if (b->hits)
            shell_print("        breakpoint already hit %" PRIu64 " time%s\n", b->hits,
                        cli_plural(b->hits));
    }
    return 0;
}

/* The watched value at a count of the hit's thread, with what the hit itself shows of it. */
static const char *watched_value(struct shell *sh, const struct breakpoint_stop *stop, bool after,
                                 struct pool *pool, const char **path)
{
    const struct hit *hit = &stop->hit;
    struct position at = {hit->thread, hit->touch.done - (!after && hit->touch.done)};
    struct view view;
    struct eval e = {.view = &view, .err = &sh->err};
    const char *text = NULL;
    if (view_open(&view, sh->in, at, at, &sh->err) == 0) {
        bool shows = after || hit->touch.kind == TOUCH_READ;
        struct value *value = breakpoint_value(&e, stop->breakpoint, hit, shows, path);
        *path = pool_printf(pool, "%s", *path);
        text = value ? format_value(&e, value, FORMAT_PLAIN, 0) : NULL;
    }
    text = text ? pool_printf(pool, "%s", text) : NULL;
    pool_free(&e.pool);
    view_close(&view);
    return text;
}

static int show_watched(struct shell *sh, const struct breakpoint_stop *stop, bool backward)
{
    const struct breakpoint *b = stop->breakpoint;
    struct pool pool = {0};
    const char *path, *before = watched_value(sh, stop, false, &pool, &path);
    const char *after = before && stop->hit.touch.kind == TOUCH_WRITE
                            ? watched_value(sh, stop, true, &pool, &path)
                            : before;
    if (after) {
        shell_print("%s %u: %s\n", title_of(b), b->number, b->text);
        shell_print("\n");
    }
    if (after && *path)
        shell_print("Part: %s%s\n", b->text, path);
    if (after && b->kind != BREAK_CHANGE && strcmp(before, after) == 0) {
        shell_print("Value = %s\n", after);
    } else if (after) {
        shell_print("Old value = %s\n", backward ? after : before);
        shell_print("New value = %s\n", backward ? before : after);
    }
    pool_free(&pool);
    return after ? 0 : -1;
}

void shell_prefer_statement(struct shell *sh)
{
    struct frame *top = &sh->view.frames.at[0];
    struct statement statement = lines_statement(sh->in, top->module, top->address);
    if (sh->view.hidden < statement.strays)
        view_hide_inlined(&sh->view, statement.strays);
    top = &sh->view.frames.at[0];
    if (sh->view.hidden == statement.strays && statement.starts &&
        statement.place.file == top->place.file)
        top->place.line = statement.place.line;
}

int shell_stop_at(struct shell *sh, const struct breakpoint_stop *stop, bool backward)
{
    struct breakpoint *b = stop->breakpoint;
    if (stop->stop.at.thread != sh->view.at.thread)
        shell_print("[Switching to thread %u]\n", stop->stop.at.thread);
    if (*stop->trouble.text)
        shell_print("Error in testing condition for breakpoint %u: %s\n", b->number,
                    stop->trouble.text);
    shell_print("\n");
    if ((b->kind != BREAK_CODE && show_watched(sh, stop, backward) < 0) ||
        shell_move(sh, stop->stop.at, stop->stop.at) < 0)
        return -1;
    if (b->kind == BREAK_CODE) {
        breakpoint_choose_frame(b, &sh->view);
        shell_prefer_statement(sh);
        shell_print("%s %u, ", title_of(b), b->number);
    }
    if (b->is_temporary)
        breakpoints_delete(&sh->breakpoints, b);
    return shell_show_frame(sh, &sh->view, 0, SHOW_HEADING | SHOW_SOURCE);
}
