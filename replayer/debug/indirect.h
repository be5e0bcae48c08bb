/* Indirect functions, like strlen, whose symbol is code that chooses among several versions. */
#ifndef REPLAYER_DEBUG_INDIRECT_H
#define REPLAYER_DEBUG_INDIRECT_H

#include "replayer/debug/lines.h"

/* Replaces each resolver by what it first chose in the run, and drops any that the trace does not
 * show choosing. Returns 0 or -1. */
int indirect_resolve(struct inspector *in, struct code_sites *sites, struct error *err);

#endif
