/* From a frame to its caller, by the unwinding tables. It never guesses from frame pointers. */
#ifndef REPLAYER_DEBUG_UNWIND_H
#define REPLAYER_DEBUG_UNWIND_H

#include "replayer/debug/view.h"

/* Sets the caller's `regs`, `known` and `in_call`, and returns 1. Returns 0 if there is no caller,
 * or if the trace cannot tell, which sets the view's `cut_short`; or -1. */
int unwind_caller(struct view *view, const struct frame *frame, struct frame *caller,
                  struct error *err);

/* The frame's canonical address: the stack pointer before its call. Returns the gap, or -1. */
int unwind_frame_address(struct view *view, const struct frame *frame, uint64_t *address,
                         struct error *err);

/* Where the frame's return address is kept, or 0 if the tables do not tell. Returns 0 or -1. */
int unwind_return_slot(struct view *view, const struct frame *frame, uint64_t *slot,
                       struct error *err);

/* Whether a file's code at an address is the return from a signal handler. */
bool unwind_is_restorer(const struct image *image, uint64_t address);

#endif
