/* A breakpoint's condition as tests that a lane can make (replayer/sift.h). */
#ifndef REPLAYER_DEBUG_CONDITION_H
#define REPLAYER_DEBUG_CONDITION_H

#include "replayer/debug/lines.h"
#include "replayer/sift.h"

/* Gives a condition that holds wherever `text` would stop at the site, which may be NULL. It is the
 * same as `text` if that is comparisons joined by &&, each of a general register, or of a local
 * that is in one there, with a number that its type can hold. Otherwise it always holds.
 *
 * Memory is left out on purpose. A lane has only what its own thread saw, and the shell also counts
 * what other threads have stored since. */
struct sift_condition condition_compile(struct inspector *in, const struct code_site *site,
                                        const char *text);

#endif
