#include "replayer/checks/memory/chores.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/processors.h"

struct rota {
    const chores *tasks;
    size_t next; /* changed atomically */
};

struct member {
    struct rota *rota;
    struct player *player;
    void *buffer;
    pthread_t thread;
    bool has_thread, failed;
    struct error err;
};

static void *work(void *argument)
{
    struct member *member = argument;
    struct rota *rota = member->rota;
    for (size_t i;
         (i = __atomic_fetch_add(&rota->next, 1, __ATOMIC_RELAXED)) < rota->tasks->count;) {
        const struct chore *task = &rota->tasks->at[i];
        member->failed = task->run(task->context, member->player, member->buffer, &member->err) < 0;
        if (member->failed)
            __atomic_store_n(&rota->next, rota->tasks->count, __ATOMIC_RELAXED);
    }
    return NULL;
}

static int compare_costs(const void *left, const void *right)
{
    const struct chore *a = left, *b = right;
    return (a->cost < b->cost) - (a->cost > b->cost);
}

/* All players are forked before any thread starts. The caller's thread is the first member. */
static int run_members(const struct trace *trace, struct member *members, size_t count,
                       struct error *err)
{
    int status = 0;
    for (struct member *m = members; m < members + count && !status; m++)
        status = (m->player = player_open(trace, m->buffer, CHORE_BUFFER_BYTES, err)) ? 0 : -1;
    for (struct member *m = members + 1; m < members + count && !status; m++)
        m->has_thread = !pthread_create(&m->thread, NULL, work, m);
    if (!status)
        work(members);
    for (struct member *m = members; m < members + count; m++) {
        if (m->has_thread)
            pthread_join(m->thread, NULL);
        if (m->failed && !status)
            status = error_set(err, "%s", m->err.text);
        player_dismiss(m->player);
    }
    for (struct member *m = members; m < members + count; m++)
        player_close(m->player);
    return status;
}

int chores_run(const struct trace *trace, chores *tasks, unsigned workers, struct error *err)
{
    workers = workers ? workers : processor_count();
    size_t count = tasks->count < workers ? tasks->count : workers;
    if (!count)
        return 0;
    qsort(tasks->at, tasks->count, sizeof *tasks->at, compare_costs);
    char *buffers = mmap(NULL, count * CHORE_BUFFER_BYTES, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (buffers == MAP_FAILED)
        return error_errno(err, "cannot map memory for replay");
    struct rota rota = {tasks, 0};
    struct member *members = xcalloc(count, sizeof *members);
    for (size_t i = 0; i < count; i++)
        members[i] = (struct member){.rota = &rota, .buffer = buffers + i * CHORE_BUFFER_BYTES};
    int status = run_members(trace, members, count, err);
    free(members);
    munmap(buffers, count * CHORE_BUFFER_BYTES);
    return status;
}
