/* gdb's remote protocol, on top of a shell: the server's state, and what its files share.
 *
 * gdb sees one address space at a time. When the shell comes into another, by an exec or by a
 * monitor command, gdb is told that its process has made an exec. */
#ifndef CLI_GDB_SERVER_H
#define CLI_GDB_SERVER_H

#include "base/text.h"
#include "cli/shell/shell.h"

enum { GDB_PACKET_BYTES = 128 << 10 };

/* No program has memory here. The byte reads as whether a monitor command has moved the shell. */
#define GDB_MOVED_ADDRESS 0x8000000000000000ULL

/* The argp option of `serve`, which `gdb` passes on to it. */
#define GDB_GOTO_OPTION(key)                                                                      \
    {                                                                                             \
        "goto", key, "PLACE", 0, "Begin where the shell's goto would: 2:18204, end, 'fault 1'", 0 \
    }

struct gdb_link {
    int input, output;
    bool is_closed, has_no_acks;
    bool has_interrupt; /* gdb has sent one that no stop reply has answered yet */
    bool is_cancelled;  /* one came during the packet at hand; an older one only stops a move */
    uint8_t received[4096];
    size_t next, end;         /* of what is unread there */
    VEC(char) request, reply; /* the packet at hand, with a zero after it; and its answer */
    VEC(char) frame;          /* the packet that was sent last */
    double quiet_since;
};

struct gdb_file {
    uint8_t *bytes; /* NULL in a free slot */
    size_t size;
};

struct server {
    struct gdb_link link;
    struct shell *sh;
    int pid;
    uint32_t space;            /* that gdb knows of */
    uint32_t general, resumed; /* the threads that gdb has chosen; 0 for any */
    struct view other;         /* of `general`, if the shell is at another thread */
    struct breakpoints breakpoints;
    struct gdb_writes *writes;
    VEC(struct gdb_file) files;
    bool is_local; /* gdb has this machine's files */
    /* A monitor command has moved the shell. Once gdb has asked, its next step only tells it. */
    bool has_moved, follows, only_tells;
    bool is_done;
};

/* Answers the packet, of which `args` is the rest, by adding to the reply. Returns -1 for an error
 * reply. An empty reply means that the packet is not supported. */
typedef int gdb_handler(struct server *s, const char *args);

/* link.c */

/* Waits for a packet and empties the reply. False once gdb has gone. */
bool gdb_receive(struct gdb_link *link);
void gdb_send_reply(struct gdb_link *link);
void gdb_put(struct gdb_link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));
void gdb_put_hex(struct gdb_link *link, const void *bytes, size_t size);
void gdb_put_binary(struct gdb_link *link, const void *bytes, size_t size);
/* The part of an object that "OFFSET,LENGTH" asks for. */
int gdb_put_part(struct gdb_link *link, const char *args, const void *bytes, size_t size);
/* During long work: keeps gdb from timing out, and returns whether it wants that work to stop. */
bool gdb_poll(struct gdb_link *link);
/* A stream whose text appears on gdb's console. gdb takes that during a move or a monitor command.
 */
FILE *gdb_open_console(struct gdb_link *link);
void gdb_link_free(struct gdb_link *link);
/* These take something off the arguments, with the one separator after it. */
uint64_t gdb_take_number(const char **args);
char *gdb_take_text(const char **args); /* from hex; to free() */

/* server.c */

/* Serves until gdb leaves. */
void gdb_serve(struct shell *sh, int input, int output, bool is_local);
/* Takes "pPID.TID". Returns our number for the thread: 0 for any, and -1 if there is none. */
long gdb_take_thread(const struct server *s, const char **args);
void gdb_put_thread(struct server *s, uint32_t thread);
/* Of a thread at the shell's moment; 0 is the shell's own. NULL on failure. */
struct view *gdb_view(struct server *s, uint32_t thread);

/* registers.c */

gdb_handler gdb_describe_target, gdb_read_general_registers, gdb_read_register;
/* Where struct trace_regs has one; of size 0 if it does not. */
struct range gdb_register_place(uint64_t number);
/* Those that gdb needs at every stop, as a stop reply has them. */
void gdb_put_frame_registers(struct server *s);

/* files.c */

gdb_handler gdb_read_auxv, gdb_read_program_name, gdb_list_libraries, gdb_find_thread_local;
gdb_handler gdb_open_file, gdb_read_file, gdb_describe_file, gdb_close_file;
const char *gdb_program_name(struct server *s);
void gdb_close_files(struct server *s);

/* resume.c */

gdb_handler gdb_tell_place, gdb_resume, gdb_continue, gdb_step, gdb_reverse_continue,
    gdb_reverse_step, gdb_insert_breakpoint, gdb_remove_breakpoint;

/* alter.c */

gdb_handler gdb_write_memory, gdb_write_register;
/* These two show what gdb has written. */
const struct trace_regs *gdb_registers(const struct server *s, const struct view *view);
int gdb_read_memory(struct server *s, struct range range, uint8_t *bytes, uint8_t *gaps);
/* Before a move or a monitor command: starts a branch with what gdb has written. */
int gdb_commit_writes(struct server *s, bool runs_on);
/* Whether the shell is where a function that gdb called returns to. */
bool gdb_call_has_returned(const struct server *s);
void gdb_free_writes(struct server *s);

#endif
