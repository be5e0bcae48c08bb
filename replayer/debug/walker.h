/* Moving a place in one thread by instructions and by calls, in one direction. Private to step.c
 * and skip.c. Unless they say otherwise, the functions return an enum step_outcome, or -1. */
#ifndef REPLAYER_DEBUG_WALKER_H
#define REPLAYER_DEBUG_WALKER_H

#include "replayer/debug/lines.h"
#include "replayer/debug/search.h"
#include "replayer/debug/step.h"
#include "replayer/debug/units.h"

/* A thread just before one instruction. */
struct footprint {
    uint64_t pc, sp;
};

struct walker {
    struct inspector *in;
    struct error *err;
    uint32_t thread;
    uint64_t count, end;
    size_t hidden; /* as in a view */
    /* Footprints from `trail_start` on. One replay lays many, for either direction. */
    bool backward;
    uint64_t trail_start;
    VEC(struct footprint) trail;
};

enum transfer { GOES_ON, CALLS, RETURNS };

/* What is known of an instruction from the files. */
struct spot {
    struct footprint print;
    const struct module *module;
    enum transfer transfer;
    uint8_t length; /* 0 if it cannot be decoded */
    bool has_symbol, is_entry;
    bool ends_signal; /* it is in the code that returns from a handler */
    struct statement statement;
    size_t depth;  /* 1 in a function with debug information, and 1 more for each inlined call */
    size_t folded; /* inlined calls that it no longer counts */
    void *functions[SCOPES_MAX];
};

/* Returns 0 or -1. */
int walker_spot(struct walker *w, uint64_t count, struct spot *spot);
/* Fills in a spot that has only a module and a footprint, whether or not the thread ran it. */
void walker_describe(const struct walker *w, struct spot *spot);
/* Whether a signal handler begins at a count, which walker_spot has been asked about. */
bool walker_enters_handler(const struct walker *w, uint64_t count);

/* One instruction forwards or backwards, and on through any signal handler that runs then. */
int walker_advance(struct walker *w, struct spot *spot);
int walker_retreat(struct walker *w, struct spot *spot);
/* Only the second part of walker_advance. */
int walker_pass_handlers(struct walker *w, struct spot *spot);

/* Moves past the return that pops `slot` or, backwards, to the call that pushed it. */
int walker_leave(struct walker *w, uint64_t slot);
/* The same backwards, but faster if the call was recent. */
int walker_back_to_call(struct walker *w, uint64_t slot);

/* Code to reach before a frame returns. */
struct goal {
    const struct target *targets;
    size_t count;
    uint64_t slot;      /* of the frame's return address; 0 if it has none that is known */
    bool only_in_frame; /* not in what it calls */
};

/* Moves forwards to the goal, and returns STEP_SAME_FRAME and the target; or does as walker_leave
 * does, if that ends sooner. */
int walker_reach(struct walker *w, const struct goal *goal, size_t *target);
/* Moves backwards to where the frame itself was at the goal. Returns 1; or stays, and returns 0 if
 * it never was or the stack does not tell; or -1. */
int walker_reach_back(struct walker *w, const struct goal *goal);
/* Moves to the nearest instruction that a function now on the stack runs with its
 * stack pointer above `slot`. Returns 1, 0 if there is none, or -1. */
int walker_find_frames_above(struct walker *w, uint64_t slot);

#endif
