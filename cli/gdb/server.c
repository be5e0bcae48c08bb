/* The table of packets, and those about threads, memory and monitor commands. */
#include "cli/gdb/server.h"

#include <inttypes.h>
#include <string.h>

void gdb_put_thread(struct server *s, uint32_t thread)
{
    gdb_put(&s->link, "p%x.%x", s->pid, s->sh->trace->threads[thread - 1].tid);
}

/* Returns whether a thread is in the shell's space at its moment, and where; or -1. */
static int locate(struct shell *sh, uint32_t thread, struct position *at)
{
    const char *absence;
    if (!trace_segment_at(sh->trace, thread, 0))
        return 0;
    if (shell_locate_thread(sh, thread, at, &absence) < 0)
        return -1;
    return !absence &&
           trace_segment_at(sh->trace, thread, at->count)->space == sh->view.moment.space;
}

/* The kernel uses an id again once its thread has ended. */
long gdb_take_thread(const struct server *s, const char **args)
{
    uint64_t tid = 0;
    bool has_process = **args == 'p';
    if (has_process) {
        ++*args;
        gdb_take_number(args);
    }
    if (!has_process || (*args)[-1] == '.')
        tid = gdb_take_number(args);
    if (tid == 0 || tid == UINT64_MAX)
        return 0;
    long found = error_set(&s->sh->err, "there is no such thread");
    for (uint32_t id = 1; id <= s->sh->trace->thread_count; id++)
        if ((uint64_t)s->sh->trace->threads[id - 1].tid == tid &&
            trace_segment_at(s->sh->trace, id, 0) &&
            (found < 0 || locate(s->sh, id, &(struct position){0}) > 0))
            found = id;
    return found;
}

/* gdb may still have a thread that a monitor command has moved away from. */
struct view *gdb_view(struct server *s, uint32_t thread)
{
    struct shell *sh = s->sh;
    struct position at;
    if (!thread || thread == sh->view.at.thread || thread > sh->trace->thread_count)
        return &sh->view;
    if (thread == s->other.at.thread)
        return &s->other;
    int found = locate(sh, thread, &at);
    if (found <= 0)
        return found < 0 ? NULL : &sh->view;
    view_close(&s->other);
    if (view_open(&s->other, sh->in, sh->view.moment.anchor, at, &sh->err) == 0)
        return &s->other;
    view_close(&s->other);
    return NULL;
}

static int put_ok(struct server *s, const char *args __attribute__((unused)))
{
    gdb_put(&s->link, "OK");
    return 0;
}

static int choose_thread(struct server *s, const char *args)
{
    uint32_t *chosen = *args == 'g' ? &s->general : &s->resumed;
    args += *args != '\0';
    long thread = gdb_take_thread(s, &args);
    if (thread < 0)
        return -1;
    if (thread || chosen == &s->resumed)
        *chosen = (uint32_t)thread;
    return put_ok(s, args);
}

static int test_thread(struct server *s, const char *args)
{
    long thread = gdb_take_thread(s, &args);
    if (thread > 0 && locate(s->sh, (uint32_t)thread, &(struct position){0}) > 0)
        return put_ok(s, args);
    return error_set(&s->sh->err, "there is no such thread at this moment");
}

static int tell_thread(struct server *s, const char *args __attribute__((unused)))
{
    gdb_put(&s->link, "QC");
    gdb_put_thread(s, s->sh->view.at.thread);
    return 0;
}

static int list_threads(struct server *s, const char *args)
{
    char *xml = xstrdup("<threads>");
    int found = 0;
    for (uint32_t id = 1; found >= 0 && id <= s->sh->trace->thread_count; id++) {
        struct position at;
        if ((found = locate(s->sh, id, &at)) > 0)
            text_append(&xml, "<thread id='p%x.%x'>at %u:%" PRIu64 "</thread>", s->pid,
                        s->sh->trace->threads[id - 1].tid, id, at.count);
    }
    text_append(&xml, "</threads>");
    gdb_put_part(&s->link, args, xml, strlen(xml));
    free(xml);
    return found < 0 ? -1 : 0;
}

/* The protocol has no way to say that a byte is unknown, so it is as good as unmapped. */
static int read_memory(struct server *s, const char *args)
{
    uint64_t address = gdb_take_number(&args);
    size_t size = min_u64(gdb_take_number(&args), GDB_PACKET_BYTES / 2), known = 0;
    if (address == GDB_MOVED_ADDRESS && size == 1) {
        s->follows = true;
        gdb_put(&s->link, "%02x", s->only_tells = s->has_moved);
        return 0;
    }
    uint8_t *bytes = xcalloc(2, size + 1), *gaps = bytes + size;
    int status = gdb_read_memory(s, (struct range){address, size}, bytes, gaps);
    while (status == 0 && known < size && !gaps[known])
        known++;
    if (status == 0 && !known)
        status = error_set(&s->sh->err, "%s", gap_text(gaps[0]));
    gdb_put_hex(&s->link, bytes, known);
    free(bytes);
    return status;
}

static int run_monitor_command(struct server *s, const char *args)
{
    struct shell *sh = s->sh;
    if (gdb_commit_writes(s, false) < 0)
        cli_message("%s", sh->err.text);
    struct position at = sh->view.at;
    const struct trace *trace = sh->trace;
    char *line = gdb_take_text(&args);
    view_close(&s->other);
    shell_run_line(sh, *line ? line : "help");
    free(line);
    if (sh->trace == trace && sh->view.at.thread == at.thread && sh->view.at.count == at.count)
        return put_ok(s, args);
    s->has_moved = true;
    if (!s->follows)
        shell_print("[For gdb to see this place: maintenance flush register-cache, then choose the "
                    "thread at %u:%" PRIu64 "]\n",
                    sh->view.at.thread, sh->view.at.count);
    return put_ok(s, args);
}

static int list_features(struct server *s, const char *args __attribute__((unused)))
{
    gdb_put(&s->link,
            "PacketSize=%x;QStartNoAckMode+;multiprocess+;swbreak+;exec-events+;vContSupported+;"
            "ReverseContinue+;ReverseStep+;qXfer:features:read+;qXfer:auxv:read+;"
            "qXfer:exec-file:read+;qXfer:libraries-svr4:read+;qXfer:threads:read+",
            GDB_PACKET_BYTES);
    return 0;
}

static int stop_acks(struct server *s, const char *args)
{
    s->link.has_no_acks = true;
    return put_ok(s, args);
}

static int leave(struct server *s, const char *args)
{
    s->is_done = true;
    return put_ok(s, args);
}

/* The first whose name begins the packet takes it: with its handler, or its fixed answer. */
static const struct packet {
    const char *name;
    gdb_handler *handle;
    const char *answer;
} packets[] = {
    {"m", .handle = read_memory},
    {"g", .handle = gdb_read_general_registers},
    {"p", .handle = gdb_read_register},
    {"M", .handle = gdb_write_memory},
    {"P", .handle = gdb_write_register},
    {"Z", .handle = gdb_insert_breakpoint},
    {"z", .handle = gdb_remove_breakpoint},
    {"?", .handle = gdb_tell_place},
    {"c", .handle = gdb_continue},
    {"s", .handle = gdb_step},
    {"bc", .handle = gdb_reverse_continue},
    {"bs", .handle = gdb_reverse_step},
    {"vCont;", .handle = gdb_resume},
    {"vCont?", .answer = "vCont;c;C;s;S;r"},
    {"H", .handle = choose_thread},
    {"T", .handle = test_thread},
    {"qCRC", .answer = ""},
    {"qC", .handle = tell_thread},
    {"qGetTLSAddr:", .handle = gdb_find_thread_local},
    {"qRcmd,", .handle = run_monitor_command},
    {"qXfer:threads:read::", .handle = list_threads},
    {"qXfer:libraries-svr4:read::", .handle = gdb_list_libraries},
    {"qXfer:features:read:target.xml:", .handle = gdb_describe_target},
    {"qXfer:auxv:read::", .handle = gdb_read_auxv},
    {"qXfer:exec-file:read:", .handle = gdb_read_program_name},
    {"vFile:pread:", .handle = gdb_read_file},
    {"vFile:open:", .handle = gdb_open_file},
    {"vFile:fstat:", .handle = gdb_describe_file},
    {"vFile:close:", .handle = gdb_close_file},
    {"vFile:setfs:", .answer = "F0"},
    {"qSupported", .handle = list_features},
    {"QStartNoAckMode", .handle = stop_acks},
    {"qAttached", .answer = "0"},
    {"qSymbol:", .answer = "OK"},
    {"vKill", .handle = leave},
    {"k", .handle = leave},
    {"D", .handle = leave},
};

static void answer(struct server *s)
{
    const char *request = s->link.request.at;
    for (const struct packet *p = packets; p < packets + COUNT_OF(packets); p++) {
        size_t length = strlen(p->name);
        if (strncmp(request, p->name, length) != 0)
            continue;
        if (p->answer) {
            gdb_put(&s->link, "%s", p->answer);
        } else if (p->handle(s, request + length) < 0) {
            s->link.reply.count = 0;
            gdb_put(&s->link, "E01");
        }
        return;
    }
}

static bool poll_gdb(void *context, uint64_t done __attribute__((unused)),
                     uint64_t total __attribute__((unused)))
{
    return gdb_poll(context);
}

void gdb_serve(struct shell *sh, int input, int output, bool is_local)
{
    const struct trace *trace = sh->trace;
    struct server s = {{.input = input, .output = output},
                       sh,
                       .space = sh->view.moment.space,
                       .is_local = is_local};
    s.pid = trace->processes[trace->spaces[s.space - 1].process - 1].pid;
    sh->is_public = !is_local;
    sh->in->poll = poll_gdb;
    sh->in->poll_context = &s.link;
    FILE *own_stdout = stdout, *own_stderr = stderr;
    stdout = stderr = gdb_open_console(&s.link);
    while (!s.is_done && gdb_receive(&s.link)) {
        answer(&s);
        fflush(stdout);
        gdb_send_reply(&s.link);
        if (!s.is_done && s.link.next == s.link.end)
            shell_use_idle_time(sh, input);
    }
    fclose(stdout);
    stdout = own_stdout;
    stderr = own_stderr;
    sh->in->poll = NULL;
    view_close(&s.other);
    breakpoints_free(&s.breakpoints);
    gdb_free_writes(&s);
    gdb_close_files(&s);
    gdb_link_free(&s.link);
}
