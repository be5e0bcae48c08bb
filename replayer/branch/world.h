/* What stands in for the kernel and the outside while a branch runs. Private to this folder.
 *
 * Every system call passes world_note, which is all that changes the state. It sees the whole
 * recording once, to learn what the outside said; then, afresh, the parent's calls before the cut;
 * and then the branch's own, each after world_serve has worked out its result.
 *
 * A world lives in a process of its own, and is never freed. Nothing in it depends on real time or
 * on the real scheduler, so a branch repeats. */
#ifndef REPLAYER_BRANCH_WORLD_H
#define REPLAYER_BRANCH_WORLD_H

#include "recorder/revive.h"
#include "replayer/branch/contents.h"
#include "replayer/branch/rebuild.h"

#define FOREVER UINT64_MAX

/* A thread that is this far past where the recording did something is not going to do it. */
enum { ASTRAY_INSNS = 20000000 };

struct arrival {
    const struct call *call; /* a read or an accept */
    uint64_t void_from;      /* the file's, at the time */
    bool is_own;             /* the program had written some of these bytes */
};

/* What the recording got through one open file description. */
struct source {
    uint32_t file, object; /* the trace's ids */
    bool has_peer;         /* another process had it too */
    VEC(struct arrival) arrivals;
    size_t next;
    uint64_t taken; /* of the next one's bytes */
};

/* A pipe, one way of a pair of sockets, or an eventfd, that only this process has. */
struct channel {
    VEC(uint8_t) bytes;
    size_t start;
    uint64_t owed; /* bytes that were read before the cut, though their write returned after it */
    bool has_reader, has_writer;
    bool is_counter, is_semaphore;
    int64_t counter;
    uint64_t writes;

    bool has_messages;      /* a read takes the whole of one write, and no more */
    VEC(uint64_t) messages; /* their sizes */
    size_t next_message;
    uint64_t owed_messages; /* in place of `owed` */
};

struct interest {
    int fd;
    uint32_t events;
    uint64_t name, data;
    uint64_t reported; /* for an edge: 1 + its channel's `writes` by then */
};

struct description {
    unsigned users;
    uint64_t name; /* the same in the recording and the branch */
    uint32_t flags, file;
    uint64_t offset;
    struct node *node;
    struct source *source;
    struct channel *in, *out;
    VEC(struct interest) interests;
};

struct descriptor {
    struct description *description;
    bool closes_on_exec;
};

enum actor_state { ACTOR_ENDED, ACTOR_READY, ACTOR_RUNNING, ACTOR_BLOCKED };

struct outside_signal {
    int signal;
    uint64_t ordinal, calls, distance;
    const struct call *interrupted; /* or NULL */
};

/* A thread. */
struct actor {
    uint32_t id;
    int32_t tid;
    enum actor_state state;
    struct rt_thread *rt; /* NULL until it first asks */
    uint64_t count;       /* when it last asked */
    bool is_quiet;        /* it has been computing by itself */

    /* About the question that it is asking; a blocked thread's is put again when it wakes. */
    struct wait {
        bool has_begun, timed_out, was_woken, has_yielded;
        uint64_t since, deadline, futex, ticket, signals;
        uint32_t bits;
        int interrupted_by;
        const struct call *interrupted_as; /* in the recording; or NULL */
        struct rt_order_key *order;
        char *lacks; /* the input that it waits for, if that was never recorded */
    } wait;

    uint64_t mask, pending;
    VEC(uint64_t) handler_masks;
    stack_t signal_stack;
    uint64_t calls, call_count; /* those that the schedule does not decide; the count at the last */
    uint64_t taken[SIGNAL_COUNT];
    VEC(struct outside_signal) signals;
    size_t next_signal;

    uint64_t met_until; /* in the recording, the count after its latest meeting (peers.c) */

    size_t next_mark, next_result, next_unseen; /* indices of its recorded readings */
    size_t next_identity;
    uint8_t *clock; /* the kernel's clock pages as it last saw them */
    struct range clock_seen;
};

struct world {
    const struct branch_request *request;
    const struct trace *parent;
    struct branch_outcome *outcome;
    const volatile bool *is_interrupted;
    const struct logbook *recorded;
    const struct logbook *book; /* that of the calls being noted; NULL for the branch's own */
    bool is_learning;
    const struct trace_process *process;
    struct trace_writer *writer;
    struct supervisor *supervisor;
    struct rt_guidance *guidance;
    uint32_t file_count, thread_count; /* of the new trace */

    /* Learnt. */
    struct map answers, sources, nodes, nodes_by_path, clock_sites;
    VEC(struct node *) all_nodes;
    uint64_t first_break;

    VEC(struct descriptor) descriptors;
    struct map renamed; /* by name: a node, or NODE_REMOVED */
    uint64_t directory; /* its name */
    region_vec regions;
    struct map objects, shared_lines;
    uint64_t printed; /* bytes of standard output */
    uint64_t program_break;
    struct description *mapping; /* what the latest mmap maps */
    struct kernel_action actions[SIGNAL_COUNT];
    uint64_t pending;

    VEC(struct actor *) actors; /* by id, less 1; NULL for those of other processes */
    VEC(struct actor *) living;
    size_t turn;                       /* the index in `living` of the next to be offered it */
    unsigned running, absent;          /* the first threads all ask before any runs */
    uint64_t now, turn_began, tickets; /* ticks of virtual time; the outcome's `spent` */
    double ticks_per_ns;
    uint64_t counter, counter_read_at, random;
    bool has_clock;       /* its pages hold a reading */
    uint32_t clock_shown; /* the thread whose `clock` they equal, or 0 */
    uint64_t handoffs, lapses;
    unsigned idle_turns; /* in a row, that a thread gave up at once */
    uint64_t *instances; /* of each detour so far, and then of the hold */
    struct actor *held, *caller;
    uint8_t *loaded; /* what the hold's range held, until its thread goes on */
};

enum service {
    SERVED,      /* the call has its result */
    WAITS,       /* the actor is blocked, or has given up its turn */
    PERFORMS,    /* the real kernel is to make it */
    SUBSTITUTES, /* likewise the thread's `instead` */
    RESTARTS,
    STOPPED, /* the branch is over */
    NOT_MINE,
};

static inline uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15 + 1;
    return hash ^ hash >> 29;
}

static inline enum service served(struct call *call, int64_t result)
{
    call->made.result = result;
    return SERVED;
}

/* world.c */

void world_learn(struct world *w);
/* Notes the parent's calls before the cut. */
void world_catch_up(struct world *w, const struct logbook *parent, const struct cut *cut);
void world_note(struct world *w, const struct call *call);
enum service world_serve(struct world *w, struct actor *actor, struct call *call);
enum service world_stop(struct world *w, const struct actor *actor, enum branch_end end,
                        const char *format, ...) __attribute__((format(printf, 4, 5)));
/* Stops at a file whose node lacks writes. */
enum service world_forget(struct world *w, const struct actor *actor, const struct description *d);
/* What a call read or wrote at an address: from its pieces, or from the branch's memory. */
bool call_peek(const struct world *w, const struct call *call, enum trace_event_kind kind,
               uint64_t address, void *bytes, size_t size);
/* The hash of what it read there; of a string, if `size` is 0. */
uint64_t call_hash(const struct world *w, const struct call *call, uint64_t address, size_t size);
/* The string that it read there, or NULL if that is not known. */
const char *call_string(const struct world *w, const struct call *call, uint64_t address);
/* A string in the branch's memory. It lasts until the next call. */
const char *world_string(const struct world *w, uint64_t address);

/* answers.c: the results of recorded calls, by what was asked. */

/* The recorded call that answers this one, or NULL. `skip` looks further along. */
const struct call *answers_peek(const struct world *w, const struct call *call, size_t skip);
/* The same, and uses it up. While learning, adds the call and returns it. */
const struct call *answers_take(struct world *w, const struct call *call);
/* The last that asked the same, even if it is used up; or NULL. */
const struct call *answers_last(const struct world *w, const struct call *call);
/* Gives a call that one's result, and its outputs at the call's own addresses. */
enum service answers_repeat(struct world *w, struct call *call, const struct call *answer);
/* Blocks the actor for as long as the answer took. False once that has passed. */
bool answers_wait(struct world *w, struct actor *actor, const struct call *answer);
enum service answers_serve(struct world *w, struct actor *actor, struct call *call);

/* descriptors.c */

struct opening {
    uint64_t name, path; /* the address of the path */
    uint32_t flags;
};

/* Whether a call opens a file by its name. */
bool call_opens(const struct world *w, const struct call *call, struct opening *opening);
void descriptors_begin(struct world *w);
struct description *description_of(const struct world *w, int64_t fd);
uint64_t name_of_path(const struct world *w, const struct call *call, int64_t directory,
                      uint64_t path);
/* For messages. */
const char *description_path(const struct world *w, const struct description *d);
/* Gives it a file in the trace, if it has none. */
uint32_t description_file(struct world *w, struct description *d);
void descriptors_note(struct world *w, const struct call *call, const struct call *answer);
enum service descriptors_serve(struct world *w, struct actor *actor, struct call *call);

/* paths.c */

struct node *node_named(struct world *w, uint64_t name);
/* Whether the program has made the file (1), removed it (-1), or neither. */
int path_fate(const struct world *w, uint64_t name);
void path_created(struct world *w, uint64_t name);
void paths_note(struct world *w, const struct call *call);
enum service paths_serve(struct world *w, struct actor *actor, struct call *call);

/* transfers.c */

void transfers_note(struct world *w, const struct call *call);
enum service transfers_serve(struct world *w, struct actor *actor, struct call *call);
/* The next arrival that is data, an end or an error; or NULL. */
const struct arrival *source_next(const struct source *source);
bool channel_is_readable(const struct channel *channel);
bool channel_is_writable(const struct channel *channel);

/* polls.c */

void polls_note(struct world *w, const struct call *call);
enum service polls_serve(struct world *w, struct actor *actor, struct call *call);

/* peers.c */

/* The memory is filled, and not yet altered. */
void peers_begin(struct world *w, const struct cut *cut);
/* Before a read has taken its arrival. */
void peers_note(struct world *w, const struct call *call, const struct call *answer);
enum service peers_serve(struct world *w, struct actor *actor, struct call *call);

/* addresses.c */

void addresses_note(struct world *w, const struct call *call);
enum service addresses_serve(struct world *w, struct actor *actor, struct call *call);
void addresses_mapped(void *world, struct trace_mapping *mapping);
/* Whether it maps a file that the trace does not hold. */
bool region_is_lost(const struct world *w, const struct region *region);

/* threads.c */

/* Makes it, with its parent's signal mask, if need be. */
struct actor *actor_of(struct world *w, uint32_t id);
enum service threads_serve(struct world *w, struct actor *actor, struct call *call);
/* A span of time in the branch's memory, in ticks; `unit` is the nanoseconds of its second word. */
uint64_t ticks_at(const struct world *w, uint64_t address, uint64_t unit);
/* For a wait that has its result: stores what is left of its time-out, if the kernel would.
 * `recorded` is the same wait in the recording, or NULL. */
void tell_time_left(const struct world *w, const struct actor *actor, const struct call *call,
                    const struct call *recorded);

/* signals.c */

void signals_begin(struct world *w);
void signals_note(struct world *w, const struct call *call);
enum service signals_serve(struct world *w, struct actor *actor, struct call *call);
void signal_send(struct world *w, struct actor *actor, int signal);
/* For a call that waits with the signal mask at `mask`. If that lets a signal in, the call is to
 * fail with EINTR by way of SUBSTITUTES. */
bool signals_unmask(struct world *w, struct actor *actor, struct call *call, uint64_t mask);
/* Sends what is due to a thread that is asking; with `anyway`, its next one from outside. */
bool signals_arrive(struct world *w, struct actor *actor, bool anyway);
/* The count at which the next is due, or FOREVER. */
uint64_t signals_due_at(const struct actor *actor);

/* clock.c */

void clock_learn(struct world *w);
void clock_catch_up(struct world *w, const struct logbook *parent, const struct cut *cut);
/* All threads share the clock's pages. Makes them what this one last saw. */
void clock_show(struct world *w, const struct actor *actor);
enum service clock_on_hook(struct world *w, struct actor *actor);
void clock_on_result(struct world *w, struct actor *actor);
uint64_t world_random(struct world *w);

/* order.c */

void order_plan(struct world *w, const struct logbook *parent, const struct cut *cut);
enum service order_wait(struct world *w, struct actor *actor);
/* Whether a waiting thread may look again. It gives up an order that the branch has left. */
bool order_allows(struct world *w, struct actor *actor);

/* detours.c */

void detours_catch_up(struct world *w, const struct logbook *parent, const struct cut *cut);
bool detours_hook(void *world, uint64_t address);
enum rt_verdict detours_on_hook(struct world *w, struct actor *actor);

/* turns.c */

bool turns_ask(void *world, struct rt_thread *rt);
/* Blocks it until something wakes it, or for this many ticks from when it first did. */
enum service actor_block(struct world *w, struct actor *actor, uint64_t ticks);
/* Blocks it for good, in want of input that was never recorded. */
enum service actor_starve(struct world *w, struct actor *actor, const char *what);
/* Ends its turn; the next time, returns false instead. */
bool actor_yield(struct actor *actor);
/* Has every blocked thread look again. */
void actors_stir(struct world *w);

#endif
