/* Bytes that pass through the kernel: from a write to a pipe or a regular file, to the read that
 * gets them, in any process of the trace. This needs only the logs. */
#ifndef REPLAYER_FLOW_RELAY_H
#define REPLAYER_FLOW_RELAY_H

#include "replayer/debug/core.h"

struct relays;

struct relays *relays_load(struct inspector *in, struct error *err);
void relays_free(struct relays *relays);

/* Some of the bytes that the system call at a position wrote, counting from its first. */
struct relay {
    struct position at;
    uint32_t space;
    struct range part;
};

typedef VEC(struct relay) relay_list;

/* Appends the writes behind a part of what the system call at `at` read. */
void relays_find(const struct relays *relays, struct position at, struct range part,
                 relay_list *found);

#endif
