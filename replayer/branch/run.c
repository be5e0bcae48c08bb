/* Making a branch, in a process of its own: the recorder needs to have no other children, and all
 * that is allocated on the way goes with it. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/search.h"
#include "replayer/branch/ground.h"
#include "replayer/debug/moment.h"

/* Shared with that process. */
struct branch_job {
    pid_t pid;
    const struct trace *parent;
    char path[PATH_MAX];
    int pipe; /* it holds the other end */
    bool is_interrupted, is_done;
    struct branch_outcome outcome;
    struct error err;
};

struct making {
    struct world world; /* first, since it is also the steering's context */
    const struct logbook *parent;
    struct mirror *mirror;
    const struct cut *cut;
    VEC(struct revived_region) regions;
    VEC(struct revived_thread) threads;
};

uint64_t branch_default_limit(const struct trace *recording)
{
    return 1000000000 + 4 * recording->instructions;
}

static bool poke(void *supervisor, uint64_t address, const void *bytes, size_t size)
{
    return revived_poke(supervisor, address, bytes, size);
}

static void log_as_altered(struct rt_guidance *g, struct range range)
{
    g->altered[g->altered_count].address = range.address;
    g->altered[g->altered_count++].size = range.size;
}

static int fill(void *making, struct supervisor *s, struct rt_guidance *guidance, struct error *err)
{
    struct making *m = making;
    struct world *w = &m->world;
    const struct alteration *a = w->request->alteration;
    w->supervisor = s;
    w->guidance = guidance;
    for (const struct region *r = w->regions.at; r < w->regions.at + w->regions.count; r++)
        if (!mirror_visit(m->mirror, (struct range){r->address, r->size}, poke, s))
            return error_errno(err, "cannot fill the memory of the branch");
    if (w->request->is_trial)
        mirror_discard(m->mirror);
    for (size_t i = 0; i < w->living.count; i++) {
        const struct cut_thread *cut = &m->cut->threads[w->living.at[i]->id - 1];
        for (uint32_t k = 0;
             k < cut->carried_count && guidance->altered_count < RT_ALTERED_RANGES / 2; k++)
            log_as_altered(guidance, cut->carried[k]);
    }
    peers_begin(w, m->cut);
    for (const struct edit *e = a->edits.at; e < a->edits.at + a->edits.count; e++) {
        if (guidance->altered_count == RT_ALTERED_RANGES)
            return error_set(err, "too many changes at one position; step, and go on from there");
        if (!revived_poke(s, e->address, e->bytes, e->size))
            return error_set(err, "Cannot access memory at address 0x%llx",
                             (unsigned long long)e->address);
        log_as_altered(guidance, (struct range){e->address, e->size});
    }
    if (a->hold.loaded.size)
        revived_read(s, a->hold.loaded.address, w->loaded = xcalloc(a->hold.loaded.size, 1),
                     a->hold.loaded.size);
    order_plan(w, m->parent, m->cut);
    return 0;
}

/* Memory that the trace lacks is made to fault, which is then no fault of the program's. */
static void on_end(void *world, struct trace_thread *record)
{
    struct world *w = world;
    const struct actor *actor = actor_of(w, record->id);
    const struct region *region =
        record->fault_address ? regions_at(&w->regions, record->fault_address) : NULL;
    record->tid = actor->tid;
    if (region && region_is_lost(w, region)) {
        world_stop(w, actor, BRANCH_STARVED, "thread %u uses %.300s, which the trace does not hold",
                   actor->id, w->parent->objects[region->object - 1].path);
        record->end = TRACE_END_UNKNOWN;
    }
}

static void list_regions(struct making *m)
{
    const struct world *w = &m->world;
    for (const struct region *r = w->regions.at; r < w->regions.at + w->regions.count; r++) {
        size_t count = m->regions.count;
        uint32_t prot = region_is_lost(w, r) ? PROT_NONE : r->prot;
        if (count && r[-1].address + r[-1].size == r->address &&
            m->regions.at[count - 1].prot == prot)
            m->regions.at[count - 1].size += r->size;
        else
            *VEC_PUSH(&m->regions) = (struct revived_region){r->address, r->size, prot};
    }
}

static void list_threads(struct making *m, uint64_t time)
{
    struct world *w = &m->world;
    const struct trace *parent = w->parent;
    const struct alteration *a = w->request->alteration;
    for (const struct trace_thread *t = parent->threads; t < parent->threads + parent->thread_count;
         t++) {
        const struct cut_thread *cut = &m->cut->threads[t->id - 1];
        if (t->process != w->process->id)
            w->outcome->has_peers |= t->start_time <= time && (!t->end_time || t->end_time > time);
        if (cut->state != CUT_LIVING || t->process != w->process->id)
            continue;
        size_t count;
        const struct trace_segment *segment =
            trace_thread_segments(parent, t->id, &count) + cut->segment;
        struct actor *actor = actor_of(w, t->id);
        bool is_altered = t->id == a->at.thread;
        const struct logbook_thread *past = &m->parent->threads[t->id - 1];
        actor->next_identity =
            PARTITION_POINT(i, past->identities.count, past->identities.at[i].count < cut->count);
        actor->tid = t->tid;
        actor->state = ACTOR_READY;
        actor->signals.count = a->is_call ? actor->next_signal : actor->signals.count;
        w->turn = is_altered ? w->living.count : w->turn;
        *VEC_PUSH(&w->living) = actor;
        *VEC_PUSH(&m->threads) = (struct revived_thread){
            .record = {t->id, t->process, t->tid, t->parent, t->parent_count,
                       min_u64(t->start_time, time), .clear_tid = t->clear_tid},
            .segment = cut->segment + (cut->count > segment->first),
            .count = cut->count,
            .time = time,
            .regs = is_altered && a->sets_regs ? a->regs : cut->regs,
            .stack_top = past->stack_top,
            .signal_mask = actor->mask,
            .signal_stack = actor->signal_stack,
            .logs_alteration = is_altered};
    }
    w->absent = w->living.count;
    w->outcome->thread = a->at.thread;
    w->caller = a->is_call ? actor_of(w, a->at.thread) : NULL;
    w->held = a->hold.address ? actor_of(w, a->at.thread) : NULL;
}

/* A time after all that the branch keeps of its parent. */
static uint64_t starting_time(const struct making *m)
{
    uint64_t time = m->cut->time;
    for (size_t i = 0; i < m->parent->trace->thread_count; i++)
        if (m->cut->threads[i].state == CUT_LIVING)
            time = max_u64(time, m->cut->threads[i].time);
    return time + 1;
}

static int revive(struct making *m, uint32_t space, struct error *err)
{
    struct world *w = &m->world;
    const struct trace *parent = w->parent;
    uint64_t time = w->outcome->time = starting_time(m);
    bool is_trial = w->request->is_trial;
    int thread_count = prefix_copy(parent, m->cut, space, time, is_trial ? NULL : w->writer, err);
    const struct trace_code *code = thread_count < 0 ? NULL : trace_code_load(parent, space, err);
    if (!code)
        return -1;
    w->thread_count = thread_count;
    list_regions(m);
    list_threads(m, time);
    struct revival revival = {
        .run = parent->run,
        .process = *w->process,
        .space = space,
        .thread_count = thread_count,
        .code = code,
        .time = time,
        .regions = m->regions.at,
        .region_count = m->regions.count,
        .heap_end = whole_pages(w->program_break),
        .vdso = m->parent->vdso.address,
        .threads = m->threads.at,
        .living = m->threads.count,
        .steering = {m, fill, turns_ask, addresses_mapped, detours_hook, on_end}};
    memcpy(revival.actions, w->actions, sizeof revival.actions);
    if (w->request->alteration->is_call)
        revival.actions[SIGSEGV - 1].handler = 0;
    int wait_status, status = recorder_revive(&revival, w->writer, &wait_status, err);
    struct expectation expected = w->request->expected;
    w->outcome->hold_failed |= w->held != NULL;
    w->outcome->is_as_expected = !wait_status && (!expected.bytes || w->printed == expected.size);
    return status;
}

static int make(const struct branch_request *request, struct branch_job *job)
{
    const struct trace *parent = request->in->trace;
    struct branch_ground *ground = request->ground;
    const struct alteration *a = request->alteration;
    const struct trace_run *run = &ground->recording->trace->run;
    uint32_t space = trace_segment_at(parent, a->at.thread, a->at.count)->space;
    struct making *m = xcalloc(1, sizeof *m);
    struct world *w = &m->world;
    struct error *err = &job->err;
    *w =
        (struct world){.request = request,
                       .parent = parent,
                       .outcome = &job->outcome,
                       .is_interrupted = &job->is_interrupted,
                       .recorded = &ground->recorded,
                       .process = &parent->processes[parent->threads[a->at.thread - 1].process - 1],
                       .file_count = parent->file_count,
                       .ticks_per_ns = run->end_unix_ns > run->start_unix_ns
                                           ? (double)(run->end_time - run->start_time) /
                                                 (double)(run->end_unix_ns - run->start_unix_ns)
                                           : 3,
                       .instances = xcalloc(a->detours.count + 1, sizeof *w->instances)};
    request->in->poll = NULL;
    if ((request->is_trial && ground_rebuild(request, err) < 0) ||
        !(w->writer = trace_writer_create(job->path, true, err)))
        return -1;
    m->parent = ground_book(ground, parent);
    m->mirror = &ground->state.mirror;
    m->cut = ground->state.cut;
    world_learn(w);
    world_catch_up(w, m->parent, m->cut);
    detours_catch_up(w, m->parent, m->cut);
    return revive(m, space, err) < 0 ? -1 : trace_writer_close(w->writer, err);
}

static void release(struct branch_job *job)
{
    unlink(job->path);
    rmdir(dirname(job->path));
    close(job->pipe);
    munmap(job, sizeof *job);
}

struct branch_job *branch_start(const struct branch_request *request, struct error *err)
{
    int ends[2];
    if (position_check(request->in->trace, request->alteration->at, err) < 0 ||
        ground_read(request, err) < 0 || (!request->is_trial && ground_rebuild(request, err) < 0))
        return NULL;
    struct branch_job *job =
        mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job == MAP_FAILED || pipe2(ends, O_CLOEXEC)) {
        error_errno(err, "cannot start a branch");
        return NULL;
    }
    const char *folder = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    snprintf(job->path, sizeof job->path, "%s/warpback-XXXXXX", folder);
    bool has_folder = mkdtemp(job->path);
    strncat(job->path, "/branch.wb", sizeof job->path - strlen(job->path) - 1);
    pid_t pid = has_folder ? fork() : -1;
    if (!pid) {
        setsid(); /* Ctrl-C is for whoever asked for it */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGCHLD, SIG_DFL);
        job->is_done = make(request, job) == 0;
        _exit(0);
    }
    if (pid < 0)
        error_errno(err, "cannot start a branch in %s", folder);
    close(ends[1]);
    job->pid = pid > 0 ? pid : 0;
    job->pipe = ends[0];
    job->parent = request->in->trace;
    if (pid > 0)
        return job;
    release(job);
    return NULL;
}

int branch_descriptor(const struct branch_job *job)
{
    return job->pipe;
}

uint64_t branch_progress(const struct branch_job *job)
{
    return job->outcome.spent;
}

void branch_interrupt(struct branch_job *job)
{
    job->is_interrupted = true;
}

int branch_wait(struct branch_job *job, struct branch_outcome *outcome, struct error *err)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(job->pid, &status, 0));
    job->pid = 0;
    *outcome = job->outcome;
    if (job->is_done)
        return 0;
    if (job->err.text[0])
        return error_set(err, "%s", job->err.text);
    return error_set(err, "the process that makes the branch ended early (%s); is memory short?",
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}

struct trace *branch_finish(struct branch_job *job, struct branch_outcome *outcome,
                            struct error *err)
{
    struct trace *trace =
        branch_wait(job, outcome, err) < 0 ? NULL : trace_open_over(job->path, job->parent, err);
    release(job);
    return trace;
}

void branch_cancel(struct branch_job *job)
{
    if (job->pid && !kill(job->pid, SIGKILL))
        TEMP_FAILURE_RETRY(waitpid(job->pid, NULL, 0));
    release(job);
}
