/* Finding a line's command in the table, and the help and completion that derive from it. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/names.h"

struct entry {
    int (*run)(struct shell *sh, char *args); /* NULL in the title of a group */
    const char *name, *abbreviations, *usage;
    unsigned flags;
    const char *help;
};

static const struct entry table[] = {
#define COMMAND(function, name, abbreviations, usage, flags, help) \
    {shell_##function, name, abbreviations, usage, flags, help},
#define GROUP(title) {.name = title},
#include "cli/shell/commands.def"
#undef COMMAND
#undef GROUP
};

static const struct entry *const table_end = table + COUNT_OF(table);
static const char spaces[] = " \t\r\n\f\v", info[] = "info ";

char *shell_next_word(char **args)
{
    char *word = *args, *end = word + strcspn(word, spaces);
    *args = end + strspn(end, spaces);
    *end = '\0';
    return word;
}

bool shell_take_word(char **args, const char *word)
{
    size_t length = strlen(word);
    if (strncasecmp(*args, word, length) != 0 || !strchr(spaces, (*args)[length]))
        return false;
    *args += length + strspn(*args + length, spaces);
    return true;
}

int shell_number(struct shell *sh, const char *text, uint64_t absent, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = *text ? strtoull(text, &end, 10) : absent;
    if (*text && (!isdigit((unsigned char)*text) || *end || errno))
        return error_set(&sh->err, "\"%.80s\" is not a number from 0 to 2^64 - 1", text);
    return 0;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || (length && text[length] == '-'))
        length++;
    return length;
}

static bool has_word(const char *list, const char *word, size_t length)
{
    for (size_t size; *list; list += size + (list[size] == ' '))
        if ((size = strcspn(list, " ")) == length && strncasecmp(list, word, length) == 0)
            return true;
    return false;
}

/* An entry's last word, if the rest of its name is `prefix`; else NULL. */
static const char *word_after(const struct entry *entry, const char *prefix)
{
    size_t length = strlen(prefix);
    if (!entry->run || strncmp(entry->name, prefix, length) != 0)
        return NULL;
    return strchr(entry->name + length, ' ') ? NULL : entry->name + length;
}

/* Moves `*line` past the command's name. */
static const struct entry *find_entry(const char **line, struct error *err)
{
    const char *word = *line, *prefix = "";
    size_t length = name_length(word);
    if (length && strncasecmp(word, info, length) == 0) {
        word += length + strspn(word + length, spaces);
        length = name_length(word);
        prefix = info;
    }
    *line = word + length + strspn(word + length, spaces);
    const struct entry *found = NULL;
    char choices[256] = "";
    size_t count = 0;
    for (const struct entry *entry = table; entry < table_end; entry++) {
        const char *name = word_after(entry, prefix);
        if (name && (has_word(name, word, length) || has_word(entry->abbreviations, word, length)))
            return entry;
        if (!name || strncasecmp(name, word, length) != 0)
            continue;
        found = entry;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", count++ ? ", " : "", name);
    }
    int shown = (int)min_u64(length ? length : strcspn(word, spaces), 80);
    if (*prefix && !*word)
        error_set(err, "\"info\" must be followed by one of: %s", choices);
    else if (count == 0 || length == 0)
        error_set(err, "Undefined %scommand: \"%.*s\".  Try \"help\"", prefix, shown, word);
    else if (count > 1)
        error_set(err, "Ambiguous %scommand \"%.*s\": %s", prefix, shown, word, choices);
    return count == 1 && length ? found : NULL;
}

bool shell_only_looks(const char *line)
{
    const struct entry *entry = find_entry(&line, &(struct error){0});
    while (entry && entry->run)
        entry--;
    return entry && strcmp(entry->name, "Look") == 0;
}

bool shell_takes_file(const char *line)
{
    line += strspn(line, spaces);
    const struct entry *entry = find_entry(&line, &(struct error){0});
    return entry && (entry->flags & FILES);
}

int shell_check_length(struct shell *sh, const char *line, size_t length)
{
    length -= length && line[length - 1] == '\n';
    length -= length && line[length - 1] == '\r';
    if (length <= SHELL_LINE_BYTES)
        return 0;
    return error_set(&sh->err, "the line is longer than the limit of %d KiB",
                     SHELL_LINE_BYTES >> 10);
}

static int run_entry(struct shell *sh, const struct entry *entry, char *args)
{
    if (*args && !*entry->usage)
        return error_set(&sh->err, "\"%s\" takes no arguments", entry->name);
    if ((entry->flags & FILES) && sh->is_public)
        return error_set(&sh->err, "\"%s\" is not for a port, which any local user can reach",
                         entry->name);
    return shell_before_command(sh, entry->flags) < 0 ? -1 : entry->run(sh, args);
}

int shell_execute(struct shell *sh, const char *line)
{
    if (shell_check_length(sh, line, strlen(line)) < 0)
        return -1;
    line += strspn(line, spaces);
    if (!*line || *line == '#')
        return 0;
    const struct entry *entry = find_entry(&line, &sh->err);
    if (!entry)
        return -1;
    char *args = xstrdup(line);
    for (size_t end = strlen(args); end && strchr(spaces, args[end - 1]);)
        args[--end] = '\0';
    struct position at = sh->view.at;
    sh->view.moment.doubted = false;
    int status = run_entry(sh, entry, args);
    free(args);
    if (entry->run == shell_source) /* each of its lines has had what follows */
        return status;
    if (status >= 0 && (sh->view.at.thread != at.thread || sh->view.at.count != at.count))
        shell_show_displays(sh);
    if (sh->view.moment.doubted) {
        cli_flush(stdout);
        cli_message("a system call whose writes are not recorded may have changed that memory");
    }
    return status < 0 ? -1 : (entry->flags & REPEATS) != 0;
}

static void describe(const struct entry *entry)
{
    printf("Usage: %s%s%s\n%s\n", entry->name, *entry->usage ? " " : "", entry->usage, entry->help);
    if (*entry->abbreviations)
        printf("Also spelt: %s\n", entry->abbreviations);
}

int shell_help(struct shell *sh, char *args)
{
    const char *line = args, *only = strcasecmp(args, "info") == 0 ? info : "";
    if (*args && !*only) {
        const struct entry *entry = find_entry(&line, &sh->err);
        if (entry)
            describe(entry);
        return entry ? 0 : -1;
    }
    for (const struct entry *entry = table; entry < table_end; entry++)
        if (!entry->run && !*only)
            printf("%s%s%s\n", cli_style(stdout, CLI_BOLD), entry->name,
                   cli_style(stdout, CLI_PLAIN));
        else if (entry->run && strncmp(entry->name, only, strlen(only)) == 0)
            printf("  %-17s %.*s\n", entry->name, (int)strcspn(entry->help, "\n"), entry->help);
    puts("Type \"help COMMAND\" for more.");
    return 0;
}

int shell_quit(struct shell *sh, char *args __attribute__((unused)))
{
    sh->quits = true;
    return 0;
}

static void complete_command(const char *prefix, const char *word,
                             void (*visit)(void *context, const char *name), void *context)
{
    for (const struct entry *entry = table; entry < table_end; entry++) {
        const char *name = word_after(entry, prefix);
        if (name && strncmp(name, word, strlen(word)) == 0)
            visit(context, name);
    }
    if (!*prefix && strncmp("info", word, strlen(word)) == 0)
        visit(context, "info");
}

void shell_complete(struct shell *sh, const char *line, const char *word,
                    void (*visit)(void *context, const char *name), void *context)
{
    line += strspn(line, spaces);
    size_t length = name_length(line);
    bool follows_info =
        length && strncmp(line, info, length) == 0 && !line[length + strspn(line + length, spaces)];
    struct error ignored;
    const struct entry *entry = !*line || follows_info ? NULL : find_entry(&line, &ignored);
    struct eval e;
    if (follows_info || (entry ? entry->run == shell_help : !*line && !length)) {
        complete_command(follows_info ? info : "", word, visit, context);
    } else if (entry && (entry->flags & (NAMES | FUNCTIONS)) && shell_begin(sh, &e) == 0) {
        names_complete(&e, word, entry->flags & FUNCTIONS, visit, context);
        pool_free(&e.pool);
    }
}
