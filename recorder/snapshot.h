/* What the supervisor copies into the trace from outside the program: mapped files, open files
 * and checkpoints. One thread at a time may call these. */
#ifndef RECORDER_SNAPSHOT_H
#define RECORDER_SNAPSHOT_H

#include <sys/types.h>

#include "trace/writer.h"

struct snapshots;

struct snapshots *snapshots_new(struct trace_writer *writer);
/* For the checkpoints of a ring's new epoch, whose own writer this is. Makes `whole`, which writes
 * to every epoch, store each file anew. */
struct snapshots *snapshots_for_epoch(struct snapshots *whole, struct trace_writer *writer);
/* Waits until every file is stored. */
void snapshots_free(struct snapshots *s);

/* The id of the object that thread `tid` has open as `fd`; the same id for the same unchanged
 * file; 0 for what maps as zeros (/dev/zero). The record is put at once. Contents, and an ELF
 * file's debug file, are stored in the background unless the program could change them. */
uint32_t snapshot_object(struct snapshots *s, pid_t tid, int fd);

/* A new file id for what thread `tid` has open as `fd`, or 0 if it is not open. `stream` is set
 * when the file is the supervisor's own standard output or error (for descriptor 2, error is
 * preferred). `*seekable` says whether it has an offset worth logging. */
uint32_t snapshot_file(struct snapshots *s, pid_t tid, int fd, bool *seekable);

/* Takes the standard output and error of this process, as they are now, for the supervisor's. */
void snapshots_use_streams_of(struct snapshots *s, pid_t pid);

/* Whether `fd` of thread `tid` is still the file that got this id. */
bool snapshot_file_is(struct snapshots *s, pid_t tid, int fd, uint32_t file);

/* Stores the mappings and memory of a stopped process that has just made an exec, with [vdso] as
 * an object. Fills in the program, auxv and signal sets of `space` and puts it. The program's
 * name lasts until snapshots_free. */
int snapshot_space(struct snapshots *s, pid_t pid, struct trace_space *space, struct error *err);

struct snapshot_range {
    uint64_t address, size;
};

/* The same for a stopped process that has been running, without the ranges that are `ours`. */
int snapshot_running_space(struct snapshots *s, pid_t pid, struct trace_space *space,
                           const struct snapshot_range *ours, size_t our_count, struct error *err);

/* Fails if the process has loaded code with restartable sequences. */
int snapshot_refuse_rseq(pid_t pid, struct error *err);

#endif
