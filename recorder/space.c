/* Address spaces: getting an arena into a process, and its lifetime. */
#include "recorder/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/proc.h"

extern const uint8_t runtime_code[], runtime_code_end[];

/* Each costs a thread, a descriptor and some memory. */
enum { MOST_SPACES = 2048 };

/* What holds an arena. It is a file if it can be, which a process in any IPC namespace can map; but
 * `ulimit -f` forbids so large a file, and not a System V segment. The other is -1. */
struct backing {
    int fd, segment;
};

uint64_t space_symbol(const struct space *space, size_t offset_in_symbols)
{
    uint32_t offset;
    memcpy(&offset, runtime_code + offset_in_symbols, sizeof offset);
    return space->base + offset;
}

static int64_t inject(pid_t pid, uint64_t at, uint64_t number, uint64_t a, uint64_t b, uint64_t c)
{
    return inject_syscall(pid, at, number, (uint64_t[6]){a, b, c});
}

/* The process opens our descriptor, whose path we have put at `path`, and maps it. */
static int64_t map_file(const struct space *space, pid_t pid, uint64_t at, uint64_t path)
{
    int64_t fd = inject(pid, at, SYS_open, path, O_RDWR | O_CLOEXEC, 0);
    if (fd < 0)
        return fd;
    int64_t base = inject_syscall(pid, at, SYS_mmap,
                                  (uint64_t[6]){space->base ?: RT_ARENA_HINT, sizeof *space->arena,
                                                PROT_READ | PROT_EXEC,
                                                MAP_SHARED | (space->base ? MAP_FIXED : 0), fd});
    inject(pid, at, SYS_close, fd, 0, 0);
    return base;
}

/* A segment's address is no mere hint, so a mapping of nothing finds one first. */
static int64_t map_segment(const struct space *space, pid_t pid, uint64_t at, int segment)
{
    int64_t base = space->base
                       ? (int64_t)space->base
                       : inject_syscall(pid, at, SYS_mmap,
                                        (uint64_t[6]){RT_ARENA_HINT, sizeof *space->arena,
                                                      PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1});
    return base < 0 ? base : inject(pid, at, SYS_shmat, segment, base, SHM_REMAP | SHM_EXEC);
}

/* All of it is executable at first, because after a fork `at` lies inside it. */
static int64_t map_arena(struct space *space, pid_t pid, uint64_t at, uint64_t path, int segment)
{
    int64_t base =
        segment < 0 ? map_file(space, pid, at, path) : map_segment(space, pid, at, segment);
    if (base < 0)
        return base;
    space->base = base;
    size_t executable = offsetof(struct rt_arena, doorbell);
    inject(pid, at, SYS_madvise, base, sizeof *space->arena, MADV_DONTDUMP);
    if (segment >= 0)
        inject(pid, at, SYS_mprotect, base, executable, PROT_READ | PROT_EXEC);
    return inject(pid, at, SYS_mprotect, base + executable, sizeof *space->arena - executable,
                  PROT_READ | PROT_WRITE);
}

/* After exec there is no code of ours yet, so a `syscall` is lent to the entry point. The path
 * goes below the stack's red zone, which is put back as it was. */
static int64_t install(struct space *space, pid_t pid, struct backing backing, bool forked)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, pid, 0, &regs))
        return -ESRCH;
    struct loan {
        uint64_t address;
        size_t size;
        char bytes[64], former[64];
    } loans[] = {{.address = regs.rsp - 192, .size = 64},
                 {.address = regs.rip, .size = forked ? 0 : 2, .bytes = "\x0f\x05"}};
    snprintf(loans[0].bytes, sizeof loans[0].bytes, "/proc/%d/fd/%d", getpid(), backing.fd);
    for (struct loan *l = loans; l < loans + COUNT_OF(loans); l++)
        if (pread(space->memory, l->former, l->size, (off_t)l->address) != (ssize_t)l->size ||
            pwrite(space->memory, l->bytes, l->size, (off_t)l->address) != (ssize_t)l->size)
            return -EFAULT;
    uint64_t at = forked ? SPACE_SYMBOL(space, syscall_insn) : regs.rip;
    int64_t result = map_arena(space, pid, at, loans[0].address, backing.segment);
    for (struct loan *l = loans; l < loans + COUNT_OF(loans); l++)
        if (pwrite(space->memory, l->former, l->size, (off_t)l->address) < 0)
            return -EFAULT;
    return result;
}

/* Gives our mapping of it, or MAP_FAILED with errno. */
static void *create_backing(struct backing *backing)
{
    size_t size = sizeof(struct rt_arena);
    if ((backing->fd = memfd_create("warpback", MFD_CLOEXEC)) < 0)
        return MAP_FAILED;
    if (!ftruncate(backing->fd, (off_t)size))
        return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, backing->fd, 0);
    if (errno != EFBIG)
        return MAP_FAILED;
    if ((backing->segment = shmget(IPC_PRIVATE, size, SHM_NORESERVE | 0700)) < 0) {
        errno = EFBIG;
        return MAP_FAILED;
    }
    void *arena = shmat(backing->segment, NULL, 0);
    shmctl(backing->segment, IPC_RMID, NULL); /* Linux still lets the program attach it */
    return arena;
}

static int open_arena(struct space *space, pid_t pid, bool forked)
{
    struct backing backing = {-1, -1};
    int64_t result = 0;
    if ((space->memory = open(process_path(pid, "mem").text, O_RDWR | O_CLOEXEC)) < 0 ||
        (space->arena = create_backing(&backing)) == MAP_FAILED) {
        result = -errno;
    } else {
        madvise(space->arena, sizeof *space->arena, MADV_DONTDUMP);
        memcpy(space->arena->code, runtime_code, runtime_code_end - runtime_code);
        space->arena->xstate = space->supervisor->xstate;
        result = install(space, pid, backing, forked);
    }
    if (backing.fd >= 0)
        close(backing.fd);
    return (int)result;
}

static void destroy(struct space *space)
{
    if (space->arena != MAP_FAILED)
        munmap(space->arena, sizeof *space->arena);
    if (space->memory >= 0)
        close(space->memory);
    map_free(&space->attachments);
    free(space);
}

static const char *advice_for(int error)
{
    switch (error) {
    case ENOMEM:
        return " (recording reserves 4 GiB of addresses a thread; lift `ulimit -v`)";
    case EFBIG:
        return " (its shared memory counts as a sparse file of 6 GiB; lift `ulimit -f`)";
    case EMFILE:
        return " (each process takes a descriptor; lift `ulimit -n`)";
    case EAGAIN:
        return " (each process takes a thread; lift `ulimit -u`)";
    case EACCES:
    case EPERM:
    case ENOENT:
        return " (the program must be readable, keep its user and see /proc)";
    default:
        return "";
    }
}

struct space *space_create(struct supervisor *s, uint32_t id, pid_t pid, const struct space *parent,
                           struct error *err)
{
    if (s->spaces == MOST_SPACES) {
        error_set(err, "cannot record more than %d processes at once", MOST_SPACES);
        return NULL;
    }
    struct space *space = xcalloc(1, sizeof *space);
    *space = (struct space){.supervisor = s,
                            .id = id,
                            .arena = MAP_FAILED,
                            .base = parent ? parent->base : 0,
                            .heap_end = parent ? parent->heap_end : 0,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = -open_arena(space, pid, parent);
    if (!error) {
        space->arena->shows_flags = parent && parent->arena->shows_flags;
        space->arena->allows_rseq = parent && parent->arena->allows_rseq;
        space->code = code_new(space);
        if ((error = pthread_create(&space->clerk, NULL, clerk_main, space)))
            code_free(space->code);
    }
    if (error) {
        error_set(err, "cannot put the recorder in process %d: %s%s", pid, strerror(error),
                  advice_for(error));
        destroy(space);
        return NULL;
    }
    s->spaces++;
    return space;
}

range_vec space_own_ranges(const struct space *space)
{
    range_vec ranges = {0};
    *VEC_PUSH(&ranges) = (struct snapshot_range){space->base, sizeof *space->arena};
    /* Slots are taken from the first on. */
    for (size_t i = 0; i < RT_MAX_THREADS && space->arena->slots[i].thread.arena; i++) {
        uint64_t predictor = (uint64_t)space->arena->slots[i].thread.predictor;
        if (predictor)
            *VEC_PUSH(&ranges) = (struct snapshot_range){predictor + X86_CONTEXT_AT,
                                                         PAGE_SIZE + X86_PREDICTOR_BYTES};
    }
    return ranges;
}

void space_release(struct space *space)
{
    if (--space->users)
        return;
    __atomic_store_n(&space->closing, true, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&space->arena->doorbell, 1, __ATOMIC_SEQ_CST);
    futex_wake(&space->arena->doorbell);
    pthread_join(space->clerk, NULL);
    space->supervisor->spaces--;
    code_free(space->code);
    destroy(space);
}
