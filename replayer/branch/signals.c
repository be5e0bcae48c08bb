/* Signals. The real kernel keeps actions and masks, and delivers; here they are followed only to
 * set them up at the cut. What the program sends to itself is sent. What came from outside comes
 * again after as many system calls and instructions, and nothing is sent there. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

static bool is_signal(uint64_t number)
{
    return (uint32_t)number - 1 < SIGNAL_COUNT;
}

void signals_begin(struct world *w)
{
    const struct trace_space *space = &w->recorded->trace->spaces[w->recorded->lineage.at[0] - 1];
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
        w->actions[signal - 1] = (struct kernel_action){
            .handler = space->ignored_signals & SIGNAL_BIT(signal) ? (uint64_t)SIG_IGN : 0};
    w->pending = 0;
    for (size_t i = 0; i < w->actors.count; i++) {
        struct actor *a = w->actors.at[i];
        if (a)
            *a = (struct actor){a->id, .mask = space->blocked_signals, .signals = a->signals};
    }
}

static struct actor *actor_with_tid(const struct world *w, int64_t tid)
{
    const struct trace *trace = w->book ? w->book->trace : NULL;
    for (size_t i = w->actors.count; i--;) {
        struct actor *a = w->actors.at[i];
        if (a && (trace ? i < trace->thread_count && trace->threads[i].tid == tid
                        : a->state != ACTOR_ENDED && a->tid == tid))
            return a;
    }
    return NULL;
}

static void note_handler(struct world *w, struct actor *actor, const struct call *call)
{
    int signal = (int)call->made.args[0];
    struct kernel_action *action = &w->actions[signal - 1];
    static const uint64_t provoked = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
                                     SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGPIPE);
    if (w->is_learning && !((actor->pending | w->pending | provoked) & SIGNAL_BIT(signal))) {
        bool interrupts =
            call > w->book->threads[call->thread - 1].calls.at && call[-1].made.result == -EINTR &&
            call[-1].made.number != SYS_rt_sigreturn && call[-1].count + 1 == call->count;
        *VEC_PUSH(&actor->signals) =
            (struct outside_signal){signal, actor->taken[signal - 1], actor->calls,
                                    call->count - actor->call_count, interrupts ? call - 1 : NULL};
    }
    actor->taken[signal - 1]++;
    while (actor->next_signal < actor->signals.count && !w->is_learning) {
        const struct outside_signal *next = &actor->signals.at[actor->next_signal];
        if (next->ordinal >= actor->taken[next->signal - 1])
            break;
        actor->next_signal++;
    }
    *(actor->pending & SIGNAL_BIT(signal) ? &actor->pending : &w->pending) &= ~SIGNAL_BIT(signal);
    *VEC_PUSH(&actor->handler_masks) = actor->mask;
    actor->mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal));
    action->handler = action->flags & SA_RESETHAND ? 0 : action->handler;
}

static void note_mask(const struct world *w, struct actor *actor, const struct call *call)
{
    uint64_t set;
    int how = (int)call->made.args[0];
    if (call_peek(w, call, EVENT_INPUT, call->made.args[1], &set, sizeof set))
        actor->mask = how == SIG_BLOCK     ? actor->mask | set
                      : how == SIG_UNBLOCK ? actor->mask & ~set
                                           : set;
}

static bool is_ignored(const struct world *w, int signal)
{
    static const uint64_t harmless =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT) |
        SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    uint64_t handler = w->actions[signal - 1].handler;
    return handler == (uint64_t)SIG_IGN || (!handler && harmless & SIGNAL_BIT(signal)) ||
           signal == SIGSTOP;
}

static bool stays_pending(const struct world *w, const struct actor *actor, uint64_t signal)
{
    return is_signal(signal) && (actor->mask & SIGNAL_BIT(signal) || !is_ignored(w, (int)signal));
}

/* Only before the cut: what is sent and not yet taken is sent again. */
static void note_past(struct world *w, struct actor *actor, const struct call *call)
{
    const uint64_t *args = call->made.args;
    struct actor *target;
    switch (call->made.number) {
    case SYS_rt_sigprocmask:
        note_mask(w, actor, call);
        break;
    case SYS_sigaltstack:
        call_peek(w, call, EVENT_INPUT, args[0], &actor->signal_stack, sizeof(stack_t));
        break;
    case SYS_clone:
    case SYS_clone3:
        for (size_t i = 0; i < w->book->trace->thread_count; i++)
            if (w->book->trace->threads[i].tid == call->made.result)
                actor_of(w, i + 1)->mask = actor->mask;
        break;
    case SYS_kill:
        if ((!(int)args[0] || (int)args[0] == w->process->pid) && stays_pending(w, actor, args[1]))
            w->pending |= SIGNAL_BIT(args[1]);
        break;
    case SYS_tkill:
    case SYS_tgkill:
        args += call->made.number == SYS_tgkill;
        if ((target = actor_with_tid(w, (int)args[0])) && stays_pending(w, target, args[1]))
            target->pending |= SIGNAL_BIT(args[1]);
        break;
    case SYS_rt_sigtimedwait:
        if (is_signal(call->made.result)) {
            actor->pending &= ~SIGNAL_BIT(call->made.result);
            w->pending &= ~SIGNAL_BIT(call->made.result);
        }
        break;
    default:
        break;
    }
}

void signals_note(struct world *w, const struct call *call)
{
    struct actor *actor = actor_of(w, call->thread);
    const uint64_t *args = call->made.args;
    uint64_t number = call->made.number;
    if (number == CALL_SIGNAL) {
        if (is_signal(args[0]))
            note_handler(w, actor, call);
        return;
    }
    if (number != SYS_futex && number != SYS_sched_yield && number != SYS_rt_sigsuspend &&
        (call->made.result != -EINTR || number == SYS_rt_sigreturn)) {
        actor->calls++;
        actor->call_count = call->count;
    }
    if (number == SYS_rt_sigreturn && actor->handler_masks.count)
        actor->mask = actor->handler_masks.at[--actor->handler_masks.count];
    else if (number == SYS_rt_sigaction && !call->made.result && is_signal(args[0]) && args[1])
        call_peek(w, call, EVENT_INPUT, args[1], &w->actions[(int)args[0] - 1], sizeof *w->actions);
    else if (w->book && call->made.result >= 0)
        note_past(w, actor, call);
}

static bool blocks(const struct world *w, const struct actor *actor, int signal)
{
    uint64_t blocked, pending;
    revived_signal_sets(w->supervisor, actor->rt, &blocked, &pending);
    return blocked & SIGNAL_BIT(signal);
}

/* A thread that is new, or was running, gets it when it next asks. */
void signal_send(struct world *w, struct actor *actor, int signal)
{
    if (!actor->rt) {
        actor->pending |= SIGNAL_BIT(signal);
        return;
    }
    bool is_blocked = blocks(w, actor, signal);
    if (signal == SIGSTOP || (!is_blocked && is_ignored(w, signal)))
        return;
    revived_signal(w->supervisor, actor->rt, signal);
    if (!is_blocked && actor->rt->steering.ask == ASK_CALL)
        actor->wait.interrupted_by = signal;
    if (actor->state == ACTOR_BLOCKED)
        actor->state = ACTOR_READY;
}

static void send_to_process(struct world *w, struct actor *sender, int signal)
{
    struct actor *taker = blocks(w, sender, signal) ? NULL : sender;
    for (size_t i = 0; !taker && i < w->living.count; i++) {
        struct actor *a = w->living.at[i];
        taker = a->rt && (a->wait.signals & SIGNAL_BIT(signal) || !blocks(w, a, signal)) ? a : NULL;
    }
    if (taker)
        signal_send(w, taker, signal);
    else
        revived_signal(w->supervisor, NULL, signal);
}

uint64_t signals_due_at(const struct actor *actor)
{
    if (actor->next_signal == actor->signals.count)
        return FOREVER;
    const struct outside_signal *next = &actor->signals.at[actor->next_signal];
    if (actor->calls != next->calls)
        return actor->calls > next->calls ? 0 : FOREVER;
    return next->interrupted ? FOREVER : actor->call_count + next->distance;
}

bool signals_arrive(struct world *w, struct actor *actor, bool anyway)
{
    for (int signal = 1; (actor->pending || w->pending) && signal <= SIGNAL_COUNT; signal++) {
        bool to_thread = actor->pending & SIGNAL_BIT(signal),
             to_process = w->pending & SIGNAL_BIT(signal);
        actor->pending &= ~SIGNAL_BIT(signal);
        w->pending &= ~SIGNAL_BIT(signal);
        if (to_thread)
            signal_send(w, actor, signal);
        if (to_process)
            send_to_process(w, actor, signal);
    }
    if (actor->next_signal == actor->signals.count || actor->rt->steering.signalled)
        return false;
    const struct outside_signal *next = &actor->signals.at[actor->next_signal];
    bool is_calling = actor->rt->steering.ask == ASK_CALL && actor->calls == next->calls &&
                      actor->rt->call.number != SYS_futex;
    if (!anyway && !is_calling && actor->count < signals_due_at(actor))
        return false;
    actor->next_signal++;
    actor->wait.interrupted_as =
        is_calling && next->interrupted && next->interrupted->made.number == actor->rt->call.number
            ? next->interrupted
            : NULL;
    actor->wait.has_begun |= actor->wait.interrupted_as != NULL;
    /* The handlers of a process that was attached to are not known. */
    if (w->actions[next->signal - 1].handler)
        signal_send(w, actor, next->signal);
    return true;
}

/* Whether one that the thread waits for is pending. With `must_act`, one that is not ignored. */
static bool has_awaited(const struct world *w, const struct actor *actor, bool must_act)
{
    uint64_t blocked, pending;
    revived_signal_sets(w->supervisor, actor->rt, &blocked, &pending);
    for (pending &= actor->wait.signals; pending; pending &= pending - 1)
        if (!must_act || !is_ignored(w, __builtin_ctzll(pending) + 1))
            return true;
    return false;
}

/* rt_sigsuspend runs the handler with that mask, and puts the thread's own back afterwards. */
bool signals_unmask(struct world *w, struct actor *actor, struct call *call, uint64_t mask)
{
    uint64_t set;
    if (!mask || !revived_read(w->supervisor, mask, &set, sizeof set))
        return false;
    actor->wait.signals = ~set;
    if (!has_awaited(w, actor, true))
        return false;
    actor->rt->steering.instead =
        (struct effects_call){.number = SYS_rt_sigsuspend, .args = {mask, sizeof set}};
    call->made.result = -EINTR;
    return true;
}

/* The kernel is asked only once it need not wait. */
static enum service serve_wait(struct world *w, struct actor *actor, struct call *call)
{
    bool suspends = call->made.number == SYS_rt_sigsuspend;
    uint64_t set;
    if (!revived_read(w->supervisor, call->made.args[0], &set, sizeof set))
        return served(call, -EFAULT);
    actor->wait.signals = suspends ? ~set : set;
    if (has_awaited(w, actor, suspends))
        return PERFORMS;
    const struct call *answer = suspends ? NULL : answers_peek(w, call, 0);
    const struct piece *told =
        answer ? logbook_piece(w->recorded, answer, EVENT_WRITE, answer->made.args[1]) : NULL;
    siginfo_t info = {0};
    if (told)
        memcpy(&info, logbook_bytes(w->recorded, told), min_u64(told->size, sizeof info));
    if (answer && answer->made.result > 0 && (info.si_pid != w->process->pid || info.si_code > 0))
        return answers_wait(w, actor, answer) ? WAITS : answers_repeat(w, call, answer);
    if (actor->wait.timed_out)
        return served(call, -EAGAIN);
    return actor_block(w, actor, suspends ? FOREVER : ticks_at(w, call->made.args[2], 1));
}

enum service signals_serve(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    uint64_t number = call->made.number;
    bool has_group = number == SYS_tgkill;
    uint64_t signal = args[1 + has_group];
    struct actor *target;
    switch (number) {
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
    case SYS_rt_sigreturn:
    case SYS_rt_sigpending:
    case SYS_sigaltstack:
        return PERFORMS;
    case SYS_pause:
        return actor_block(w, actor, FOREVER);
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return serve_wait(w, actor, call);
    case SYS_kill:
        if ((int)args[0] && (int)args[0] != w->process->pid)
            return NOT_MINE;
        if (is_signal(signal))
            send_to_process(w, actor, (int)signal);
        return served(call, 0);
    case SYS_tkill:
    case SYS_tgkill:
        if (!(target = actor_with_tid(w, (int)args[has_group])))
            return has_group && (int)args[0] == w->process->pid ? served(call, -ESRCH) : NOT_MINE;
        if (is_signal(signal))
            signal_send(w, target, (int)signal);
        return served(call, 0);
    default:
        return NOT_MINE;
    }
}
