/* gdb's writes, and its calls of the program's functions.
 *
 * Writes are gathered, and shown to gdb's reads, until it resumes: they then start one branch. To
 * call a function gdb writes a frame that returns to a breakpoint on the stack, and afterwards puts
 * the registers back. That is an excursion: a branch that is left again, and forgotten. */
#include <ctype.h>
#include <string.h>

#include "cli/gdb/server.h"
#include "cli/shell/branches.h"

struct gdb_writes {
    struct alteration pending; /* its thread is 0 if there is none */

    size_t first_hidden; /* this branch and later ones are excursions; 0 if there are none */
    enum { AT_HOME, CALLING, RESUMED } state;
    size_t home;
    uint64_t home_pc, home_sp, returns_to, first_argument;
    /* gdb may yet read a string that the last call returned, or fill a block that it did. */
    struct range block;
    uint64_t string;
    struct position returned;
};

static struct gdb_writes *writes_of(struct server *s)
{
    if (!s->writes)
        s->writes = xcalloc(1, sizeof *s->writes);
    return s->writes;
}

void gdb_free_writes(struct server *s)
{
    alteration_free(&writes_of(s)->pending);
    free(s->writes);
}

const struct trace_regs *gdb_registers(const struct server *s, const struct view *view)
{
    const struct alteration *a = s->writes ? &s->writes->pending : NULL;
    return a && a->sets_regs && a->at.thread == view->at.thread ? &a->regs : &view->stop.regs;
}

static int read_returned(struct server *s, struct range range, uint8_t *bytes, uint8_t *gaps)
{
    struct gdb_writes *w = s->writes;
    const struct shell_branches *b = s->sh->branches;
    struct moment moment =
        moment_at(b->all.at[b->all.count - 1]->now->in, w->returned, w->returned);
    int status = memory_read(&moment, range.address, range.size, bytes, gaps, &s->sh->err);
    moment_free(&moment);
    w->string = memchr(bytes, 0, range.size) ? 0 : range.address + range.size;
    return status;
}

int gdb_read_memory(struct server *s, struct range range, uint8_t *bytes, uint8_t *gaps)
{
    const struct gdb_writes *w = writes_of(s);
    if (w->string && range.address == w->string)
        return read_returned(s, range, bytes, gaps);
    struct view *view = gdb_view(s, s->general);
    if (!view ||
        memory_read(&view->moment, range.address, range.size, bytes, gaps, &s->sh->err) < 0)
        return -1;
    for (const struct edit *e = w->pending.edits.at;
         e < w->pending.edits.at + w->pending.edits.count; e++) {
        struct range both = range_common(range, (struct range){e->address, e->size});
        if (!both.size)
            continue;
        memcpy(bytes + (both.address - range.address), e->bytes + (both.address - e->address),
               both.size);
        memset(gaps + (both.address - range.address), GAP_NONE, both.size);
    }
    return 0;
}

static int enter(struct server *s, size_t branch)
{
    view_close(&s->other);
    return shell_enter_branch(s->sh, branch);
}

/* The shell goes to the thread that gdb has changed. */
static int start_branch(struct server *s, struct alteration *a, const char *text)
{
    struct shell *sh = s->sh;
    view_close(&s->other);
    if (a->at.thread != sh->view.at.thread && shell_move(sh, sh->view.moment.anchor, a->at) < 0) {
        alteration_free(a);
        return -1;
    }
    int status = shell_alter(sh, a, text);
    *a = (struct alteration){0};
    return status;
}

static void forget_excursions(struct server *s)
{
    struct gdb_writes *w = s->writes;
    while (w->first_hidden && w->state == AT_HOME && s->sh->branches->all.count > w->first_hidden)
        shell_drop_branch(s->sh);
    w->first_hidden = w->state == CALLING ? w->first_hidden : 0;
    w->state = w->state == CALLING ? CALLING : AT_HOME;
    w->block.size = w->string = 0;
}

static int commit(struct server *s)
{
    struct alteration *a = &s->writes->pending;
    const struct view *view = gdb_view(s, a->at.thread);
    forget_excursions(s);
    if (view && a->sets_regs && memcmp(&a->regs, &view->stop.regs, sizeof a->regs) == 0)
        a->sets_regs = false;
    if (a->sets_regs || a->edits.count)
        return start_branch(s, a, "written by gdb");
    alteration_free(a);
    return 0;
}

/* Where the pending frame returns to, if that is a breakpoint on the stack; else 0. */
static uint64_t find_return(struct server *s, const struct trace_regs *before)
{
    const struct alteration *a = &s->writes->pending;
    uint64_t sp = a->regs.gpr[GPR_RSP], to = 0;
    for (size_t i = 0; a->sets_regs && i < a->edits.count; i++)
        if (a->edits.at[i].address == sp && a->edits.at[i].size == sizeof to)
            memcpy(&to, a->edits.at[i].bytes, sizeof to);
    for (size_t i = 0; to > sp && to < before->gpr[GPR_RSP] && i < s->breakpoints.all.count; i++)
        if (s->breakpoints.all.at[i].range.address == to)
            return to;
    return 0;
}

/* What the user wrote before the call stays; only its frame and registers go with it. */
static int call(struct server *s, uint64_t returns_to, struct trace_regs before)
{
    struct gdb_writes *w = s->writes;
    struct alteration all = w->pending, frame = {all.at, all.time, true, all.regs, .is_call = true};
    w->pending = (struct alteration){.at = all.at, .time = all.time};
    for (const struct edit *e = all.edits.at; e < all.edits.at + all.edits.count; e++) {
        bool is_frame = e->address >= all.regs.gpr[GPR_RSP] &&
                        e->address < before.gpr[GPR_RSP] - RED_ZONE_BYTES;
        alteration_add_edit(is_frame || w->state == RESUMED ? &frame : &w->pending, e->address,
                            e->bytes, e->size);
    }
    alteration_free(&all);
    if (w->state != RESUMED) {
        w->first_hidden = w->state == CALLING ? 0 : w->first_hidden; /* one that never returned */
        w->state = AT_HOME;
        if (commit(s) < 0) {
            alteration_free(&frame);
            return -1;
        }
        w->home = shell_branches_of(s->sh)->current;
        w->first_hidden = s->sh->branches->all.count;
        w->home_pc = before.rip;
    }
    w->pending = (struct alteration){0};
    w->state = CALLING;
    w->returns_to = returns_to;
    w->first_argument = frame.regs.gpr[GPR_RDI];
    return start_branch(s, &frame, "a call by gdb");
}

int gdb_commit_writes(struct server *s, bool runs_on)
{
    struct gdb_writes *w = writes_of(s);
    const struct view *view = gdb_view(s, w->pending.at.thread);
    if (!view)
        return -1;
    struct trace_regs before = view->stop.regs;
    before.gpr[GPR_RSP] = w->state == RESUMED ? w->home_sp : before.gpr[GPR_RSP];
    uint64_t returns_to = runs_on ? find_return(s, &before) : 0;
    w->home_sp = before.gpr[GPR_RSP];
    if ((returns_to ? call(s, returns_to, before) : commit(s)) < 0)
        return -1;
    view_close(&s->other); /* running on may close its inspector */
    if (runs_on && s->sh->branches)
        shell_current_branch(s->sh)->is_open = false;
    return 0;
}

bool gdb_call_has_returned(const struct server *s)
{
    return s->writes && s->writes->state == CALLING &&
           s->sh->view.stop.regs.rip == s->writes->returns_to;
}

/* Makes the pending writes those of gdb's thread. */
static struct alteration *pending_for(struct server *s, bool sets_regs)
{
    struct alteration *a = &writes_of(s)->pending;
    struct view *view = gdb_view(s, s->general);
    if (view && sets_regs && a->sets_regs && a->at.thread != view->at.thread)
        view = commit(s) < 0 ? NULL : gdb_view(s, s->general);
    if (!view || (sets_regs && view_find_flags(view, &s->sh->err) < 0) ||
        position_time(s->sh->in, view->moment.anchor, &a->time, &s->sh->err) < 0)
        return NULL;
    if (sets_regs && !a->sets_regs)
        a->regs = view->stop.regs;
    if (sets_regs || !a->sets_regs)
        a->at = view->at;
    a->sets_regs |= sets_regs;
    return a;
}

/* Moves to another branch, and keeps the registers as gdb has them. */
static int carry_to(struct server *s, size_t branch)
{
    const struct view *view = gdb_view(s, s->general);
    if (!view)
        return -1;
    struct trace_regs regs = *gdb_registers(s, view);
    alteration_free(&s->writes->pending);
    struct alteration *a = enter(s, branch) < 0 ? NULL : pending_for(s, true);
    if (a)
        a->regs = regs;
    return a ? 0 : -1;
}

static int take_bytes(struct server *s, const char *hex, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (!isxdigit((unsigned char)hex[2 * i]) || !isxdigit((unsigned char)hex[2 * i + 1]))
            return error_set(&s->sh->err, "a packet is cut short");
        bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    }
    return 0;
}

int gdb_write_memory(struct server *s, const char *args)
{
    struct gdb_writes *w = writes_of(s);
    struct range range = {gdb_take_number(&args), 0};
    range.size = gdb_take_number(&args);
    if (range.size != strlen(args) / 2)
        return error_set(&s->sh->err, "a packet is cut short");
    /* For a string argument gdb first calls malloc, whose work must then stand. */
    if (w->state == AT_HOME && range.size && range.address == w->block.address &&
        range.size == w->block.size) {
        if (carry_to(s, s->sh->branches->all.count - 1) < 0)
            return -1;
        w->state = RESUMED;
    }
    w->string = 0;
    uint8_t *bytes = xcalloc(2, range.size + 1), *gaps = bytes + range.size;
    struct alteration *a = gdb_read_memory(s, range, bytes, gaps) < 0 ||
                                   memchr(gaps, GAP_UNMAPPED, range.size) ||
                                   take_bytes(s, args, bytes, range.size) < 0
                               ? NULL
                               : pending_for(s, false);
    if (a && range.size)
        alteration_add_edit(a, range.address, bytes, range.size);
    free(bytes);
    gdb_put(&s->link, "OK");
    return a ? 0 : -1;
}

int gdb_write_register(struct server *s, const char *args)
{
    struct range place = gdb_register_place(gdb_take_number(&args));
    struct gdb_writes *w = writes_of(s);
    gdb_put(&s->link, "OK");
    if (!place.size) /* it is the same in every thread of every trace */
        return 0;
    struct alteration *a = pending_for(s, true);
    if (!a || take_bytes(s, args, (uint8_t *)&a->regs + place.address, place.size) < 0)
        return -1;
    if (w->state != CALLING || place.address != offsetof(struct trace_regs, rip) ||
        a->regs.rip != w->home_pc)
        return 0;
    w->returned = s->sh->view.at;
    w->block = (struct range){s->sh->view.stop.regs.gpr[GPR_RAX], w->first_argument};
    w->string = w->block.address;
    w->state = AT_HOME;
    return carry_to(s, w->home);
}
