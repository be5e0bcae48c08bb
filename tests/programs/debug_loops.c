/* Loops and recursion for `until` to leave. The tests know its line numbers. */
#include <stdlib.h>

volatile long total;

__attribute__((noinline)) static void add(long amount)
{
    total += amount;
}

__attribute__((noinline)) static int fibonacci(int n)
{
    int sum = n < 2 ? n : 0;
    for (int back = 1; n >= 2 && back <= 2; back++)
        sum += fibonacci(n - back);
    add(0);
    return sum;
}

static void count_down(int n)
{
    for (;;) {
        if (n == 0)
            exit(0);
        n--;
    }
}

int main(void)
{
    for (long i = 1; i <= ROUNDS; i++)
        add(i);
    add(fibonacci(DEPTH));
    count_down(5);
}
