#include <stdio.h>

#include "gpu/choose.h"
#include "tests/unit/engine_cases.h"
#include "tests/unit/run_parcel.h"

int main(void)
{
    struct error err;
    struct engine_job job = {0};
    struct engine *engine = engine_choose(ENGINE_GPU, 0, &err);
    if (engine && engine_run_parcel(engine, &job, parcel, 0, &err) == 0)
        return run_engine_cases(engine);
    fprintf(stderr, "%s\n", err.text);
    if (engine)
        engine->close(engine);
    return strstr(err.text, "no usable GPU") ? 77 : 1;
}
