#include "replayer/engine.h"

#include <string.h>

void engine_job_reset(struct engine_job *job, const struct lane_program *program, bool findings)
{
    *job = (struct engine_job){
        .program = program,
        .wants_findings = findings,
        .techniques = job->techniques,
        .results = {job->results.at, 0, job->results.capacity},
        .findings = {job->findings.at, 0, job->findings.capacity},
    };
}

void engine_job_add_findings(struct engine_job *job, const struct finding *findings, size_t count)
{
    if (!count)
        return;
    VEC_RESERVE(&job->findings, job->findings.count + count);
    memcpy(job->findings.at + job->findings.count, findings, count * sizeof *findings);
    job->findings.count += count;
}

void engine_job_free(struct engine_job *job)
{
    free(job->results.at);
    free(job->findings.at);
    *job = (struct engine_job){0};
}
