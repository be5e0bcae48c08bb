// Vector stores fill the input, and begin in one thread's part and end in another's.
// cflags: -fopenmp
#include "harness.h"

float input[N], copied[N], output[N];

int main(int argc, char **argv)
{
    for (int i = 0; i < N; i++)
        input[i] = i * i % 89 * 0.37f;
    memcpy(copied, input, argc * sizeof input);
#pragma omp parallel for schedule(static, 25)
    for (int i = 0; i < N; i++)
        output[i] = input[i] + copied[i];
    float sum = 0;
    for (int i = 0; i < N; i++)
        sum += output[i];
    printf("sum %g\n", sum);
}
