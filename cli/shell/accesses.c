/* The commands that list what the whole run did to some memory: history and accesses. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/format.h"
#include "replayer/debug/history.h"
#include "replayer/debug/part.h"

struct telling {
    struct eval e;
    struct history_query query;
    const char *names[HISTORY_MAX_SUBJECTS];
    const struct value *values[HISTORY_MAX_SUBJECTS];
    struct range ranges[HISTORY_MAX_SUBJECTS];
    char letter;
    uint64_t lines;
    uint64_t pc; /* of the latest access, and where that is */
    const struct module *module;
    struct place place;
};

static const char *describe(struct eval *e, const struct telling *t, const struct history_access *a)
{
    const struct value *subject = t->values[a->subject];
    const char *path = "";
    struct value *value;
    if (a->whole || (subject->bit_size && a->range.size == t->ranges[a->subject].size))
        value = value_from_memory(e, subject, a->whole ? a->whole : a->bytes,
                                  a->whole ? a->gaps : pool_alloc(&e->pool, a->range.size, 1));
    else
        value = value_from_memory(e, part_exactly(e, subject, a->range, &path), a->bytes,
                                  pool_alloc(&e->pool, a->range.size, 1));
    const char *text = value ? format_value(e, value, FORMAT_STORED, t->letter) : NULL;
    if (!text)
        return NULL;
    if (!t->query.reads)
        return *path ? pool_printf(&e->pool, "= {%s = %s}", path, text)
                     : pool_printf(&e->pool, "= %s", text);
    text = pool_printf(&e->pool, "%s %s%s = %s", a->stores ? "writes" : "reads",
                       t->names[a->subject], path, text);
    if (!a->passed.thread)
        return text;
    return pool_printf(&e->pool, "%s (its write at %u:%" PRIu64 " is still in the store buffer)",
                       text, a->passed.thread, a->passed.count);
}

static int tell(void *context, const struct history_access *a)
{
    struct telling *t = context;
    struct eval e = t->e;
    e.pool = (struct pool){0};
    if (!t->lines++ || a->pc != t->pc || a->module != t->module)
        symbols_places(e.view->in->symbols, a->module, a->pc, &t->place, 1);
    t->pc = a->pc;
    t->module = a->module;
    const char *text = describe(&e, t, a);
    const char *file = t->place.file ? t->place.file : a->module ? a->module->name : "??";
    if (text)
        shell_print("%u:%" PRIu64 " %s:%" PRIu32 " %s %s\n", a->at.thread, a->at.count, file,
                    t->place.line, t->place.function ? t->place.function : "??", text);
    pool_free(&e.pool);
    return text ? 0 : -1;
}

static int add_subject(struct telling *t, const char *text)
{
    size_t i = t->query.count++;
    if (i == HISTORY_MAX_SUBJECTS)
        return error_set(t->e.err, "give at most %d expressions", HISTORY_MAX_SUBJECTS);
    t->names[i] = text += strspn(text, " \t");
    if (!*text)
        return error_set(t->e.err, "Argument required (an expression)");
    t->values[i] = value_unreference(&t->e, expr_evaluate(&t->e, text));
    if (!t->values[i] || value_range(&t->e, t->values[i], &t->ranges[i]) < 0)
        return -1;
    for (size_t k = 0; k < i; k++)
        if (range_common(t->ranges[k], t->ranges[i]).size)
            return error_set(t->e.err, "%s and %s overlap", t->names[k], text);
    return 0;
}

static int list_accesses(struct shell *sh, char *args, bool reads)
{
    struct telling t = {
        .query = {sh->view.moment.space, t.ranges, .reads = reads, .visit = tell, .context = &t}};
    if (shell_take_format(sh, &args, &t.letter) < 0 || shell_begin(sh, &t.e) < 0)
        return -1;
    int status = 0;
    while (status == 0 && args)
        status = add_subject(&t, strsep(&args, reads ? "," : ""));
    for (size_t i = 0; status == 0 && i < t.query.count; i++)
        status = shell_warn_if_shared(sh, t.ranges[i]);
    t.query.wants_whole = !reads && t.ranges[0].size <= PART_SHOWN_WHOLE;
    if (status == 0)
        status = history_visit(sh->in, &t.query, &sh->err);
    pool_free(&t.e.pool);
    if (status >= 0 && shell_warn_of_unknown_calls(sh, t.query.space, 0, UINT64_MAX) < 0)
        return -1;
    if (status >= 0)
        shell_warn_of_holes(sh);
    if (status > 0)
        cli_message("threads raced on it and no order was found that explains every value, so "
                    "accesses that are close in time may be out of order");
    else if (status == 0 && !t.lines)
        cli_message("nothing %s it in this run", reads ? "accesses" : "writes to");
    return status < 0 ? -1 : 0;
}

int shell_history(struct shell *sh, char *args)
{
    return list_accesses(sh, args, false);
}

int shell_accesses(struct shell *sh, char *args)
{
    return list_accesses(sh, args, true);
}
