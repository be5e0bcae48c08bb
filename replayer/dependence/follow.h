/* Following the parallel run, to gather evidence against its reads.
 *
 * A read is a suspect if locks or atomics alone decided its writer, or if it found a value that the
 * sequential run overwrites unread or gets from another line. That is no fault yet: reductions and
 * work queues are full of such reads. So each one tags its value, and tags follow data through
 * registers and memory to where it can be compared: a store, a result that is read after the
 * threads have met, or the output. docs/dependences.md gives the rules. */
#ifndef REPLAYER_DEPENDENCE_FOLLOW_H
#define REPLAYER_DEPENDENCE_FOLLOW_H

#include "replayer/dependence/crossing.h"
#include "replayer/dependence/reference.h"

enum read_kind {
    READ_PLAIN,
    READ_HANDED,    /* written by another thread in the same phase */
    READ_CONTESTED, /* of a word that several threads write in this phase */
    READ_EARLY,     /* of a value that the sequential run holds there but never reads */
    READ_SETTLED,   /* of a word that several wrote in an earlier phase */
};

/* One load or store. */
struct instance {
    struct position at;
    uint64_t address, value;
    struct cell cell;
    uint32_t line;
    uint8_t size;
    bool is_float;
};

struct read {
    struct instance load;
    struct position writer; /* thread 0 if there was none */
    uint32_t writer_line;
    uint32_t serial;
    uint32_t twin; /* the serial of its thread's read of the same value just before, or 0 */
    uint16_t suspect, culprit; /* 1 + an index, or 0: its own, and its word's */
    uint16_t version;          /* of the word */
    uint8_t kind;
    bool is_foreign;   /* another thread of the same phase wrote it */
    bool is_displaced; /* the sequential run never reads it at this line from that writer's */
};

/* A read, and the store that shows it to be at fault. */
struct evidence {
    uint64_t count;
    struct read read;
    struct instance store;
    struct position rival; /* the store that it overlooked, if any */
};

enum evidence_kind {
    LOST_UPDATE, /* a store of the word made from it, after another thread's */
    STALE_CHECK, /* likewise, but it was only tested */
    ESCAPED,     /* a value made from it stands where the sequential run never has it... */
    HANDED_OUT,  /* ...and that is the value itself, give or take, at an address of its own */
    MISPLACED,   /* any wrong store that it had a part in, if only by its address */
    DISPLACED,   /* it has another writer, and goes into shared data */
    EVIDENCE_KINDS,
};

/* All the reads of one variable by one line from one other. */
struct suspect {
    uint64_t label; /* a bit, or 0 if there are too many suspects */
    uint64_t count;
    struct read example; /* the first that crossed threads, preferring a value that is wrong */
    int example_rank;
    uint8_t kinds;   /* bits 1 << enum read_kind */
    bool updates;    /* its thread then updates the word, from the value that it read */
    bool is_pointer; /* as judged from the first few of its values that are not zero */
    uint8_t samples;
    struct evidence evidence[EVIDENCE_KINDS];
    uint32_t results; /* how many it is blamed for */
};

/* How a line updates words that cross threads. */
struct updater {
    uint64_t updates, steady; /* the latter add what the one before did */
    uint64_t step;
};

/* It nearly always adds one step, so any order of the threads sees the same values. */
static inline bool updater_counts(struct updater updater)
{
    return 2 * updater.steady > updater.updates;
}

/* A value that several threads made, in an order that matters, as it was read afterwards. */
struct result {
    struct read read;
    uint32_t suspect;
};

/* Bytes of standard output or error that tags reached. */
struct tainted {
    uint64_t offset, size, labels;
};

struct evidences {
    VEC(struct suspect) suspects;
    VEC(struct updater) updaters; /* by line, from 0 */
    VEC(struct result) results;
    VEC(struct tainted) tainted[2]; /* by stream, from 0 */
    uint64_t written[2];
    bool is_partial; /* memory ran short */
};

int follow_run(struct run *run, struct table *crossing, const struct reference *reference,
               struct evidences *found, struct error *err);
void evidences_free(struct evidences *found);

static inline struct updater evidences_updater(const struct evidences *found, uint32_t line)
{
    return line < found->updaters.count ? found->updaters.at[line] : (struct updater){0};
}

/* The rest is for follow.c and suspect.c. */

enum {
    TAG_MERGED = 1,   /* it combines several instances of a suspect */
    TAG_BLAMED = 2,   /* it has been found wrong already */
    TAG_FLOAT = 4,    /* it has been through floating-point arithmetic... */
    TAG_INEXACT = 8,  /* ...or comes from a reduction that rounds in another order */
    TAG_POINTER = 16, /* it is, or was reached through, a pointer that a suspect read */
};

/* All zero is none. */
struct tag {
    uint64_t labels; /* of all the suspects behind it, by data or by address */
    uint32_t serial; /* of the latest read behind it by data... */
    uint8_t use;     /* ...and how that enters it */
    uint8_t flags;
    bool is_suspect; /* that read is */
    uint8_t bytes;   /* in memory: those of the word that it is for */
};

enum { KEPT_READS = 1 << 18, RECENT_WORDS = 128 };

struct follower_thread {
    struct tag tags[SLOT_COUNT];
    uint64_t tagged; /* a bit for each that is not none */
    /* Until the paths of a condition meet, all that it governs has the labels behind it. */
    uint64_t governing;
    const struct site *join;
    size_t join_depth;
    /* By address: its latest read of a word, the latest that it tested, and its latest store. */
    struct recent {
        uint32_t loaded, tested;
        uint64_t stored_address, stored_count;
    } recent[RECENT_WORDS];
};

struct follower {
    struct run *run;
    struct table *crossing, *words, *tags;
    const struct reference *reference;
    struct evidences *found;
    struct follower_thread **threads, *thread;
    struct read *reads; /* a ring, by serial */
    uint32_t serial;
    uint64_t update_labels;              /* of the suspects that update */
    struct map suspects;                 /* by a hash: 1 + an index */
    const struct trace_mapping *mapping; /* the last that a value pointed into */
    struct position at;
};

/* The bytes of the word at `at` that an access covers. */
static inline uint8_t bytes_of_word(uint64_t at, uint64_t address, uint64_t size)
{
    return low_bytes(min_u64(address + size - at, WORD_BYTES)) &
           ~low_bytes(address - min_u64(address, at));
}

/* What is known of a word that crosses threads. */
struct word {
    uint64_t count : 44, thread : 20; /* these four are of its last store */
    uint32_t line, phase;
    uint32_t value;
    uint32_t cleared_line; /* one whose reads of that value are above suspicion */
    uint16_t version;
    uint16_t blamed,
        culprit; /* suspects, plus 1: for the wrong value that it holds; for its result */
    uint8_t use; /* of all its updates in that phase */
    bool is_contested : 1, is_carried : 1, was_handed_out : 1, is_float : 1;
    uint8_t bytes : 4;   /* those that its last store covered */
    bool is_unknown : 1; /* the kernel or plumbing wrote it last */
};

/* `tag` is that of the memory, and becomes that of the value. */
void suspect_load(struct follower *f, struct access access, bool is_float, struct tag *tag);
/* `tag` is the value's, and becomes that of the memory. */
void suspect_store(struct follower *f, struct access access, struct tag address, struct tag *tag);
/* Returns the label that a branch on it passes to what it governs, if any. */
uint64_t suspect_test(struct follower *f, struct tag tag);
/* For a store by the kernel or by plumbing. */
void suspect_forget(struct follower *f, uint64_t address, uint64_t size);
/* The read behind a tag; NULL if there is none, or it is too long ago. */
struct read *follower_read(struct follower *f, uint32_t serial);

#endif
