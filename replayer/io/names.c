/* A path that a program gives is made absolute by its text alone. The kernel's own path of a file,
 * which the trace has from the first transfer, then shows which folders were links. */
#include "replayer/io/names.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/path.h"
#include "base/text.h"
#include "replayer/debug/core.h"
#include "replayer/syscalls.h"

enum { NONE = NO_ARGUMENT };

struct file {
    const char *path, *peer;
    bool is_confirmed; /* by the kernel's path */
    bool lacks_offsets, is_mapped;
    size_t first_effect;     /* its index + 1, or 0 */
    uint32_t same_as;        /* another file that it turned out to be, or 0 */
    uint32_t end_thread;     /* who moved data last by a shared offset... */
    uint64_t end, end_seeks; /* ...up to here, when there had been so many seeks */
};

struct process {
    const char *folder;
    struct map descriptors; /* to files */
};

struct names {
    struct io_effects *effects;
    const struct trace *trace;
    VEC(struct file) files; /* from 1 */
    struct process *processes, *process;
    uint32_t *by_id;     /* for each of the trace's files */
    struct map current;  /* from a path's string to the file that has it now */
    struct map folders;  /* from the string of a folder that is a link to that of its target */
    struct map parents;  /* the strings of the folders above any name */
    struct map children; /* from the position of a fork to the process that it made */
    uint64_t seeks, rings;
    const struct io_call *call;
    uint64_t time;
};

/* Which arguments are a folder's descriptor and a path from there. */
struct path_arguments {
    uint8_t folder, name;
};

static const struct naming {
    uint16_t number;
    enum io_operation operation;
    enum io_creation creation;
    struct path_arguments path, other;
} namings[] = {
    {SYS_mkdir, IO_CREATE, CREATES_FOLDER, {NONE, 0}, {NONE, NONE}},
    {SYS_mkdirat, IO_CREATE, CREATES_FOLDER, {0, 1}, {NONE, NONE}},
    {SYS_mknod, IO_CREATE, CREATES_SPECIAL, {NONE, 0}, {NONE, NONE}},
    {SYS_mknodat, IO_CREATE, CREATES_SPECIAL, {0, 1}, {NONE, NONE}},
    {SYS_link, IO_CREATE, CREATES_LINK, {NONE, 1}, {NONE, 0}},
    {SYS_linkat, IO_CREATE, CREATES_LINK, {2, 3}, {0, 1}},
    {SYS_symlink, IO_CREATE, CREATES_SYMLINK, {NONE, 1}, {NONE, 0}},
    {SYS_symlinkat, IO_CREATE, CREATES_SYMLINK, {1, 2}, {NONE, 0}},
    {SYS_truncate, IO_TRUNCATE, CREATES_NOTHING, {NONE, 0}, {NONE, NONE}},
    {SYS_rename, IO_RENAME, CREATES_NOTHING, {NONE, 0}, {NONE, 1}},
    {SYS_renameat, IO_RENAME, CREATES_NOTHING, {0, 1}, {2, 3}},
    {SYS_renameat2, IO_RENAME, CREATES_NOTHING, {0, 1}, {2, 3}},
    {SYS_unlink, IO_REMOVE, CREATES_NOTHING, {NONE, 0}, {NONE, NONE}},
    {SYS_unlinkat, IO_REMOVE, CREATES_NOTHING, {0, 1}, {NONE, NONE}},
    {SYS_rmdir, IO_REMOVE, CREATES_NOTHING, {NONE, 0}, {NONE, NONE}},
};

static const char *keep(struct names *n, char *text)
{
    return io_effects_keep(n->effects, text);
}

/* Files and their names */

static uint32_t resolve(const struct names *n, uint32_t file)
{
    while (n->files.at[file].same_as)
        file = n->files.at[file].same_as;
    return file;
}

static uint32_t new_file(struct names *n, const char *path)
{
    *VEC_PUSH(&n->files) = (struct file){.path = path};
    return n->files.count - 1;
}

static const char *folder_of(struct names *n, const char *path)
{
    return keep(n, path_join(path, ".."));
}

static void give_name(struct names *n, uint32_t file, const char *path)
{
    for (const char *up = path;
         *up == '/' && !map_get(&n->parents, (uintptr_t)(up = folder_of(n, up)));)
        map_put(&n->parents, (uintptr_t)up, 1);
    map_put(&n->current, (uintptr_t)path, file);
    map_put(&n->effects->last_files, (uintptr_t)path, file);
}

static uint32_t file_at(struct names *n, const char *path)
{
    if (!map_get(&n->current, (uintptr_t)path))
        give_name(n, new_file(n, path), path);
    return resolve(n, map_get(&n->current, (uintptr_t)path));
}

static uint32_t file_of_descriptor(const struct names *n, uint64_t descriptor)
{
    return resolve(n, map_get(&n->process->descriptors, (uint32_t)descriptor));
}

static const char *path_from(struct names *n, const char *folder, const char *name)
{
    const char *path = keep(n, path_join(folder, name));
    const char *target = (const char *)map_get(&n->folders, (uintptr_t)folder_of(n, path));
    return target ? keep(n, path_join(target, basename(path))) : path;
}

static const char *path_argument(struct names *n, struct path_arguments at)
{
    const struct io_input *name = io_call_input(n->call, at.name);
    const char *folder = n->process->folder;
    if (at.folder != NONE && (int)n->call->args[at.folder] != AT_FDCWD)
        folder = n->files.at[file_of_descriptor(n, n->call->args[at.folder])].path;
    return path_from(n, folder, name ? name->bytes : "(unknown)");
}

/* The file was opened as `spelled`, and the kernel calls it `real`. */
static uint32_t confirm(struct names *n, uint32_t file, const char *real)
{
    const char *spelled = n->files.at[file].path;
    uint32_t holder = resolve(n, map_get(&n->current, (uintptr_t)real));
    n->files.at[file].is_confirmed = true;
    if (holder == file || spelled == real)
        return file;
    if (strcmp(basename(spelled), basename(real)) == 0 && strncmp(spelled, "/proc/", 6) != 0)
        map_put(&n->folders, (uintptr_t)folder_of(n, spelled), (uintptr_t)folder_of(n, real));
    if (n->files.at[file].first_effect)
        n->effects->list.at[n->files.at[file].first_effect - 1].path = real;
    /* The link may lead elsewhere next time, as /dev/stdout does in another process. */
    map_put(&n->current, (uintptr_t)spelled, 0);
    if (holder)
        return n->files.at[file].same_as = holder;
    n->files.at[file].path = real;
    give_name(n, file, real);
    return file;
}

/* `opened` is what its descriptor was opened as, or 0. */
static uint32_t file_of_id(struct names *n, uint32_t id, uint32_t opened)
{
    const struct trace_file *known = &n->trace->files[id - 1];
    if (!n->by_id[id - 1]) {
        size_t length = path_live_length(known->path);
        const char *path = keep(n, text_format("%.*s", (int)length, known->path));
        if (!opened)
            n->by_id[id - 1] = file_at(n, path);
        else if (n->files.at[opened].is_confirmed)
            n->by_id[id - 1] = opened;
        else
            n->by_id[id - 1] = confirm(n, opened, path);
        n->files.at[n->by_id[id - 1]].is_confirmed = true;
    }
    return resolve(n, n->by_id[id - 1]);
}

/* Effects */

static struct io_effect *add(struct names *n, enum io_operation operation, uint32_t file)
{
    struct io_effect *effect = VEC_PUSH(&n->effects->list);
    *effect = (struct io_effect){.call = n->call,
                                 .operation = operation,
                                 .time = n->time,
                                 .path = n->files.at[file].path,
                                 .file = file};
    if (!n->files.at[file].first_effect)
        n->files.at[file].first_effect = n->effects->list.count;
    return effect;
}

static const char *address_text(struct names *n, const struct io_input *input)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_un) + 1];
    } address = {.bytes = ""};
    char host[INET6_ADDRSTRLEN];
    if (!input || input->size > sizeof address.local)
        return NULL;
    memcpy(&address, input->bytes, input->size);
    const char *path = address.bytes + offsetof(struct sockaddr_un, sun_path);
    switch (address.v4.sin_family) {
    case AF_INET:
        inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host);
        return keep(n, text_format("%s:%d", host, ntohs(address.v4.sin_port)));
    case AF_INET6:
        inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host);
        return keep(n, text_format("[%s]:%d", host, ntohs(address.v6.sin6_port)));
    case AF_UNIX:
        return keep(n, *path ? path_join(n->process->folder, path) : text_format("@%s", path + 1));
    default:
        return NULL;
    }
}

/* An offset is asked for after its call. If another process or copy of the descriptor moved it
 * first, two writes seem to end at one place, and others may be off too. */
static void doubt_offset(struct names *n, struct file *file, const struct io_effect *effect)
{
    uint64_t end = effect->offset + effect->size;
    file->lacks_offsets |=
        file->end == end && file->end_seeks == n->seeks && file->end_thread != n->call->thread;
    file->end = end;
    file->end_seeks = n->seeks;
    file->end_thread = n->call->thread;
}

static bool uses_shared_offset(const struct io_call *call)
{
    return !syscall_offset_given(syscall_facts(call->number)->offset, call->args);
}

static void transfer(struct names *n, const struct syscall_facts *facts)
{
    const struct io_call *call = n->call;
    const struct trace_syscall *record = &call->record;
    bool writes = record->flags & SYSCALL_WRITES || call->sent;
    uint64_t size = call->sent ? call->sent : (uint64_t)record->result;
    if (!size || (!writes && !(record->flags & SYSCALL_READS)))
        return;
    const struct trace_file *known = &n->trace->files[record->file - 1];
    uint32_t file =
        file_of_id(n, record->file, file_of_descriptor(n, call->args[facts->descriptor]));
    const char *other = n->files.at[file].peer;
    if (record->source && record->source <= n->trace->file_count && facts->source != NONE) {
        uint32_t source =
            file_of_id(n, record->source, file_of_descriptor(n, call->args[facts->source]));
        struct io_effect *read = add(
            n, S_ISSOCK(n->trace->files[record->source - 1].mode) ? IO_RECEIVE : IO_READ, source);
        read->size = size;
        other = read->path;
    } else if (call->number == SYS_sendto && io_call_input(call, 4)) {
        other = address_text(n, io_call_input(call, 4));
    }
    struct io_effect *effect = add(n,
                                   S_ISSOCK(known->mode) ? writes ? IO_SEND : IO_RECEIVE
                                   : writes              ? IO_WRITE
                                                         : IO_READ,
                                   file);
    effect->other = other;
    effect->stream = known->stream;
    effect->size = size;
    /* Linux appends whatever offset it is given. */
    effect->has_offset = record->flags & SYSCALL_HAS_OFFSET &&
                         !(writes && known->flags & O_APPEND && !uses_shared_offset(call));
    effect->offset = record->offset;
    if (writes && effect->has_offset && uses_shared_offset(call))
        doubt_offset(n, &n->files.at[file], effect);
}

static void open_path(struct names *n, struct path_arguments at, uint64_t flags)
{
    const char *path = path_argument(n, at);
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    if (flags & O_CREAT && flags & O_EXCL)
        map_put(&n->current, (uintptr_t)path, 0);
    uint32_t file =
        is_nameless ? new_file(n, keep(n, path_join(path, "(unnamed)"))) : file_at(n, path);
    bool is_device = strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0;
    map_put(&n->process->descriptors, n->call->record.result, file);
    n->seeks++;
    if (is_device || path_is_kernel_interface(path))
        return;
    if (flags & O_CREAT || is_nameless)
        add(n, IO_CREATE, file)->creation = flags & O_EXCL || is_nameless ? CREATES_NEW
                                            : flags & O_TRUNC             ? CREATES_EMPTY
                                                                          : CREATES_PERHAPS;
    else if (flags & O_TRUNC)
        add(n, IO_TRUNCATE, file);
}

static void move_file(struct names *n, uint32_t file, const char *to)
{
    n->files.at[file].path = to;
    give_name(n, file, to);
}

/* The names inside a folder move with it. */
static void move_contents(struct names *n, const char *from, const char *to)
{
    size_t length = strlen(from);
    for (uint32_t file = 1; file < n->files.count; file++) {
        const char *path = n->files.at[file].path;
        if (strncmp(path, from, length) == 0 && path[length] == '/' &&
            map_get(&n->current, (uintptr_t)path) == file) {
            map_put(&n->current, (uintptr_t)path, 0);
            move_file(n, file, keep(n, path_join(to, path + length + 1)));
        }
    }
}

static void rename_file(struct names *n, uint32_t file, const char *from, const char *to)
{
    map_put(&n->current, (uintptr_t)from, 0);
    if (n->call->number == SYS_renameat2 && n->call->args[4] & RENAME_EXCHANGE)
        move_file(n, file_at(n, to), from);
    else if (map_get(&n->parents, (uintptr_t)from))
        move_contents(n, from, to);
    move_file(n, file, to);
}

static void change_name(struct names *n, const struct naming *naming)
{
    const char *path = path_argument(n, naming->path), *other = NULL;
    const struct io_input *target = io_call_input(n->call, naming->other.name);
    if (target)
        other = naming->creation == CREATES_SYMLINK ? keep(n, xstrdup(target->bytes))
                                                    : path_argument(n, naming->other);
    if (naming->creation == CREATES_LINK && other) {
        static const char by_descriptor[] = "/proc/self/fd/";
        bool is_open = strncmp(other, by_descriptor, strlen(by_descriptor)) == 0;
        uint32_t open = is_open ? file_of_descriptor(n, strtoul(basename(other), NULL, 10))
                        : !*target->bytes ? file_of_descriptor(n, n->call->args[0])
                                          : 0;
        give_name(n, open ? open : file_at(n, other), path);
    }
    uint32_t file = file_at(n, path);
    struct io_effect *effect = add(n, naming->operation, file);
    effect->path = path;
    effect->other = other;
    effect->creation = naming->creation;
    effect->size = naming->operation == IO_TRUNCATE ? n->call->args[1] : 0;
    if (naming->operation == IO_REMOVE)
        map_put(&n->current, (uintptr_t)path, 0);
    else if (naming->operation == IO_RENAME && other)
        rename_file(n, file, path, other);
}

static void note_mapping(struct names *n, uint32_t file)
{
    const uint64_t *args = n->call->args;
    if (!file || !(args[2] & PROT_WRITE) || !(args[3] & MAP_SHARED) || args[3] & MAP_ANONYMOUS ||
        n->files.at[file].is_mapped || *n->files.at[file].path != '/')
        return;
    n->files.at[file].is_mapped = true;
    *VEC_PUSH(&n->effects->caveats) =
        keep(n, text_format("stores through a shared mapping of %s", n->files.at[file].path));
}

/* Processes */

static void start_process(struct names *n, struct process *child)
{
    const struct map *open = &n->process->descriptors;
    child->folder = n->process->folder;
    for (size_t i = 0; i < open->capacity; i++)
        if (open->slots[i].value)
            map_put(&child->descriptors, open->slots[i].key, open->slots[i].value);
}

/* The numbers that a pipe or a message gives are not seen, so they stand for no file. */
static void follow_descriptors(struct names *n, const struct syscall_facts *facts)
{
    const struct io_call *call = n->call;
    struct map *descriptors = &n->process->descriptors;
    uint32_t file =
        facts->descriptor == NONE ? 0 : file_of_descriptor(n, call->args[facts->descriptor]);
    uint64_t child =
        map_get(&n->children, position_key((struct position){call->thread, call->count}));
    if (child)
        start_process(n, &n->processes[child - 1]);
    else if (call->number == SYS_close)
        map_put(descriptors, (uint32_t)call->args[0], 0);
    else if (syscall_duplicates(call->number, call->args))
        map_put(descriptors, call->record.result, file);
    else if (call->number == SYS_socket || call->number == SYS_memfd_create)
        map_put(descriptors, call->record.result, new_file(n, n->files.at[0].path));
    else if (call->number == SYS_connect && file)
        n->files.at[file].peer = address_text(n, io_call_input(call, 1));
    else if (call->number == SYS_chdir)
        n->process->folder = path_argument(n, (struct path_arguments){NONE, 0});
    else if (call->number == SYS_fchdir)
        n->process->folder = n->files.at[file].path;
    else if (call->number == SYS_ftruncate)
        add(n, IO_TRUNCATE, file)->size = call->args[1];
    else if (call->number == SYS_mmap)
        note_mapping(n, file);
    else if (facts->gives == GIVES_RESULT)
        map_put(descriptors, call->record.result, 0);
    if (call->number == SYS_io_uring_setup && !n->rings++)
        *VEC_PUSH(&n->effects->caveats) = "what went through io_uring";
    n->seeks += call->number == SYS_lseek || call->number == SYS_ftruncate;
}

static void follow_call(struct names *n)
{
    const struct io_call *call = n->call;
    const struct syscall_facts *facts = syscall_facts(call->number);
    const struct io_input *how = io_call_input(call, 2);
    uint64_t flags = 0;
    for (const struct naming *naming = namings; naming < namings + COUNT_OF(namings); naming++) {
        if (naming->number == call->number) {
            change_name(n, naming);
            return;
        }
    }
    if (call->number == SYS_openat2 && how && how->size >= sizeof flags)
        memcpy(&flags, how->bytes, sizeof flags);
    if (call->number == SYS_open || call->number == SYS_creat)
        open_path(n, (struct path_arguments){NONE, 0},
                  call->number == SYS_open ? call->args[1] : O_CREAT | O_TRUNC);
    else if (call->number == SYS_openat || call->number == SYS_openat2)
        open_path(n, (struct path_arguments){0, 1},
                  call->number == SYS_openat ? call->args[2] : flags);
    else if (call->record.file && call->record.file <= n->trace->file_count &&
             facts->descriptor != NONE)
        transfer(n, facts);
    else
        follow_descriptors(n, facts);
}

/* A call that waits for data or gives a descriptor takes effect as it returns. */
static uint64_t time_of(const struct io_call *call)
{
    bool waits = call->record.flags & SYSCALL_READS ||
                 syscall_facts(call->number)->gives == GIVES_RESULT ||
                 syscall_duplicates(call->number, call->args);
    return call->time - (waits ? 0 : call->record.duration);
}

static int by_time(const void *left, const void *right)
{
    const struct io_call *a = left, *b = right;
    if (time_of(a) != time_of(b))
        return time_of(a) < time_of(b) ? -1 : 1;
    return io_calls_compare(a, b);
}

static void begin(struct names *n)
{
    const struct trace *trace = n->trace;
    new_file(n, keep(n, xstrdup("(unknown)")));
    for (size_t i = 0; i < trace->process_count; i++)
        n->processes[i].folder = trace->run.directory;
    for (const struct trace_thread *t = trace->threads; t < trace->threads + trace->thread_count;
         t++)
        if (t->parent && trace->threads[t->parent - 1].process != t->process)
            map_put(&n->children, position_key((struct position){t->parent, t->parent_count}),
                    t->process);
}

/* A space's checkpoint says what was open when it began, after an exec too. */
static void enter_space(struct names *n, const struct trace_descriptor *first)
{
    const struct trace *trace = n->trace;
    struct map kept = {0};
    for (const struct trace_descriptor *open = first;
         open < trace->descriptors + trace->descriptor_count && open->space == first->space; open++)
        if (open->file)
            map_put(&kept, (uint32_t)open->fd,
                    file_of_id(n, open->file, file_of_descriptor(n, open->fd)));
    map_free(&n->process->descriptors);
    n->process->descriptors = kept;
}

void names_follow_calls(struct io_effects *effects)
{
    const struct trace *trace = effects->trace;
    struct names n = {.effects = effects,
                      .trace = trace,
                      .processes = xcalloc(trace->process_count, sizeof *n.processes),
                      .by_id = xcalloc(trace->file_count, sizeof *n.by_id)};
    const struct trace_descriptor **unread = xcalloc(trace->space_count + 1, sizeof *unread);
    for (size_t i = trace->descriptor_count; i-- > 0;)
        unread[trace->descriptors[i].space] = &trace->descriptors[i];
    begin(&n);
    if (effects->calls.count)
        qsort(effects->calls.at, effects->calls.count, sizeof *effects->calls.at, by_time);
    uint64_t until = trace_whole_until(trace);
    for (size_t i = 0; i < effects->calls.count && time_of(&effects->calls.at[i]) <= until; i++) {
        n.call = &effects->calls.at[i];
        n.time = time_of(n.call);
        n.process = &n.processes[trace->threads[n.call->thread - 1].process - 1];
        uint32_t space = trace_segment_at(trace, n.call->thread, n.call->count)->space;
        if (unread[space])
            enter_space(&n, unread[space]);
        unread[space] = NULL;
        follow_call(&n);
    }

    for (size_t i = 0; i < effects->list.count; i++) {
        struct io_effect *effect = &effects->list.at[i];
        effect->file = resolve(&n, effect->file);
        if (n.files.at[effect->file].lacks_offsets && effect->operation == IO_WRITE &&
            uses_shared_offset(effect->call))
            effect->has_offset = false;
    }
    for (size_t i = 0; i < effects->last_files.capacity; i++)
        effects->last_files.slots[i].value = resolve(&n, effects->last_files.slots[i].value);
    for (uint32_t file = 1; file < n.files.count; file++)
        if (n.files.at[file].is_mapped)
            map_put(&effects->mapped, resolve(&n, file), 1);
    for (size_t i = 0; i < trace->process_count; i++)
        map_free(&n.processes[i].descriptors);
    map_free(&n.current);
    map_free(&n.folders);
    map_free(&n.parents);
    map_free(&n.children);
    free(n.processes);
    free(n.by_id);
    free(n.files.at);
    free(unread);
}
