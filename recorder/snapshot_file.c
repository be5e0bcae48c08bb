/* The identities of a program's open files, from /proc. */
#include "recorder/snapshot_parts.h"

#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

void snapshots_use_streams_of(struct snapshots *s, pid_t pid)
{
    s->streams_owner = pid;
    memset(s->streams, 0, sizeof s->streams);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        stat(descriptor_path(pid, "fd", fd).text, &s->streams[fd]);
}

/* How surely a descriptor is one of our standard streams: 2 if it shares its open file
 * description, 1 if it leads to the same place, as one opened as /dev/stdout does; else 0. */
static int likeness(const struct snapshots *s, int stream, pid_t tid, int fd,
                    const struct stat *status)
{
    if (status->st_dev != s->streams[stream].st_dev || status->st_ino != s->streams[stream].st_ino)
        return 0;
    long order = syscall(SYS_kcmp, s->streams_owner, tid, KCMP_FILE, stream, fd);
    if (order == 0)
        return 2;
    /* What a program throws away is not its output, even when we throw that away too. */
    bool is_null = S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
    return !is_null || (order < 0 && fd == stream);
}

static uint32_t stream_of(const struct snapshots *s, pid_t tid, int fd, const struct stat *status)
{
    int output = likeness(s, STDOUT_FILENO, tid, fd, status);
    int error = likeness(s, STDERR_FILENO, tid, fd, status);
    if (error > output || (error && error == output && fd == STDERR_FILENO))
        return STDERR_FILENO;
    return output ? STDOUT_FILENO : 0;
}

uint32_t snapshot_file(struct snapshots *s, pid_t tid, int fd, bool *seekable)
{
    struct proc_path link = descriptor_path(tid, "fd", fd);
    struct stat status;
    size_t size;
    *seekable = false;
    if (stat(link.text, &status) < 0)
        return 0;
    char *info = read_proc_file(descriptor_path(tid, "fdinfo", fd).text, &size);
    if (!info)
        return 0;
    char path[PATH_MAX];
    read_link(link.text, path);
    *VEC_PUSH(&s->files) = (struct file_identity){status.st_dev, status.st_ino};
    struct trace_file file = {
        .id = s->files.count,
        .path = path,
        .device = status.st_dev,
        .inode = status.st_ino,
        .mode = status.st_mode,
        .flags = proc_field(info, "flags", 8),
        .offset = proc_field(info, "pos", 10),
        .stream = stream_of(s, tid, fd, &status),
    };
    free(info);
    trace_put_file(s->writer, &file);
    *seekable = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
    return file.id;
}

bool snapshot_file_is(struct snapshots *s, pid_t tid, int fd, uint32_t file)
{
    struct stat status;
    return file && file <= s->files.count &&
           stat(descriptor_path(tid, "fd", fd).text, &status) == 0 &&
           status.st_dev == s->files.at[file - 1].device &&
           status.st_ino == s->files.at[file - 1].inode;
}
