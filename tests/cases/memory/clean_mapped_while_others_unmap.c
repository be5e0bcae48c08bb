// A page that one thread unmaps is at once another's, and holds the only pointer to a block.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { THREADS = 6, ROUNDS = 200 };

static void **map_page(void) {
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *worker(void *arg) {
    for (int i = 0; i < ROUNDS; i++) {
        munmap(map_page(), 4096);
        *map_page() = malloc(24);
    }
    return arg;
}

int main(void) {
    pthread_t t[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&t[i], NULL, worker, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(t[i], NULL);
    return 0;
}
