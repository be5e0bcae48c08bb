/* Which threads run when.
 *
 * Time passes in rounds. First each thread that has lately synchronised gets the turn, alone and
 * in a fixed order. Then the quiet ones run side by side, each for a fixed number of instructions
 * or until it needs the turn. So no thread runs while another makes a system call or an atomic
 * change, and every decision goes by counts of instructions, never by real time. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    TURN_INSNS = 2000000,
    QUIET_INSNS = 60000,
    IDLE_TURNS = 200,
    ASK_INSNS = 2000, /* what a question counts for */
};

enum service actor_block(struct world *w, struct actor *actor, uint64_t ticks)
{
    if (!actor->wait.deadline)
        actor->wait.since = w->now;
    if (!actor->wait.deadline || actor->wait.timed_out)
        actor->wait.deadline = ticks == FOREVER ? FOREVER : w->now + ticks + 1;
    actor->wait.has_begun = true;
    actor->state = ACTOR_BLOCKED;
    return WAITS;
}

enum service actor_starve(struct world *w, struct actor *actor, const char *what)
{
    if (!actor->wait.lacks)
        actor->wait.lacks = xstrdup(what);
    return actor_block(w, actor, FOREVER);
}

bool actor_yield(struct actor *actor)
{
    if (actor->wait.has_yielded)
        return false;
    actor->state = ACTOR_READY;
    return actor->wait.has_yielded = true;
}

void actors_stir(struct world *w)
{
    for (size_t i = 0; i < w->living.count; i++)
        if (w->living.at[i]->state == ACTOR_BLOCKED && !w->living.at[i]->wait.futex)
            w->living.at[i]->state = ACTOR_READY;
}

/* With SA_RESTART. */
static bool may_restart(const struct trace_syscall *made)
{
    switch (made->number) {
    case SYS_pause:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
        return false;
    default:
        return made->number != SYS_futex || !made->args[3];
    }
}

/* A call that a handler has cut short fails, unless the kernel would make it again. */
static enum service interrupt(const struct world *w, const struct actor *actor, struct call *call)
{
    if (!actor->wait.has_begun ||
        (may_restart(&call->made) && w->actions[actor->wait.interrupted_by - 1].flags & SA_RESTART))
        return RESTARTS;
    served(call, -EINTR);
    tell_time_left(w, actor, call, actor->wait.interrupted_as);
    return SERVED;
}

static enum service serve_call(struct world *w, struct actor *actor)
{
    struct rt_thread *rt = actor->rt;
    struct call call = {{rt->call.number, .result = 0}, actor->id, rt->count, .time = 0};
    memcpy(call.made.args, rt->call.args, sizeof call.made.args);
    rt->steering.file = rt->steering.source = rt->steering.object = 0;
    rt->steering.offset = -1;
    enum service service = actor->wait.interrupted_by && !actor->wait.was_woken
                               ? interrupt(w, actor, &call)
                               : world_serve(w, actor, &call);
    if (service == SERVED || service == PERFORMS || service == SUBSTITUTES)
        world_note(w, &call);
    if ((service == SERVED || call.made.number == SYS_rt_sigreturn) && service != RESTARTS &&
        signals_due_at(actor) == rt->count + 1)
        signals_arrive(w, actor, true);
    rt->call.result = call.made.result;
    rt->steering.verdict = service == PERFORMS      ? VERDICT_PERFORM
                           : service == SUBSTITUTES ? VERDICT_SUBSTITUTE
                           : service == RESTARTS    ? VERDICT_RESTART
                                                    : VERDICT_DONE;
    return service;
}

static enum service serve_hook(struct world *w, struct actor *actor)
{
    struct rt_steering *s = &actor->rt->steering;
    if (s->detail & HOOK_PAUSE && w->living.count > 1 && actor_yield(actor))
        return WAITS;
    s->verdict = s->detail & HOOK_WANTED ? detours_on_hook(w, actor) : VERDICT_DONE;
    if (!(s->detail & HOOK_CLOCK) || s->verdict == VERDICT_JUMP)
        return SERVED;
    s->verdict = VERDICT_MARK;
    return clock_on_hook(w, actor);
}

static void answer(struct actor *actor)
{
    free(actor->wait.lacks);
    actor->wait = (struct wait){0};
    rt_answer(actor->rt);
}

/* Deals with the question of the thread that has the turn. Returns whether it keeps that. */
static bool proceed(struct world *w, struct actor *actor)
{
    struct rt_steering *s = &actor->rt->steering;
    enum service service = SERVED;
    actor->state = ACTOR_RUNNING;
    signals_arrive(w, actor, false);
    if (s->ask == ASK_CALL)
        service = serve_call(w, actor);
    else if (s->ask == ASK_HOOK)
        service = serve_hook(w, actor);
    else if (s->ask == ASK_ORDER)
        service = order_wait(w, actor);
    else if (s->ask == ASK_OUTSIDE)
        clock_on_result(w, actor);
    else if (s->ask != ASK_SYNC) /* it may have stopped in the middle of a reading */
        clock_show(w, actor);
    if (service == WAITS)
        w->idle_turns =
            actor->state == ACTOR_READY && w->outcome->spent - w->turn_began < QUIET_INSNS
                ? w->idle_turns + 1
                : 0;
    if (service == WAITS || service == STOPPED)
        return service == STOPPED;
    uint64_t used = min_u64(w->outcome->spent - w->turn_began, TURN_INSNS);
    s->has_turn = true;
    uint64_t left = w->request->limit - min_u64(w->outcome->spent, w->request->limit);
    s->turn_end = min_u64(actor->count + min_u64(TURN_INSNS - used, left), signals_due_at(actor));
    s->patience =
        w->living.count > 1 && !actor->is_quiet && !w->request->is_serial ? QUIET_INSNS : FOREVER;
    s->last_sync = s->ask == ASK_TURN ? s->last_sync : actor->count;
    bool goes_on = actor->state != ACTOR_ENDED;
    actor->state = goes_on ? ACTOR_RUNNING : ACTOR_ENDED;
    answer(actor);
    return goes_on;
}

static bool can_run(const struct world *w, const struct actor *actor)
{
    return actor->state == ACTOR_READY && actor != w->held;
}

static bool give_turn(struct world *w, struct actor *actor)
{
    w->turn_began = w->outcome->spent;
    w->outcome->thread = actor->id;
    const struct alteration *a = w->request->alteration;
    if (w->loaded && actor->id == a->at.thread) {
        if (!w->outcome->hold_failed)
            revived_poke(w->supervisor, a->hold.loaded.address, w->loaded, a->hold.loaded.size);
        w->loaded = NULL;
    }
    actor->state = ACTOR_RUNNING;
    return !actor->rt || proceed(w, actor); /* a new thread finds that it has the turn */
}

/* Returns how many threads it has set going. */
static unsigned run_quiet_ones(struct world *w)
{
    unsigned count = 0;
    struct actor *last = NULL;
    for (size_t i = 0; i < w->living.count; i++)
        if (can_run(w, w->living.at[i]) && w->living.at[i]->is_quiet) {
            last = w->living.at[i];
            count++;
        }
    if (count < 2)
        return last && give_turn(w, last);
    w->now += TURN_INSNS;
    w->outcome->thread = last->id;
    for (size_t i = 0; i < w->living.count; i++) {
        struct actor *actor = w->living.at[i];
        if (!can_run(w, actor) || !actor->is_quiet)
            continue;
        struct rt_steering *s = &actor->rt->steering;
        signals_arrive(w, actor, false);
        s->has_turn = false;
        s->turn_end = actor->count + TURN_INSNS;
        s->patience = FOREVER;
        actor->state = ACTOR_RUNNING;
        answer(actor);
    }
    return count;
}

static void wake_those_due(struct world *w)
{
    for (size_t i = 0; i < w->living.count; i++) {
        struct actor *actor = w->living.at[i];
        if (actor->state != ACTOR_BLOCKED)
            continue;
        actor->wait.timed_out = actor->wait.deadline <= w->now;
        if (actor->wait.timed_out || (actor->wait.order && order_allows(w, actor)))
            actor->state = ACTOR_READY;
    }
}

static const struct actor *find_starved(const struct world *w)
{
    for (size_t i = 0; i < w->living.count; i++)
        if (w->living.at[i]->state == ACTOR_BLOCKED && w->living.at[i]->wait.lacks)
            return w->living.at[i];
    return NULL;
}

static void stop_blocked(struct world *w)
{
    const struct actor *starved = find_starved(w);
    char list[200] = "";
    for (size_t i = 0, count = w->living.count; i < count && strlen(list) < sizeof list - 20; i++)
        sprintf(list + strlen(list), "%s%u",
                !i              ? ""
                : i + 1 < count ? ", "
                                : " and ",
                w->living.at[i]->id);
    if (starved)
        world_stop(w, starved, BRANCH_STARVED, "thread %u waits for %s, which was never recorded",
                   starved->id, starved->wait.lacks);
    else
        world_stop(w, w->living.at[w->living.count - 1], BRANCH_DEADLOCKED,
                   w->living.count > 1
                       ? "deadlock: threads %s all wait, and none is left to wake them"
                       : "deadlock: thread %s waits, and none is left to wake it",
                   list);
}

static void give_up_hold(struct world *w)
{
    w->held = NULL;
    w->outcome->hold_failed = true;
}

/* Nobody can run, or all only spin. Returns false if nothing will change that. */
static bool pass_time(struct world *w)
{
    w->idle_turns = 0;
    uint64_t deadline = FOREVER;
    for (size_t i = 0; i < w->living.count; i++)
        if (w->living.at[i]->state == ACTOR_BLOCKED)
            deadline = min_u64(deadline, w->living.at[i]->wait.deadline);
    if (deadline != FOREVER) {
        w->now = max_u64(w->now, deadline);
        return true;
    }
    if (w->held) {
        give_up_hold(w);
        return true;
    }
    for (size_t i = 0; i < w->living.count; i++)
        if (signals_arrive(w, w->living.at[i], true))
            return true;
    return false;
}

static bool must_stop(struct world *w)
{
    const struct actor *last = w->actors.at[w->outcome->thread - 1], *starved = find_starved(w);
    uint64_t limit = w->request->limit;
    if (last->state == ACTOR_ENDED)
        last = w->living.at[0];
    if (*w->is_interrupted)
        world_stop(w, last, BRANCH_INTERRUPTED, "it was interrupted");
    else if (w->outcome->spent >= limit && starved)
        world_stop(w, starved, BRANCH_AT_LIMIT,
                   "after %" PRIu64
                   " instructions, thread %u still waits for %s, which was never recorded",
                   limit, starved->id, starved->wait.lacks);
    else if (w->outcome->spent >= limit)
        world_stop(w, last, BRANCH_AT_LIMIT,
                   "thread %u seems to be in an endless loop: it is still running after %" PRIu64
                   " instructions",
                   last->id, limit);
    return w->outcome->end != BRANCH_ENDED;
}

static void schedule(struct world *w)
{
    while (!w->running && w->living.count && !must_stop(w)) {
        if (w->idle_turns >= IDLE_TURNS)
            pass_time(w);
        const struct position *pin = &w->request->alteration->pin;
        if (w->held && pin->thread <= w->thread_count &&
            actor_of(w, pin->thread)->count > pin->count + ASTRAY_INSNS)
            give_up_hold(w);
        wake_those_due(w);
        bool any = false;
        for (size_t i = 0; i < w->living.count; i++)
            any |= can_run(w, w->living.at[i]);
        while (w->turn < w->living.count &&
               (!can_run(w, w->living.at[w->turn]) || w->living.at[w->turn]->is_quiet))
            w->turn++;
        if (!any && !pass_time(w)) {
            stop_blocked(w);
        } else if (w->caller && can_run(w, w->caller) && !w->caller->wait.has_yielded) {
            w->running = give_turn(w, w->caller);
        } else if (w->turn < w->living.count) {
            w->running = give_turn(w, w->living.at[w->turn++]);
        } else {
            w->turn = 0;
            w->running = run_quiet_ones(w);
        }
    }
}

bool turns_ask(void *world, struct rt_thread *rt)
{
    struct world *w = world;
    struct actor *actor = rt->id - 1 < w->actors.count ? w->actors.at[rt->id - 1] : NULL;
    struct rt_steering *s = &rt->steering;
    if (!actor || actor->state == ACTOR_ENDED || w->outcome->end != BRANCH_ENDED)
        return false;
    bool is_new = !actor->rt, had_turn = is_new || s->has_turn;
    uint64_t done = is_new ? 0 : rt->count - actor->count + ASK_INSNS;
    actor->rt = rt;
    actor->count = rt->count;
    w->outcome->spent += done;
    if (actor->state != ACTOR_RUNNING) {
        if (w->absent && !--w->absent)
            schedule(w);
        return false;
    }
    w->now += had_turn ? done : 0;
    actor->is_quiet =
        s->ask == ASK_TURN && rt->count - s->last_sync >= QUIET_INSNS && !w->request->is_serial;
    if (had_turn && s->ask != ASK_TURN && w->outcome->spent - w->turn_began < TURN_INSNS &&
        w->outcome->spent < w->request->limit) {
        if (proceed(w, actor))
            return false;
    } else {
        actor->state = ACTOR_READY;
        w->idle_turns = 0;
    }
    bool ends_round = !--w->running;
    schedule(w);
    return ends_round && w->running > 1;
}
