/* Moving one thread by source lines and by frames, in both directions. These only work out where
 * to go; they heed no breakpoints. */
#ifndef REPLAYER_DEBUG_STEP_H
#define REPLAYER_DEBUG_STEP_H

#include "replayer/debug/lines.h"
#include "replayer/debug/view.h"

enum step_outcome {
    STEP_SAME_FRAME,
    STEP_NEW_FRAME,
    STEP_ABANDONED, /* the frame never returned: a longjmp or an exception passed over it */
    STEP_AT_LIMIT,  /* the thread's start or end came first */
};

/* To the start of the next line or, backwards, of this or the previous one. With `into`, it
 * enters functions that have lines, except those of system libraries. Returns the outcome or -1.
 * A line may start with an inlined call, so it also says how many frames to hide there. */
int step_line(struct view *view, bool into, bool backward, uint64_t *count, size_t *hidden,
              struct error *err);

/* As step_line does over calls, except that it does not stop at a lower address of its function
 * in the same frame, and so runs a loop to its end. */
int step_until(struct view *view, uint64_t *count, size_t *hidden, struct error *err);

/* To one of the sites, or past the return of the real function that holds `frame` if that comes
 * first. With `only_in_frame`, a site does not count while that function is in a call. A frame
 * with no unwinding table, as at the start of a run, sets no bound. */
int step_to_sites(struct view *view, const struct frame *frame, const struct code_sites *sites,
                  bool only_in_frame, uint64_t *count, size_t *hidden, struct error *err);

/* To the next or previous instruction of the same frame, or of its caller. */
int step_over_instruction(struct view *view, bool backward, uint64_t *count, struct error *err);

/* From a function's entry to its body. */
int step_past_prologue(struct view *view, uint64_t *count, struct error *err);

/* By one instruction, and on while that is in `code`, but over any signal handler. */
int step_out_of_code(struct view *view, struct range code, bool backward, uint64_t *count,
                     struct error *err);

/* To just after a frame's return or, backwards, just before its call. */
int step_out_of(struct view *view, const struct frame *frame, bool backward, uint64_t *count,
                struct error *err);

#endif
