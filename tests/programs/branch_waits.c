/* What the kernel does around a wait, beyond its result. The argument names one case. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t handled;
static pthread_t first;
static int ends[2], poller, is_masked, is_over;
static sigset_t none;
static int patience = 100;

static void handle(int signal)
{
    handled++;
}

/* Unless it is blocked, a signal that comes before the wait is lost, so another must follow. */
static void *signal_first(void *unused)
{
    do {
        usleep(50000);
        pthread_kill(first, SIGUSR1);
    } while (!is_masked && !__atomic_load_n(&is_over, __ATOMIC_ACQUIRE));
    return NULL;
}

static pthread_t signal_soon(void)
{
    pthread_t other;
    is_over = 0;
    pthread_create(&other, NULL, signal_first, NULL);
    return other;
}

static void stop_signals(pthread_t other)
{
    __atomic_store_n(&is_over, 1, __ATOMIC_RELEASE);
    pthread_join(other, NULL);
}

static void report(const char *name, long result)
{
    printf("%s: %s\n", name, result < 0 ? strerror(errno) : result ? "ready" : "timed out");
}

/* A deadline is not overwritten with the time that is left, though a time-out is. */
static void time_left(void)
{
    struct timespec deadline, given;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += 100;
    given = deadline;
    pthread_t other = signal_soon();
    int error = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, &deadline);
    printf("deadline: %s, kept %d\n", strerror(error), deadline.tv_sec == given.tv_sec);
    stop_signals(other);

    struct timeval left = {0, 20000};
    report("select", select(0, NULL, NULL, NULL, &left));
    printf("left %ld\n", left.tv_usec);
    left = (struct timeval){100};
    other = signal_soon();
    report("raw select", syscall(SYS_select, 0, NULL, NULL, NULL, &left));
    printf("less %d\n", left.tv_sec > 50 && left.tv_sec < 100 && left.tv_usec < 1000000);
    stop_signals(other);
}

/* Even with no signal involved, the microseconds are the recording's. */
static void exact_time_left(void)
{
    struct timeval left = {patience};
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ends[1], &set);
    report("select", select(ends[1] + 1, NULL, &set, NULL, &left));
    printf("left %ld.%06ld\n", left.tv_sec, left.tv_usec);
}

static void never_restarted(void)
{
    struct epoll_event event;
    pthread_t other = signal_soon();
    report("epoll_pwait2", syscall(SYS_epoll_pwait2, poller, &event, 1, NULL, NULL, 8));
    stop_signals(other);
}

/* The signal is blocked except in the waits: pending already, from a thread, and from a timer. */
static void masks(void)
{
    sigset_t blocked;
    struct epoll_event event;
    sigfillset(&blocked);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    is_masked = 1;
    raise(SIGUSR1);
    report("ready ppoll", ppoll(&(struct pollfd){ends[1], POLLOUT}, 1, NULL, &none));
    printf("handled %d\n", handled);
    report("ppoll", ppoll(&(struct pollfd){ends[0], POLLIN}, 1, NULL, &none));
    printf("handled %d\n", handled);

    raise(SIGWINCH);
    pthread_t other = signal_soon();
    report("pselect", pselect(0, NULL, NULL, NULL, NULL, &none));
    stop_signals(other);

    raise(SIGWINCH);
    other = signal_soon();
    report("sigsuspend", sigsuspend(&none));
    stop_signals(other);

    ualarm(20000, 0);
    report("epoll_pwait", epoll_pwait(poller, &event, 1, -1, &none));
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("blocked again %d\n", sigismember(&blocked, SIGALRM));
}

static void halfway(void)
{
}

static void messages(void)
{
    static const int types[] = {SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
    int pairs[3][2];
    for (int i = 0; i < 3; i++) {
        socketpair(AF_UNIX, types[i] | SOCK_NONBLOCK, 0, pairs[i]);
        writev(pairs[i][0], (struct iovec[]){{"on", 2}, {"e", 1}}, 2);
        write(pairs[i][0], "too long for it", 15);
    }
    halfway();
    for (int i = 0; i < 3; i++) {
        char text[8];
        write(pairs[i][0], "three", 5);
        for (int size; (size = read(pairs[i][1], text, sizeof text)) > 0;)
            printf("[%.*s]", size, text);
        puts("");
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"time_left", time_left},
                 {"exact_time_left", exact_time_left},
                 {"never_restarted", never_restarted},
                 {"masks", masks},
                 {"messages", messages}};
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    first = pthread_self();
    pipe(ends);
    poller = epoll_create1(0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
}
