/* Keeping intervals on a GPU, and sifting them there. Builds with and without CUDA both have it. */
#ifndef GPU_QUESTIONS_H
#define GPU_QUESTIONS_H

#include "replayer/debug/stock.h"

/* Starts CUDA. NULL if there is no usable GPU. */
struct stock_device *gpu_questions_open(struct error *err);

#endif
