/* Passing many instructions of one frame at the speed of replay, where a step would otherwise look
 * at each: the loops of an inlined call, or of one line. */
#ifndef REPLAYER_DEBUG_SKIP_H
#define REPLAYER_DEBUG_SKIP_H

#include "replayer/debug/walker.h"

/* Whether the step would go past an instruction of the frame, and learn nothing there. The spot has
 * no stack pointer. */
typedef bool skip_test(const struct walker *w, const void *step, struct spot spot);

/* From `spot`, which is where the walker is, and no call or return: passes the instructions that
 * `is_dull` holds for, with all that they call. Forwards it ends on the first other one; backwards,
 * just after it. It updates the spot, and returns as walker_leave does, or STEP_SAME_FRAME.
 * It stays if the spot itself is not dull, or the files tell too little. */
int skip_dull_code(struct walker *w, struct spot *spot, skip_test *is_dull, const void *step);

#endif
