/* Drives an engine without a pipeline. */
#ifndef TESTS_UNIT_RUN_PARCEL_H
#define TESTS_UNIT_RUN_PARCEL_H

#include "replayer/engine.h"

/* Starts an engine, takes one parcel of at most ENGINE_SLOT_BYTES through it, and stops it. The
 * parcel is not changed. */
int engine_run_parcel(struct engine *engine, struct engine_job *job, const void *parcel,
                      size_t size, struct error *err);

#endif
