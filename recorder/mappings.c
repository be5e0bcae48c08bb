/* Turning the system calls that change mappings into the trace's records of them. */
#include "recorder/supervisor.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

static void put(struct task *task, struct trace_mapping mapping)
{
    struct space *space = task->space;
    mapping.space = space->id;
    mapping.thread = task->record.id;
    mapping.count = task->rt->count;
    mapping.time = task->rt->encoder.time + space->supervisor->time_shift;
    mapping.size = whole_pages(mapping.size);
    if (!mapping.size)
        return;
    code_invalidate(space->code, mapping.address, mapping.size);
    const struct revival *revival = space->supervisor->revival;
    if (revival)
        revival->steering.mapped(revival->steering.context, &mapping);
    trace_put_mapping(space->supervisor->writer, &mapping);
}

static void put_range(struct task *task, enum trace_mapping_op op, uint64_t address, uint64_t size,
                      uint64_t prot)
{
    put(task, (struct trace_mapping){.op = op, .address = address, .size = size, .prot = prot & 7});
}

static void on_mmap(struct task *task, const struct effects_call *call)
{
    struct supervisor *s = task->space->supervisor;
    uint64_t flags = call->args[3];
    struct trace_mapping mapping = {.op = TRACE_MAP,
                                    .address = call->result,
                                    .size = call->args[1],
                                    .prot = call->args[2] & 7,
                                    .shared = flags & MAP_SHARED && !s->revival};
    if (!(flags & MAP_ANONYMOUS)) {
        pthread_mutex_lock(&s->snapshot_lock);
        mapping.object = s->revival ? task->rt->steering.object
                                    : snapshot_object(s->snapshots, task->tid, (int)call->args[4]);
        pthread_mutex_unlock(&s->snapshot_lock);
        mapping.offset = call->args[5];
    }
    put(task, mapping);
}

static void on_mremap(struct task *task, const struct effects_call *call)
{
    uint64_t old_size = whole_pages(call->args[1]);
    code_invalidate(task->space->code, call->args[0], old_size);
    put(task, (struct trace_mapping){.op = TRACE_REMAP,
                                     .address = call->result,
                                     .size = call->args[2],
                                     .offset = call->args[0],
                                     .old_size = old_size});
    if (call->args[3] & MREMAP_DONTUNMAP) {
        put_range(task, TRACE_MAP, call->args[0], old_size, PROT_READ | PROT_WRITE);
        put_range(task, TRACE_FORGET, call->args[0], old_size, 0);
    }
}

/* A program's first call only asks where the heap begins. */
static void on_brk(struct task *task, uint64_t end)
{
    uint64_t before = task->space->heap_end, after = whole_pages(end);
    task->space->heap_end = after;
    if (before && after > before)
        put_range(task, TRACE_MAP, before, after - before, PROT_READ | PROT_WRITE);
    else if (before)
        put_range(task, TRACE_UNMAP, after, before - after, 0);
}

static void on_shmat(struct task *task, const struct effects_call *call)
{
    struct shmid_ds segment;
    if (shmctl((int)call->args[0], IPC_STAT, &segment))
        return;
    map_put(&task->space->attachments, call->result, segment.shm_segsz);
    put(task,
        (struct trace_mapping){.op = TRACE_MAP,
                               .address = call->result,
                               .size = segment.shm_segsz,
                               .prot = PROT_READ | (call->args[2] & SHM_RDONLY ? 0 : PROT_WRITE),
                               .shared = true});
    put_range(task, TRACE_FORGET, call->result, segment.shm_segsz, 0);
}

void mappings_changed(struct task *task)
{
    const struct effects_call call = task->rt->call;
    uint64_t address = call.args[0], size = call.args[1];
    switch (call.number) {
    case SYS_mmap:
        on_mmap(task, &call);
        break;
    case SYS_mremap:
        on_mremap(task, &call);
        break;
    case SYS_brk:
        on_brk(task, call.result);
        break;
    case SYS_shmat:
        on_shmat(task, &call);
        break;
    case SYS_shmdt:
        put_range(task, TRACE_UNMAP, address, map_get(&task->space->attachments, address), 0);
        break;
    case SYS_munmap:
        put_range(task, TRACE_UNMAP, address, size, 0);
        break;
    case SYS_madvise:
        put_range(task, call.args[2] == MADV_DONTNEED ? TRACE_DISCARD : TRACE_FORGET, address, size,
                  0);
        break;
    default:
        if (call.result)
            code_invalidate(task->space->code, address, size);
        else
            put_range(task, TRACE_PROTECT, address, size, call.args[2]);
    }
}
