#include "recorder/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/out_of_memory.h"

struct proc_path process_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

struct proc_path descriptor_path(pid_t tid, const char *folder, int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s/%d", tid, folder, fd);
    return path;
}

void read_link(const char *link, char target[PATH_MAX])
{
    ssize_t size = readlink(link, target, PATH_MAX - 1);
    target[size < 0 ? 0 : size] = '\0';
}

char *read_proc_file(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    VEC(char) text = {0};
    ssize_t got;
    do {
        VEC_RESERVE(&text, text.count + 4096);
        got = TEMP_FAILURE_RETRY(read(fd, text.at + text.count, text.capacity - text.count));
        text.count += got > 0 ? got : 0;
    } while (got > 0);
    int cause = errno;
    close(fd);
    if (got < 0) {
        free(text.at);
        errno = cause;
        return NULL;
    }
    *size = text.count;
    *VEC_PUSH(&text) = '\0';
    return text.at;
}

char *process_status(pid_t tid)
{
    size_t size;
    return read_proc_file(process_path(tid, "status").text, &size);
}

number_vec process_listing(pid_t pid, const char *folder)
{
    number_vec numbers = {0};
    DIR *directory = opendir(process_path(pid, folder).text);
    if (!directory && errno == ENOMEM)
        out_of_memory();
    for (struct dirent *item; directory && (item = readdir(directory));)
        if (item->d_name[0] != '.')
            *VEC_PUSH(&numbers) = (int)strtol(item->d_name, NULL, 10);
    if (directory)
        closedir(directory);
    return numbers;
}

uint64_t proc_field(const char *text, const char *name, int base)
{
    size_t length = strlen(name);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!strncmp(line, name, length) && line[length] == ':')
            return strtoull(line + length + 1, NULL, base);
    }
    return 0;
}

char *process_directory(pid_t pid)
{
    return realpath(process_path(pid, "cwd").text, NULL);
}
