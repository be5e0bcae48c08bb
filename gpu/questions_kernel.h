/* The device code of whole-run questions. */
#ifndef GPU_QUESTIONS_KERNEL_H
#define GPU_QUESTIONS_KERNEL_H

#include <cuda_runtime_api.h>

#include "replayer/sift.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Queues, for each job, the copy of its kept interval and then a lane that sifts the copy. They and
 * all that they point to are on the device. */
cudaError_t questions_kernel_launch(const struct sift_job *jobs, struct sift_result *results,
                                    uint32_t count, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
