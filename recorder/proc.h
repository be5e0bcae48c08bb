/* Reading /proc. Private to recorder/. */
#ifndef RECORDER_PROC_H
#define RECORDER_PROC_H

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/alloc.h"

struct proc_path {
    char text[64];
};

/* "/proc/PID/NAME" */
struct proc_path process_path(pid_t pid, const char *name);
/* "/proc/TID/FOLDER/FD" */
struct proc_path descriptor_path(pid_t tid, const char *folder, int fd);
/* Where a link points, or "" if it cannot be read. */
void read_link(const char *link, char target[PATH_MAX]);
/* A whole file of /proc and a zero after it, for the caller to free; or NULL, with errno. */
char *read_proc_file(const char *path, size_t *size);
/* The same for /proc/TID/status. */
char *process_status(pid_t tid);
/* The working directory of a process, to free; or NULL. */
char *process_directory(pid_t pid);

typedef VEC(int) number_vec;

/* The names in /proc/PID/FOLDER, which are numbers; none if the process has gone. */
number_vec process_listing(pid_t pid, const char *folder);
/* The number after "NAME:" at the start of a line, or 0; `text` may be NULL. */
uint64_t proc_field(const char *text, const char *name, int base);

#endif
