/* Threads: their ids, starts and ends, futexes and sleep. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

enum { FIRST_SPARE_TID = 1 << 23 }; /* above any that a kernel gives */

struct actor *actor_of(struct world *w, uint32_t id)
{
    while (w->actors.count < id)
        *VEC_PUSH(&w->actors) = NULL;
    if (w->actors.at[id - 1])
        return w->actors.at[id - 1];
    const struct trace *trace = w->book ? w->book->trace : w->parent;
    const struct trace_thread *record = id <= trace->thread_count ? &trace->threads[id - 1] : NULL;
    const struct actor *parent =
        record && record->parent && record->parent < id ? w->actors.at[record->parent - 1] : NULL;
    struct actor *actor = w->actors.at[id - 1] = xcalloc(1, sizeof *actor);
    actor->id = id;
    actor->mask =
        parent ? parent->mask : trace->spaces[w->recorded->lineage.at[0] - 1].blocked_signals;
    return actor;
}

uint64_t ticks_at(const struct world *w, uint64_t address, uint64_t unit)
{
    int64_t time[2];
    if (!address || !revived_read(w->supervisor, address, time, sizeof time) || time[0] > INT32_MAX)
        return FOREVER;
    double ns = (double)time[0] * 1e9 + (double)time[1] * (double)unit;
    return ns > 0 ? (uint64_t)(ns * w->ticks_per_ns) : 0;
}

void tell_time_left(const struct world *w, const struct actor *actor, const struct call *call,
                    const struct call *recorded)
{
    uint64_t number = call->made.number;
    const uint64_t *args = call->made.args;
    bool sleeps =
        number == SYS_nanosleep || (number == SYS_clock_nanosleep && !(args[1] & TIMER_ABSTIME));
    if (!sleeps && number != SYS_select && number != SYS_pselect6 && number != SYS_ppoll)
        return;
    unsigned from = number == SYS_nanosleep ? 0 : sleeps || number == SYS_ppoll ? 2 : 4;
    unsigned to = from + sleeps;
    uint64_t unit = number == SYS_select ? 1000 : 1, a_second = 1000000000 / unit, time[2], told[2];
    if (!args[to] || !revived_read(w->supervisor, args[from], time, sizeof time))
        return;
    unsigned __int128 given = (unsigned __int128)time[0] * a_second + time[1];
    uint64_t ticks = actor->wait.deadline ? w->now - actor->wait.since : 0;
    uint64_t waited = (uint64_t)((double)ticks / w->ticks_per_ns) / unit;
    unsigned __int128 left = call->made.result && given > waited ? given - waited : 0;
    const struct piece *piece =
        recorded && recorded->made.result == call->made.result
            ? logbook_piece(w->recorded, recorded, EVENT_WRITE, recorded->made.args[to])
            : NULL;
    if (piece && piece->size == sizeof told) {
        memcpy(told, piece->bytes, sizeof told);
        unsigned __int128 then = (unsigned __int128)told[0] * a_second + told[1];
        /* A sleep's slack can leave a little more than was asked for. */
        left = then <= given + (sleeps ? a_second / 1000 : 0) ? then : left;
    }
    revived_write(w->supervisor, args[to], (uint64_t[]){left / a_second, left % a_second},
                  sizeof time);
}

/* A deadline by a clock that the branch only replays is taken to be as far off as it was. */
static uint64_t ticks_until_deadline(const struct world *w, const struct actor *actor)
{
    const struct logbook *book = w->recorded;
    const struct logbook_thread *thread =
        actor->id <= book->trace->thread_count ? &book->threads[actor->id - 1] : NULL;
    uint64_t ticks = (uint64_t)(1e10 * w->ticks_per_ns);
    for (size_t i = 0; thread && i < thread->calls.count; i++) {
        const struct call *call = &thread->calls.at[i];
        if (call->made.number == SYS_futex && call->made.result == -ETIMEDOUT) {
            ticks = call->made.duration;
            if (call->count >= actor->count)
                break;
        }
    }
    return ticks;
}

/* Wakes the longest waiters, and moves up to `moved` more to `other`. Returns how many in all. */
static int64_t wake(struct world *w, uint64_t address, uint32_t bits, int64_t most, int64_t moved,
                    uint64_t other)
{
    int64_t count = 0;
    for (; count < most + moved; count++) {
        struct actor *first = NULL;
        for (size_t i = 0; i < w->living.count; i++) {
            struct actor *a = w->living.at[i];
            if (a->wait.futex == address && a->wait.bits & bits &&
                (!first || a->wait.ticket < first->wait.ticket))
                first = a;
        }
        if (!first || (count >= most && other == address))
            break;
        first->wait.futex = count < most ? 0 : other;
        first->wait.was_woken = count < most;
        first->state = count < most ? ACTOR_READY : first->state;
    }
    return count;
}

static enum service serve_wait(struct world *w, struct actor *actor, struct call *call,
                               bool has_bits)
{
    const uint64_t *args = call->made.args;
    struct wait *wait = &actor->wait;
    uint32_t value;
    if (wait->was_woken || wait->timed_out)
        return served(call, wait->was_woken ? 0 : -ETIMEDOUT);
    if (wait->futex)
        return actor_block(w, actor, FOREVER);
    if (!revived_read(w->supervisor, args[0], &value, sizeof value))
        return served(call, -EFAULT);
    if (value != (uint32_t)args[2])
        return served(call, -EAGAIN);
    wait->futex = args[0];
    wait->bits = has_bits ? (uint32_t)args[5] : ~0U;
    wait->ticket = w->tickets++;
    return actor_block(
        w, actor, has_bits && args[3] ? ticks_until_deadline(w, actor) : ticks_at(w, args[3], 1));
}

/* A lock that lends priority holds its owner's id, and the kernel hands it over. */
static enum service serve_owned(struct world *w, struct actor *actor, struct call *call, int op)
{
    uint64_t address = call->made.args[0];
    uint32_t value;
    if (!revived_read(w->supervisor, address, &value, sizeof value))
        return served(call, -EFAULT);
    bool is_taken = op != FUTEX_UNLOCK_PI && value & FUTEX_TID_MASK;
    if (is_taken && op == FUTEX_TRYLOCK_PI)
        return served(call, -EAGAIN);
    value = op == FUTEX_UNLOCK_PI ? 0 : (is_taken ? value : (uint32_t)actor->tid) | FUTEX_WAITERS;
    revived_write(w->supervisor, address, &value, sizeof value);
    if (is_taken)
        return actor_block(w, actor, FOREVER);
    actors_stir(w);
    return served(call, 0);
}

static enum service serve_futex(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    int op = (int)args[1] & FUTEX_CMD_MASK;
    uint32_t value;
    switch (op) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return serve_wait(w, actor, call, op == FUTEX_WAIT_BITSET);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return served(call, wake(w, args[0], op == FUTEX_WAKE ? ~0U : (uint32_t)args[5],
                                 (uint32_t)args[2], 0, 0));
    case FUTEX_CMP_REQUEUE:
        if (!revived_read(w->supervisor, args[0], &value, sizeof value) ||
            value != (uint32_t)args[5])
            return served(call, -EAGAIN);
        /* fall through */
    case FUTEX_REQUEUE:
        return served(call, wake(w, args[0], ~0U, (uint32_t)args[2], (uint32_t)args[3], args[4]));
    case FUTEX_LOCK_PI:
    case FUTEX_TRYLOCK_PI:
    case FUTEX_UNLOCK_PI:
        return serve_owned(w, actor, call, op);
    default:
        return NOT_MINE;
    }
}

static bool is_in_use(const struct world *w, int64_t tid)
{
    for (size_t i = 0; i < w->living.count; i++)
        if (w->living.at[i]->tid == tid)
            return true;
    return false;
}

static enum service serve_clone(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    struct clone_args asked = {args[0], .parent_tid = args[2], .child_tid = args[3],
                               .stack = args[1], .tls = args[4]};
    if (call->made.number == SYS_clone3 &&
        !revived_read(w->supervisor, args[0], &asked, CLONE_ARGS_SIZE_VER0))
        return served(call, -EFAULT);
    const struct call *answer = answers_peek(w, call, 0);
    if (!(asked.flags & CLONE_THREAD)) {
        w->outcome->has_peers |= answer != NULL;
        return NOT_MINE;
    }
    if (w->living.count >= RT_MAX_THREADS / 2)
        return served(call, -EAGAIN);
    struct actor *child = actor_of(w, ++w->thread_count);
    bool is_as_recorded = answer && answer->made.result > 0 && !is_in_use(w, answer->made.result);
    child->tid =
        is_as_recorded ? (int32_t)answer->made.result : FIRST_SPARE_TID + (int32_t)child->id;
    child->state = ACTOR_READY;
    *VEC_PUSH(&w->living) = child;
    if (asked.flags & CLONE_PARENT_SETTID)
        revived_write(w->supervisor, asked.parent_tid, &child->tid, sizeof child->tid);
    if (asked.flags & CLONE_CHILD_SETTID)
        revived_write(w->supervisor, asked.child_tid, &child->tid, sizeof child->tid);
    actor->rt->steering.instead = (struct effects_call){
        .number = SYS_clone,
        .args = {REVIVED_CLONE_FLAGS, asked.stack + asked.stack_size, 0, 0,
                 asked.flags & CLONE_SETTLS ? asked.tls : actor->rt->cpu.fs_base}};
    call->made.result = child->tid;
    return SUBSTITUTES;
}

static enum service serve_exit(struct world *w, struct actor *actor)
{
    uint64_t address = actor->rt->clear_tid;
    if (address && revived_write(w->supervisor, address, &(uint32_t){0}, sizeof(uint32_t)))
        wake(w, address, ~0U, 1, 0, 0);
    size_t index = 0;
    while (w->living.at[index] != actor)
        index++;
    memmove(w->living.at + index, w->living.at + index + 1,
            (--w->living.count - index) * sizeof actor);
    w->turn -= w->turn > index;
    actor->state = ACTOR_ENDED;
    return PERFORMS;
}

static enum service serve_sleep(struct world *w, struct actor *actor, struct call *call)
{
    bool has_clock = call->made.number == SYS_clock_nanosleep;
    const struct call *answer = answers_peek(w, call, 0);
    if (actor->wait.timed_out)
        return served(call, 0);
    if (has_clock && call->made.args[1] & TIMER_ABSTIME) {
        answer = answer ? answer : answers_last(w, call);
        return actor_block(w, actor,
                           answer ? answer->made.duration : (uint64_t)(1e9 * w->ticks_per_ns));
    }
    return actor_block(w, actor, ticks_at(w, call->made.args[has_clock ? 2 : 0], 1));
}

enum service threads_serve(struct world *w, struct actor *actor, struct call *call)
{
    switch (call->made.number) {
    case SYS_futex:
        return serve_futex(w, actor, call);
    case SYS_clone:
    case SYS_clone3:
        return serve_clone(w, actor, call);
    case SYS_fork:
    case SYS_vfork:
        w->outcome->has_peers |= answers_peek(w, call, 0) != NULL;
        return NOT_MINE;
    case SYS_exit:
        return serve_exit(w, actor);
    case SYS_exit_group:
    case SYS_arch_prctl:
        return PERFORMS;
    case SYS_getpid:
        return served(call, w->process->pid);
    case SYS_gettid:
    case SYS_set_tid_address:
        return served(call, actor->tid);
    case SYS_sched_yield:
        return actor_yield(actor) ? WAITS : served(call, 0);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return serve_sleep(w, actor, call);
    default:
        return NOT_MINE;
    }
}
