// cflags: -O2
/* Three threads and a child process reach memory in each way that a lane may or may not see for
 * itself. The argument is how long each of their rounds takes. */
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, ROUNDS = 200 };

volatile long rare, often[WORKERS], read_once = 7, untouched, in_other_mode;
volatile long double by_x87;
_Atomic long by_atomics;
char by_kernel[8], to_kernel[8] = "sent", signal_stack[1 << 16];
long *volatile page;
static long turns;

__attribute__((noipa)) long visit(int round, unsigned char who, long balance)
{
    return round + who + balance;
}

__attribute__((noipa)) long seldom(long who)
{
    return rare += who;
}

/* Its loop ends in a compare and a branch, which lanes run as one step. */
__attribute__((naked, noipa)) void count_down(long from)
{
    __asm__("1: sub $1, %rdi; .globl fused_branch; fused_branch: jnz 1b; ret");
}

static void on_signal(int number)
{
    rare = number;
}

static void *work(void *argument)
{
    long who = (long)argument, sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < turns; i++)
            __asm__ volatile("imul %0, %0" : "+r"(sum));
        often[who] = visit(round, 100 * who, 50 - round);
        if (who == 1 && round % 70 == 30)
            seldom(round);
        if (who == 2 && round == 120)
            by_x87 = read_once;
        if (round % 90 == 45)
            by_atomics++;
        if (who == 0 && round == 60)
            count_down(3);
        if (who == 0 && round == 150) {
            fesetround(FE_UPWARD);
            in_other_mode = 1;
            fesetround(FE_TONEAREST);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    turns = atol(argv[argc - 1]);
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 5;
    pthread_t threads[WORKERS];
    for (long i = 0; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);

    int ends[2];
    if (pipe(ends) || write(ends[1], to_kernel, 4) != 4 || read(ends[0], by_kernel, 4) != 4)
        return 1;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    mmap(page, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (!fork())
        _exit(!seldom(1000));
    wait(NULL);
    return 0;
}
