/* timeline: when each thread ran. */
#include "cli/shell/shell.h"

enum { COLUMNS = 64 };

static uint64_t column_start(const struct trace *trace, size_t column)
{
    /* A ring has let go of the run's beginning. */
    uint64_t start = trace->run.dropped_ns && trace->segment_count ? trace->segments[0].start_time
                                                                   : trace->run.start_time;
    uint64_t length = trace->run.end_time - min_u64(start, trace->run.end_time);
    return start + (uint64_t)((unsigned __int128)length * column / COLUMNS);
}

static int put_mark(struct shell *sh, char *row, struct position at, char mark)
{
    uint64_t time;
    if (position_check(sh->trace, at, &sh->err) < 0 ||
        position_time(sh->in, at, &time, &sh->err) < 0)
        return -1;
    size_t column = 0;
    while (column + 1 < COLUMNS && column_start(sh->trace, column + 1) <= time)
        column++;
    row[column] = mark;
    return 0;
}

static int draw_thread(struct shell *sh, const struct trace_thread *thread, char *row)
{
    struct position from = {thread->id, 0}, to;
    for (size_t column = 0; column < COLUMNS; column++, from = to) {
        uint64_t end = column_start(sh->trace, column + 1);
        if (inspector_poll(sh->in, 0, 0, &sh->err) < 0 ||
            position_at_time(sh->in, thread->id, end, &to, &sh->err) < 0)
            return -1;
        bool lives = thread->start_time < end &&
                     (!thread->end_time || thread->end_time > column_start(sh->trace, column));
        row[column] = to.count > from.count ? '=' : lives ? '.' : ' ';
    }
    for (size_t i = sh->report ? sh->report->fault_count : 0; i-- > 0;) {
        const struct fault *fault = &sh->report->faults[i];
        for (const struct fault_site *site = fault->sites; site < fault->sites + fault->site_count;
             site++)
            if (site->thread == thread->id &&
                put_mark(sh, row, (struct position){site->thread, site->count},
                         i < 9 ? (char)('1' + i) : '!') < 0)
                return -1;
    }
    return thread->id == sh->view.at.thread ? put_mark(sh, row, sh->view.at, '@') : 0;
}

int shell_timeline(struct shell *sh, char *args __attribute__((unused)))
{
    const struct trace *trace = sh->trace;
    for (const struct trace_thread *t = trace->threads; t < trace->threads + trace->thread_count;
         t++) {
        char row[COLUMNS + 1] = "";
        if (trace_segment_at(trace, t->id, 0) && draw_thread(sh, t, row) < 0)
            return -1;
        shell_print("%4u |%-*s|\n", t->id, COLUMNS, row);
    }
    shell_print(
        "%.3f s in all.  = runs  . waits  @ here%s\n",
        (double)(trace->run.end_unix_ns - trace->run.start_unix_ns - trace->run.dropped_ns) / 1e9,
        sh->report ? "  1 to 9, !: faults" : "  (\"faults\" adds those)");
    return 0;
}
