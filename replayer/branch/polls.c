/* poll, select and epoll. A channel is ready by its state. A stream from outside is ready if the
 * recording had read its next bytes before it asked the same question again. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { MOST_ASKED = 1 << 16, SETS = 3 };

struct asked {
    int fd;
    uint32_t events, ready;
    struct interest *interest;
};

struct question {
    enum { POLL, SELECT, EPOLL } form;
    VEC(struct asked) all;
    uint64_t ticks, most;
    uint64_t mask; /* the address of the signal mask to wait with, or 0 */
    bool has_channel, has_stream;
};

void polls_note(struct world *w, const struct call *call)
{
    const uint64_t *args = call->made.args;
    struct description *d = description_of(w, (int)args[0]);
    struct epoll_event event;
    if (!d || call->made.number != SYS_epoll_ctl || w->is_learning)
        return;
    for (size_t i = d->interests.count; i--;)
        if (d->interests.at[i].fd == (int)args[2])
            d->interests.at[i] = d->interests.at[--d->interests.count];
    const struct description *target = description_of(w, (int)args[2]);
    if ((int)args[1] != EPOLL_CTL_DEL && target &&
        call_peek(w, call, EVENT_INPUT, args[3], &event, sizeof event))
        *VEC_PUSH(&d->interests) =
            (struct interest){(int)args[2], event.events, target->name, event.data.u64, 0};
    actors_stir(w);
}

/* An interest ends with the file that it was in. */
static bool is_current(const struct world *w, const struct interest *interest)
{
    const struct description *d = description_of(w, interest->fd);
    return d && d->name == interest->name;
}

static enum service serve_control(const struct world *w, struct call *call)
{
    const uint64_t *args = call->made.args;
    const struct description *d = description_of(w, (int)args[0]),
                             *target = description_of(w, (int)args[2]);
    if (!d || !target || S_ISREG(target->node->mode))
        return served(call, d && target ? -EPERM : -EBADF);
    bool has = false;
    for (size_t i = 0; i < d->interests.count; i++)
        has |= d->interests.at[i].fd == (int)args[2] && is_current(w, &d->interests.at[i]);
    return served(call, has == ((int)args[1] != EPOLL_CTL_ADD) ? 0 : has ? -EEXIST : -ENOENT);
}

static uint64_t milliseconds(const struct world *w, int count)
{
    return count < 0 ? FOREVER : (uint64_t)(count * 1e6 * w->ticks_per_ns);
}

static const uint32_t set_events[SETS] = {POLLIN | POLLHUP, POLLOUT, POLLPRI};

static bool read_sets(const struct world *w, const uint64_t *args, struct question *q)
{
    uint8_t sets[SETS][MOST_ASKED / 8] = {0};
    for (int s = 0; s < SETS; s++)
        if (args[1 + s] && !revived_read(w->supervisor, args[1 + s], sets[s], (q->most + 7) / 8))
            return false;
    for (uint64_t fd = 0; fd < q->most; fd++) {
        struct asked asked = {.fd = (int)fd};
        for (int s = 0; s < SETS; s++)
            asked.events |= sets[s][fd / 8] >> fd % 8 & 1 ? set_events[s] : 0;
        if (asked.events)
            *VEC_PUSH(&q->all) = asked;
    }
    return true;
}

static bool read_question(const struct world *w, const struct call *call, struct question *q)
{
    const uint64_t *args = call->made.args;
    uint64_t number = call->made.number;
    q->most = (uint32_t)args[q->form == SELECT ? 0 : q->form == POLL ? 1 : 2];
    if (number == SYS_ppoll || number == SYS_epoll_pwait || number == SYS_epoll_pwait2)
        q->mask = args[q->form == POLL ? 3 : 4];
    if (number == SYS_pselect6 && args[5] &&
        !revived_read(w->supervisor, args[5], &q->mask, sizeof q->mask))
        return false;
    if (q->form == SELECT) {
        q->ticks = ticks_at(w, args[4], number == SYS_select ? 1000 : 1);
        return q->most <= MOST_ASKED && read_sets(w, args, q);
    }
    uint64_t timeout = args[q->form == POLL ? 2 : 3];
    q->ticks = number == SYS_ppoll || number == SYS_epoll_pwait2 ? ticks_at(w, timeout, 1)
                                                                 : milliseconds(w, (int)timeout);
    struct pollfd one;
    for (uint64_t i = 0; q->form == POLL && i < q->most; i++) {
        if (!revived_read(w->supervisor, args[0] + i * sizeof one, &one, sizeof one))
            return false;
        *VEC_PUSH(&q->all) =
            (struct asked){one.fd, one.events | POLLHUP | POLLERR | POLLNVAL, 0, NULL};
    }
    struct description *d = q->form == EPOLL ? description_of(w, (int)args[0]) : NULL;
    for (size_t i = 0; d && i < d->interests.count; i++) {
        struct interest *interest = &d->interests.at[i];
        if (is_current(w, interest) && interest->events)
            *VEC_PUSH(&q->all) =
                (struct asked){interest->fd, interest->events | POLLHUP, 0, interest};
    }
    return q->form == POLL || d;
}

static uint64_t edge_of(const struct description *d)
{
    return 1 + (d->in ? 2 * d->in->writes + !d->in->has_writer : 0);
}

/* Streams count only with what was read by `horizon`. Returns how many are ready. */
static uint64_t find_ready(const struct world *w, struct question *q, uint64_t horizon,
                           bool with_output)
{
    uint64_t count = 0;
    for (struct asked *a = q->all.at; a < q->all.at + q->all.count; a++) {
        const struct description *d = description_of(w, a->fd);
        a->ready = a->fd >= 0 && !d ? POLLNVAL : 0;
        if (d && (d->in || d->out)) {
            q->has_channel = true;
            if (d->in && channel_is_readable(d->in))
                a->ready |= d->in->has_writer ? POLLIN : POLLIN | POLLHUP;
            if (d->out && channel_is_writable(d->out))
                a->ready |= POLLOUT;
        } else if (d) {
            const struct arrival *next = source_next(d->source);
            q->has_stream = true;
            if (S_ISREG(d->node->mode) ||
                (next && (d->source->taken || next->call->time <= horizon)))
                a->ready |= POLLIN;
            a->ready |= with_output ? POLLOUT : 0;
        }
        if (d && a->events & EPOLLET && a->interest && a->interest->reported == edge_of(d))
            a->ready &= d->in ? 0 : POLLIN;
        count += (a->ready &= a->events) != 0;
    }
    return count;
}

static uint64_t earliest_arrival(const struct world *w, const struct question *q)
{
    uint64_t time = FOREVER;
    for (const struct asked *a = q->all.at; a < q->all.at + q->all.count; a++) {
        const struct description *d = description_of(w, a->fd);
        const struct arrival *next = d && a->events & POLLIN ? source_next(d->source) : NULL;
        time = next && !d->in ? min_u64(time, next->call->time) : time;
    }
    return time;
}

static enum service tell(struct world *w, const struct actor *actor, struct call *call,
                         const struct question *q)
{
    const uint64_t *args = call->made.args;
    uint8_t sets[SETS][MOST_ASKED / 8] = {0};
    uint64_t count = 0;
    bool fits = true;
    for (const struct asked *a = q->all.at; a < q->all.at + q->all.count; a++) {
        if (q->form == POLL) {
            fits &= revived_write(w->supervisor,
                                  args[0] + (a - q->all.at) * sizeof(struct pollfd) +
                                      offsetof(struct pollfd, revents),
                                  &(short){(short)a->ready}, sizeof(short));
            count += a->ready != 0;
        } else if (q->form == EPOLL && a->ready && count < q->most) {
            struct epoll_event event = {a->ready, {.u64 = a->interest->data}};
            fits &= revived_write(w->supervisor, args[1] + count++ * sizeof event, &event,
                                  sizeof event);
            a->interest->reported = edge_of(description_of(w, a->fd));
            a->interest->events = a->events & EPOLLONESHOT ? 0 : a->interest->events;
        }
        for (int s = 0; q->form == SELECT && s < SETS; s++) {
            bool is_set = a->ready & set_events[s];
            sets[s][a->fd / 8] |= is_set << a->fd % 8;
            count += is_set;
        }
    }
    for (int s = 0; q->form == SELECT && s < SETS; s++)
        fits &=
            !args[1 + s] || revived_write(w->supervisor, args[1 + s], sets[s], (q->most + 7) / 8);
    served(call, fits ? (int64_t)count : -EFAULT);
    if (q->ticks)
        tell_time_left(w, actor, call, answers_peek(w, call, 0));
    return SERVED;
}

static enum service serve(struct world *w, struct actor *actor, struct call *call,
                          struct question *q)
{
    const struct call *answer = answers_peek(w, call, 0), *next = answers_peek(w, call, 1);
    uint64_t asked_at = answer ? answer->time - answer->made.duration : 0;
    bool is_ready = find_ready(w, q, asked_at, !answer);
    /* What is ready comes before a signal, unless it was not yet ready in the recording. */
    if ((!is_ready || actor->wait.interrupted_as) && (q->ticks || q->form != EPOLL) &&
        signals_unmask(w, actor, call, q->mask)) {
        tell_time_left(w, actor, call, actor->wait.interrupted_as);
        return SUBSTITUTES;
    }
    if (is_ready) {
        find_ready(w, q, asked_at, true);
        return tell(w, actor, call, q);
    }
    if (answer && q->has_stream && q->ticks && answers_wait(w, actor, answer))
        return WAITS;
    if (!answer || answer->made.result > 0) {
        uint64_t horizon = next ? next->time - next->made.duration : FOREVER;
        if (find_ready(w, q, answer ? horizon : earliest_arrival(w, q), true))
            return tell(w, actor, call, q);
        if (answer && q->has_stream && !q->has_channel)
            return answers_repeat(w, call, answer);
    }
    if (!q->ticks ? !actor_yield(actor)
                  : q->ticks != FOREVER && (actor->wait.timed_out ||
                                            (answer && !answer->made.result && q->has_stream)))
        return tell(w, actor, call, q);
    if (!q->ticks)
        return WAITS;
    if (q->ticks != FOREVER || !q->has_stream)
        return actor_block(w, actor, q->ticks);
    return actor_starve(w, actor, "more input");
}

enum service polls_serve(struct world *w, struct actor *actor, struct call *call)
{
    struct question q = {.form = POLL};
    switch (call->made.number) {
    case SYS_epoll_ctl:
        return serve_control(w, call);
    case SYS_select:
    case SYS_pselect6:
        q.form = SELECT;
        break;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        q.form = EPOLL;
        break;
    case SYS_poll:
    case SYS_ppoll:
        break;
    default:
        return NOT_MINE;
    }
    enum service service =
        read_question(w, call, &q) ? serve(w, actor, call, &q) : served(call, -EINVAL);
    free(q.all.at);
    return service;
}
