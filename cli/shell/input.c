/* Where lines come from: files, a pipe, or a terminal through readline. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "base/clock.h"
#include "cli/shell/shell.h"
#include "replayer/debug/prefetch.h"

enum { KEPT_HISTORY = 1000, DEEPEST_SCRIPT = 32 };
static const double quiet_seconds = 0.5; /* before a command shows its progress */

static volatile sig_atomic_t interrupted;
static double command_start;

static void on_interrupt(int signal __attribute__((unused)))
{
    interrupted = true;
}

static bool poll_command(void *context __attribute__((unused)), uint64_t done, uint64_t total)
{
    if (total && clock_seconds() > command_start + quiet_seconds && shell_is_at_line_start())
        cli_progress("Replaying", done, total);
    return interrupted;
}

void shell_watch_for_interrupts(struct shell *sh)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    sh->in->poll = poll_command;
}

bool shell_was_interrupted(void)
{
    return interrupted;
}

static bool has_input(void *context, uint64_t done __attribute__((unused)),
                      uint64_t total __attribute__((unused)))
{
    return rl_pending_signal() ||
           poll(&(struct pollfd){*(int *)context, .events = POLLIN}, 1, 0) != 0;
}

void shell_use_idle_time(struct shell *sh, int input)
{
    enum { PAUSE_MILLISECONDS = 100 }; /* so that a key that is held, or a script, goes first */
    if (poll(&(struct pollfd){input, .events = POLLIN}, 1, PAUSE_MILLISECONDS) != 0)
        return;
    struct inspector busy = *sh->in;
    struct error ignored; /* a command that needs that part of the run reports it */
    sh->in->poll = has_input;
    sh->in->poll_context = &input;
    prefetch_index(sh->in, &ignored);
    sh->in->poll = busy.poll;
    sh->in->poll_context = busy.poll_context;
}

static int run_quietly(struct shell *sh, const char *line)
{
    interrupted = false;
    command_start = clock_seconds();
    int status = shell_execute(sh, line);
    sh->has_failed |= status < 0;
    cli_progress_erase();
    if (!shell_is_at_line_start())
        shell_print("\n");
    cli_flush(stdout);
    return status;
}

int shell_run_line(struct shell *sh, const char *line)
{
    int status = run_quietly(sh, line);
    if (status < 0)
        cli_message("%s", sh->err.text);
    return status;
}

/* Editors on Windows begin a file with one. */
static const char *skip_byte_order_mark(const char *line)
{
    return strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line;
}

/* Like getline, but it stops a little past the limit. The line is to free(); NULL at the end. */
static char *get_line(FILE *file, size_t *length)
{
    VEC(char) line = {0};
    for (int byte = 0;
         byte != '\n' && line.count < SHELL_LINE_BYTES + 2 && (byte = getc(file)) != EOF;)
        *VEC_PUSH(&line) = (char)byte;
    if ((*length = line.count))
        *VEC_PUSH(&line) = '\0';
    return line.at;
}

static int run_read_line(struct shell *sh, const char *line, size_t length)
{
    return strlen(line) < length
               ? error_set(&sh->err, "the line has a zero byte; save the file as UTF-8")
               : run_quietly(sh, skip_byte_order_mark(line));
}

/* A failure is placed in the innermost file, whose line is the one to mend. */
static int run_lines(struct shell *sh, FILE *file, const char *path)
{
    int status = 0;
    char *line;
    for (size_t number = 1, length; status >= 0 && !sh->quits && (line = get_line(file, &length));
         number++) {
        sh->script.has_placed_error = false;
        status = shell_check_length(sh, line, length) ?: run_read_line(sh, line, length);
        if (status >= 0 && interrupted)
            status = error_set(&sh->err, "interrupted");
        if (status < 0 && !sh->script.has_placed_error)
            error_set(&sh->err, "%.250s:%zu: %s", path, number, sh->err.text);
        sh->script.has_placed_error = status < 0;
        free(line);
    }
    if (ferror(file))
        return error_errno(&sh->err, "cannot read %.250s", path);
    return status < 0 ? -1 : 0;
}

int shell_run_file(struct shell *sh, const char *path)
{
    if (sh->script.depth == DEEPEST_SCRIPT)
        return error_set(&sh->err, "files of commands nest more than %d deep", DEEPEST_SCRIPT);
    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(&sh->err, "cannot read %.250s", path);
    sh->script.depth++;
    int status = run_lines(sh, file, path);
    sh->script.depth--;
    fclose(file);
    return status;
}

int shell_source(struct shell *sh, char *args)
{
    if (!*args)
        return error_set(&sh->err, "source takes the name of a file of commands");
    char *path = tilde_expand(args);
    int status = shell_run_file(sh, path);
    free(path);
    return status;
}

/* What follows the limit is no command, and may have no end. */
static int run_piped_lines(struct shell *sh)
{
    int status = 0;
    size_t length;
    for (char *line; !status && !sh->quits && (line = get_line(stdin, &length)); free(line))
        if ((status = shell_check_length(sh, line, length)) || run_read_line(sh, line, length) < 0)
            cli_message("%s", sh->err.text);
    return status;
}

/* Readline's callbacks take no context. */
static struct shell *reading;
static VEC(char *) completions;

static void add_completion(void *context __attribute__((unused)), const char *name)
{
    *VEC_PUSH(&completions) = cli_escape(name, strlen(name));
}

/* Readline frees what this returns. */
static char *next_completion(const char *word __attribute__((unused)),
                             int state __attribute__((unused)))
{
    return completions.count ? completions.at[--completions.count] : NULL;
}

static char *choose_word_breaks(void)
{
    static char in_files[] = " \t", in_expressions[] = " \t\"'`@$><=;|&{}()[]*+/%^!~,?";
    return shell_takes_file(rl_line_buffer) ? in_files : in_expressions;
}

/* Readline itself completes the names of files. */
static char **complete(const char *word, int start, int end __attribute__((unused)))
{
    char *before = xstrdup(rl_line_buffer);
    before[start] = '\0';
    shell_complete(reading, before, word, add_completion, NULL);
    rl_attempted_completion_over = !shell_takes_file(before);
    free(before);
    return rl_completion_matches(word, next_completion);
}

/* At the prompt, Ctrl-C drops the line. */
static int drop_line(void)
{
    if (interrupted) {
        interrupted = false;
        rl_crlf();
        rl_replace_line("", true);
        rl_on_new_line();
        rl_redisplay();
    }
    return 0;
}

static int read_key(FILE *terminal)
{
    shell_use_idle_time(reading, fileno(terminal));
    rl_check_signals();
    drop_line();
    return rl_getc(terminal);
}

static char *read_line(const struct shell *sh)
{
    char prompt[64];
    snprintf(prompt, sizeof prompt, "(warpback %u:%" PRIu64 ") ", sh->view.at.thread,
             sh->view.at.count);
    interrupted = false;
    return readline(prompt);
}

/* The history file, to free(); or NULL for none. */
static char *start_readline(struct shell *sh)
{
    reading = sh;
    rl_getc_function = read_key;
    rl_readline_name = "warpback";
    rl_completion_word_break_hook = choose_word_breaks;
    rl_attempted_completion_function = complete;
    rl_signal_event_hook = drop_line;
    const char *named = getenv("WARPBACK_HISTORY"), *home = getenv("HOME");
    char *path = NULL;
    if (named ? !*named || !(path = xstrdup(named))
              : !home || asprintf(&path, "%s/.warpback_history", home) < 0)
        return NULL;
    stifle_history(KEPT_HISTORY);
    read_history(path);
    return path;
}

int shell_interact(struct shell *sh)
{
    if (!isatty(STDIN_FILENO))
        return run_piped_lines(sh);
    char *history_path = start_readline(sh), *again = NULL, *line;
    while (!sh->quits && (line = read_line(sh))) {
        sh->is_repeat = !line[strspn(line, " \t")];
        if (sh->is_repeat) {
            free(line);
            if (again)
                shell_run_line(sh, again);
            continue;
        }
        add_history(line);
        free(again);
        again = line;
        if (shell_run_line(sh, skip_byte_order_mark(line)) <= 0) {
            free(again);
            again = NULL;
        }
    }
    if (!sh->quits)
        puts("quit");
    if (history_path && (errno = write_history(history_path)))
        cli_message("cannot save the history in %s: %m", history_path);
    free(history_path);
    free(again);
    return 0;
}
