/* The gate that the threads of a process pass to write, and to map memory.
 *
 * A write is logged after it returns, so a process that ended meanwhile would have output that
 * its trace lacks; whoever ends it closes the gate first. And the log knows only when a write
 * began, so writes to standard output and error go one at a time. So do the reads and
 * writes of a descriptor that has an offset, which is asked for afterwards.
 *
 * Calls that take or give up addresses go one at a time too, or the record of an unmapping could
 * follow that of another thread's new mapping in the same place.
 *
 * Every wait here is bounded: a call that blocks must not hold up what it could not have held up
 * untraced. */
#ifndef RECORDER_RUNTIME_GATE_H
#define RECORDER_RUNTIME_GATE_H

#include "recorder/runtime/arena.h"

#define GATE_PATIENCE_TICKS 300000000ULL /* about a tenth of a second */

/* Holds back new writes for a while, and waits for those under way. */
static inline void gate_close(struct rt_gate *gate, void (*nap)(void))
{
    uint64_t start = rt_now();
    __atomic_store_n(&gate->closed_until, start + 10 * GATE_PATIENCE_TICKS, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&gate->writers, __ATOMIC_SEQ_CST) &&
           rt_now() - start < GATE_PATIENCE_TICKS)
        nap();
}

#endif
