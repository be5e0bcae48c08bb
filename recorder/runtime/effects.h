/* What each system call does to memory and descriptors, from one table. This runs inside the
 * recorded program: no libc, no vector registers, no writable or relocated data. */
#ifndef RECORDER_RUNTIME_EFFECTS_H
#define RECORDER_RUNTIME_EFFECTS_H

#include <asm/unistd.h>
#include <stdbool.h>
#include <stdint.h>

struct effects_call {
    uint64_t number, args[6];
    int64_t result;    /* negative errno on failure */
    uint64_t saved[4]; /* effects_before's notes for effects_after, such as buffer lengths */
};

/* How a call moves data through descriptors. */
struct effects_transfer {
    uint32_t flags;  /* SYSCALL_READS or SYSCALL_WRITES; SYSCALL_HAS_OFFSET; or SYSCALL_UNKNOWN */
    int fd;          /* -1 if none */
    int source_fd;   /* where sendfile and its kind take the bytes from; else -1 */
    uint64_t offset; /* with SYSCALL_HAS_OFFSET: the call named its own offset */
};

/* Whether the call takes or gives up addresses. */
static inline bool effects_maps_or_unmaps(uint64_t number)
{
    return number == __NR_mmap || number == __NR_munmap || number == __NR_mremap ||
           number == __NR_brk || number == __NR_shmat || number == __NR_shmdt;
}

/* Called before the system call. */
void effects_before(struct effects_call *call);
/* Called after it, if it returned (also with EINTR). Reports its ranges through the functions
 * below, all inputs before any output, and only bytes that the kernel really read or wrote. */
struct effects_transfer effects_after(const struct effects_call *call);

/* The runtime provides these. All tolerate bad addresses and empty ranges. */
bool guest_peek(void *to, uint64_t address, uint64_t size); /* unlogged; false on a fault */
void log_input(uint64_t address, uint64_t size);
void log_sent(uint64_t address, uint64_t size); /* an input that went to the file as data */
void log_output(uint64_t address, uint64_t size);

#endif
