// Only the first thread appends after another, and no other thread reads what it appends.
// cflags: -fopenmp
// variable: count
#include "harness.h"

int kept[N], count;

int main(void)
{
#pragma omp parallel for
    for (int i = 0; i < N; i++) {
        stall(i);
        if (i % 7 == 3 && (i < N / 4 || i >= N * 3 / 4)) {
#pragma omp critical
            kept[count++] = i; // fault: dependence
        }
    }
    for (int i = 0; i < count; i++)
        printf("%d\n", kept[i]);
}
