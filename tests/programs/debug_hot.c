// cflags: -O2
/* Calls a function so often that testing a condition at each call takes the CPU a long time. */
volatile long total;

__attribute__((noipa)) long visit(int round)
{
    return round & 1;
}

int main(void)
{
    long sum = 0;
    for (int round = 0; round < 2000000; round++)
        sum += visit(round);
    total = sum;
    return 0;
}
