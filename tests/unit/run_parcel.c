#include "tests/unit/run_parcel.h"

#include <assert.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#include "replayer/parcel.h"

static void post(void *semaphore, struct engine_job *job)
{
    (void)job;
    sem_post(semaphore);
}

int engine_run_parcel(struct engine *engine, struct engine_job *job, const void *parcel,
                      size_t size, struct error *err)
{
    assert(size <= ENGINE_SLOT_BYTES);
    if (parcel_check(parcel, size, err))
        return -1;
    void *slot =
        mmap(NULL, ENGINE_SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(slot != MAP_FAILED);
    memcpy(slot, parcel, size);
    engine_job_reset(job, job->program, job->wants_findings);

    sem_t ready;
    sem_init(&ready, 0, 0);
    engine->start(engine, slot, 1, post, &ready);
    bool taken = engine->submit(engine, job, slot, size);
    assert(taken);
    if (engine->flush)
        engine->flush(engine);
    while (sem_wait(&ready))
        continue;
    int status = engine->collect ? engine->collect(engine, job, slot, err) : 0;
    struct engine_seconds seconds;
    status |= engine->stop(engine, &seconds, err);
    sem_destroy(&ready);
    munmap(slot, ENGINE_SLOT_BYTES);
    return status;
}
