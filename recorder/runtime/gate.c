#include "recorder/runtime/gate.h"

#include "recorder/runtime/runtime.h"

static void nap(void)
{
    int64_t duration[2] = {0, 20000};
    rt_kernel(__NR_nanosleep, (uint64_t)duration, 0, 0, 0, 0);
}

static void join_writers(struct rt_gate *gate)
{
    for (;;) {
        __atomic_fetch_add(&gate->writers, 1, __ATOMIC_SEQ_CST);
        uint64_t until = __atomic_load_n(&gate->closed_until, __ATOMIC_SEQ_CST);
        if (!until || rt_now() > until)
            return;
        __atomic_fetch_sub(&gate->writers, 1, __ATOMIC_SEQ_CST);
        while (rt_now() < __atomic_load_n(&gate->closed_until, __ATOMIC_RELAXED))
            nap();
    }
}

/* The turn is named by the time at which it was taken, and lapses. */
static void take_turn(struct rt_thread *t, uint64_t *queue)
{
    t->gate_queue = queue;
    while (!t->gate_turn) {
        uint64_t since = __atomic_load_n(queue, __ATOMIC_RELAXED), now = rt_now();
        if (since && now - since < GATE_PATIENCE_TICKS)
            nap();
        else if (__sync_bool_compare_and_swap(queue, since, now))
            t->gate_turn = now;
    }
}

static void queue_for_offset(struct rt_thread *t)
{
    enum { QUEUES = sizeof t->files->gate.turns / sizeof(uint64_t) - 1 };
    uint64_t number = t->call.number;
    int fd = (int)t->call.args[0];
    if ((number == __NR_read || number == __NR_readv || number == __NR_write ||
         number == __NR_writev) &&
        fd != 1 && fd != 2 && rt_file_of(t, fd) & 1)
        take_turn(t, &t->files->gate.turns[1 + fd % QUEUES]);
}

void rt_gate_enter(struct rt_thread *t)
{
    struct rt_gate *gate = &t->files->gate;
    queue_for_offset(t);
    if (effects_maps_or_unmaps(t->call.number))
        take_turn(t, &gate->mapping_turn);
    switch (t->call.number) {
    case __NR_write:
    case __NR_writev:
    case __NR_pwrite64:
    case __NR_pwritev:
    case __NR_pwritev2:
    case __NR_sendto:
    case __NR_sendmsg:
    case __NR_sendmmsg:
        if ((int)t->call.args[0] == 1 || (int)t->call.args[0] == 2)
            take_turn(t, gate->turns);
        join_writers(gate);
        t->gate_role = GATE_WRITES;
        break;
    case __NR_exit_group:
    case __NR_execve:
    case __NR_execveat:
        gate_close(gate, nap);
        t->gate_role = GATE_CLOSES;
        break;
    default:
        break;
    }
}

void rt_gate_leave(struct rt_thread *t)
{
    struct rt_gate *gate = &t->files->gate;
    if (t->gate_turn)
        __sync_bool_compare_and_swap(t->gate_queue, t->gate_turn, 0);
    if (t->gate_role == GATE_WRITES)
        __atomic_fetch_sub(&gate->writers, 1, __ATOMIC_SEQ_CST);
    else if (t->gate_role == GATE_CLOSES)
        __atomic_store_n(&gate->closed_until, 0, __ATOMIC_RELAXED);
    t->gate_turn = 0;
    t->gate_role = GATE_OUTSIDE;
}
