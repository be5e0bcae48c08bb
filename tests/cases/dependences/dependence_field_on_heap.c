// A delta coder keeps the previous sample in a struct on the heap.
// variable: coder->previous
// clang may make it the global: coder.body
#include "harness.h"

struct coder {
    short previous;
    short *deltas;
};

static struct coder *coder;

static void *work(void *argument)
{
    for (long i = (long)argument; i < N; i += threads) {
        short sample = i * i % 3001;
        stall(i);
        pthread_mutex_lock(&lock);
        coder->deltas[i] = sample - coder->previous; // fault: dependence
        coder->previous = sample;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(void)
{
    coder = calloc(1, sizeof *coder);
    coder->deltas = calloc(N, sizeof *coder->deltas);
    run_threads(work);
    puts("coded");
}
