/* Reads the clock for so long that some readings meet the kernel's updates, and are made again.
 * With an argument, two threads read it and the counter in turn, with some work in between. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

static unsigned long digests[2];

static long now(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}

static void sample(unsigned long *digest)
{
    *digest = *digest * 31 + now(CLOCK_MONOTONIC);
}

static void after_update(void)
{
    for (int i = 0; i < 3; i++)
        sample(digests);
}

static void read_through_updates(void)
{
    for (int updates = 0; updates < 50; updates++) {
        for (long tick = now(CLOCK_MONOTONIC_COARSE); now(CLOCK_MONOTONIC_COARSE) == tick;)
            sample(digests);
        after_update();
    }
}

static void *read_both(void *argument)
{
    unsigned long *digest = argument;
    unsigned processor;
    for (int i = 0; i < 100; i++)
        *digest += __rdtsc();
    for (long start = now(CLOCK_MONOTONIC); now(CLOCK_MONOTONIC) - start < 30000000;) {
        *digest = *digest * 31 + __rdtscp(&processor);
        sample(digest);
        for (volatile int i = 0; i < 2000; i++)
            continue;
    }
    return NULL;
}

static void finish(void)
{
    sample(digests);
    printf("%lu %lu\n", digests[0], digests[1]);
}

int main(int argc, char **argv)
{
    pthread_t other;
    if (argc > 1) {
        pthread_create(&other, NULL, read_both, &digests[1]);
        read_both(&digests[0]);
        pthread_join(other, NULL);
    } else {
        read_through_updates();
    }
    finish();
}
