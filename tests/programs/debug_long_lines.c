/* Single lines that take long: an inlined call with a loop, and a loop of calls. Both recurse, so
 * their code also runs in other frames. The tests know its line numbers. */
enum { ROUNDS = 5000000 };

long total;
static void work(long rounds);

static void add(long amount)
{
    total += amount;
    if (amount == ROUNDS / 2)
        work(10);
}

__attribute__((always_inline)) static inline void add_all(long rounds)
{
    for (long i = 1; i <= rounds; i++)
        add(i);
}

static void work(long rounds)
{
    total++;
    add_all(rounds);
    total++;
    for (long i = 1; i <= rounds; add(i++)) {
    }
    total++;
}

int main(void)
{
    work(ROUNDS);
}
