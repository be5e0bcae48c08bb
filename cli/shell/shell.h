/* The shell of `warpback debug`: its state, and what its commands share. */
#ifndef CLI_SHELL_SHELL_H
#define CLI_SHELL_SHELL_H

#include "cli/cli.h"
#include "replayer/checks/check.h"
#include "replayer/debug/breakpoints.h"
#include "replayer/debug/value.h"
#include "replayer/io/effects.h"

enum { SHELL_LINE_BYTES = 64 << 10 }; /* without the line's end */

struct shell {
    struct trace *recording; /* owned, like its symbols */
    struct symbols *recording_symbols;
    const struct trace *trace; /* the recording, or a branch */
    struct inspector *in;
    struct view view;
    bool is_past_break; /* the view is later than trace_whole_until */
    struct frontier frontier;
    size_t level; /* of the selected frame */
    struct breakpoints breakpoints;
    struct value_history history;
    struct shell_slice *slice;       /* the latest, or NULL */
    struct check_report *report;     /* NULL until faults are asked for */
    struct io_effects *effects;      /* likewise */
    struct shell_branches *branches; /* NULL until there is one */
    VEC(struct position) checkpoints;
    VEC(char *) displays; /* by number, less 1: what followed `display`, or NULL */

    struct place listed; /* `list` goes on after this line; no file means around the frame's */
    uint32_t listed_first;
    struct {
        uint64_t next;
        unsigned count;
        char format, unit;
    } examined;
    struct map sources; /* by the address of a place's file name */

    struct {
        unsigned depth;        /* of the files that are being run */
        bool has_placed_error; /* the error starts with a file's name and line */
    } script;

    bool is_repeat; /* the command comes from an empty line */
    bool is_public; /* any user of the machine may be giving the commands */
    bool quits, has_failed;
    struct error err;
};

enum command_flags {
    REPEATS = 1, /* an empty line does it again */
    /* What its arguments complete to. */
    NAMES = 2,
    FUNCTIONS = 4,
    FILES = 8,
    /* A branch is first run to its end, except for these. */
    SO_FAR = 16,  /* it needs no more of the branch than there is */
    RUNS_ON = 32, /* it runs the branch as far as it needs */
};

/* A command returns -1 with the shell's error set if it fails. `args` has no space at either end,
 * and the command may change it. */
#define COMMAND(function, name, abbreviations, usage, flags, help) \
    int shell_##function(struct shell *sh, char *args);
#define GROUP(title)
#include "cli/shell/commands.def"
#undef COMMAND
#undef GROUP

/* open.c */

/* Puts a shell at the start of a trace. Close it even after a failure. */
int shell_open(struct shell *sh, const char *path);
void shell_close(struct shell *sh);
/* Calls `use` with a shell at the start of a trace, and returns its exit status; or reports why
 * there can be none, and returns 2. It first verifies the whole trace, for users that could take a
 * failure to read it for an answer. */
int shell_with_trace(const char *path, int (*use)(struct shell *sh, void *context), void *context);

/* table.c */

/* Runs one line. Returns 1 if an empty line should repeat it, 0 if not, or -1. */
int shell_execute(struct shell *sh, const char *line);
int shell_check_length(struct shell *sh, const char *line, size_t length);
/* Visits the words that can stand at the end of `line`, where `word` begins. */
void shell_complete(struct shell *sh, const char *line, const char *word,
                    void (*visit)(void *context, const char *name), void *context);
/* Takes the next word of the arguments; "" if there is none. */
char *shell_next_word(char **args);
/* Takes that word, if it is next. */
bool shell_take_word(char **args, const char *word);
/* Whether a line's command is one of those under "Look". */
bool shell_only_looks(const char *line);
/* Whether it takes the name of a file. */
bool shell_takes_file(const char *line);
/* Parses a whole number. `absent` stands in for no text. */
int shell_number(struct shell *sh, const char *text, uint64_t absent, uint64_t *number);

/* input.c */

/* Runs a file of commands, up to the first that fails. */
int shell_run_file(struct shell *sh, const char *path);
/* Runs a line and reports its failure. Returns as shell_execute does. */
int shell_run_line(struct shell *sh, const char *line);
/* Reads and runs lines from standard input until it ends, or `quit`. Returns -1 if it gave up
 * at a line that is too long, which it reports. */
int shell_interact(struct shell *sh);
/* Makes Ctrl-C stop the running command instead of the shell, and shows progress. */
void shell_watch_for_interrupts(struct shell *sh);
bool shell_was_interrupted(void);
/* Indexes the run until that is done, or a descriptor has input. */
void shell_use_idle_time(struct shell *sh, int input);

/* move.c */

/* The end of the thread that ended a process, rather than of one that was taken down with it. */
struct position shell_end_of_process(const struct trace *trace, uint32_t process);
/* These find the stop that a move would meet, and return 1; or 0 if there is none, or -1. They show
 * nothing, and the caller then moves the view. The first runs all threads, to the Nth stop. The
 * second takes this thread to a count, and heeds only watchpoints in the others. */
int shell_find_stop(struct shell *sh, struct breakpoints *list, bool backward, uint64_t times,
                    struct breakpoint_stop *stop);
int shell_find_stop_before(struct shell *sh, struct breakpoints *list, uint64_t count,
                           struct breakpoint_stop *stop);
/* Moves to a position and shows these parts of its frame. */
int shell_go(struct shell *sh, struct position at, unsigned parts);

/* output.c */

/* Prints what the program wrote from the shell's place up to a later one, or with thread 0, at all.
 */
int shell_show_output(struct shell *sh, struct position to);

/* data.c */

/* Takes a leading /F off the arguments; without one, the letter is 0. */
int shell_take_format(struct shell *sh, char **args, char *letter);
/* Prints the expressions of `display` that mean something here. */
void shell_show_displays(struct shell *sh);

/* show.c */

/* Prints like printf, but escapes what would steer a terminal, except a last newline. */
void shell_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool shell_is_at_line_start(void);
/* Starts an evaluation in the selected frame. End it with pool_free. */
int shell_begin(struct shell *sh, struct eval *e);
/* Moves the view and selects its innermost frame. On failure the shell stays where it was.
 * The caller sees to the frontier. It warns on passing trace_whole_until. */
int shell_move(struct shell *sh, struct position anchor, struct position at);
/* After a list of the whole run, if the trace breaks off. */
void shell_warn_of_holes(const struct shell *sh);

enum {
    SHOW_LEVEL = 1,   /* #N before the heading */
    SHOW_HEADING = 2, /* the function, its arguments and FILE:LINE */
    SHOW_SOURCE = 4,
};

/* Like "n=4, list=0x0", for the evaluation's frame; NULL on failure. */
const char *shell_arguments(struct eval *e);
int shell_show_frame(struct shell *sh, struct view *view, size_t level, unsigned parts);
/* Says how the thread ends, if the view is at its end. */
void shell_show_end(struct shell *sh);

/* stack.c */

int shell_check_thread(struct shell *sh, uint64_t id);
/* Where a thread is at the shell's moment. `*absence` is NULL, or why it is not there. */
int shell_locate_thread(struct shell *sh, uint32_t id, struct position *at, const char **absence);
/* Moves there; if it is absent, to its start or end. */
int shell_switch_thread(struct shell *sh, uint32_t id, const char **absence);

/* location.c */

/* Parses FUNCTION, LINE, FILE:LINE or FILE:FUNCTION. The second also takes *ADDRESS. */
int shell_find_sites(struct shell *sh, const char *location, struct code_sites *sites);
int shell_find_code(struct shell *sh, const char *location, struct code_sites *sites);
/* The digits of LINE or FILE:LINE; NULL in any other location. */
const char *shell_line_in(const char *location);
/* Where a bare line number points: the file last listed, or the frame's, or that of main. */
int shell_default_place(struct shell *sh, struct place *place);
int shell_evaluate_address(struct shell *sh, const char *text, uint64_t *address);
/* Returns false, and adds nothing, if no module holds the address. */
bool shell_add_site_at(struct shell *sh, uint64_t address, struct code_sites *sites);

/* source.c */

bool shell_has_source(struct shell *sh, const struct place *place);
/* Prints lines of a source file with their numbers. Returns how many there were, or -1. */
int shell_show_lines(struct shell *sh, const struct place *file, uint32_t first, uint32_t last);
void shell_free_sources(struct shell *sh);

/* stop.c */

/* These warn of writes that a search cannot find: to shared memory, and by a system call of unknown
 * effect between two times. */
int shell_warn_if_shared(struct shell *sh, struct range range);
int shell_warn_of_unknown_calls(struct shell *sh, uint32_t space, uint64_t one, uint64_t other);
/* Where optimized code begins several lines at once, shows the one that a step would stop for. */
void shell_prefer_statement(struct shell *sh);
/* Moves to a breakpoint's stop, and tells of it. */
int shell_stop_at(struct shell *sh, const struct breakpoint_stop *stop, bool backward);

/* branches.c */

/* Runs the current branch to its end, unless a command with these flags can do without. */
int shell_before_command(struct shell *sh, unsigned flags);
/* Where the first process ends; on a branch, where that does. */
struct position shell_end_of_run(const struct shell *sh);
/* At the end of a thread. Returns whether it has said why a branch stops short. */
bool shell_show_branch_end(struct shell *sh);
/* Closes the view, and leaves the shell with the recording's trace, inspector and reports. */
void shell_free_branches(struct shell *sh);

/* causes.c */

/* Call it before the inspector is closed or replaced. */
void shell_forget_slice(struct shell *sh);

/* io.c */

/* `args` is N. */
int shell_goto_io(struct shell *sh, char *args);

/* faults.c */

/* Checks a trace, unless `*report` is there already. */
int shell_need_report(struct shell *sh, const struct trace *trace, struct check_report **report);
/* Of the shell's trace, which it checks if need be. NULL on failure. */
const struct fault *shell_find_fault(struct shell *sh, uint64_t number);
/* `args` is N [SITE]. */
int shell_goto_fault(struct shell *sh, char *args);

#endif
