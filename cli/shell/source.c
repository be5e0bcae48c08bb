/* Lines of source files, and `list`. */
#include <inttypes.h>
#include <string.h>

#include "cli/shell/shell.h"
#include "replayer/debug/source_file.h"

enum { LISTED_LINES = 10 };

/* The debug information has one string for each file of a unit. */
static const struct source_file *find_source(struct shell *sh, const struct place *place)
{
    struct source_file *source =
        (struct source_file *)map_get(&sh->sources, (uintptr_t)place->file);
    if (source)
        return source;
    source = xcalloc(1, sizeof *source);
    map_put(&sh->sources, (uintptr_t)place->file, (uintptr_t)source);
    *source = source_file_read(&sh->trace->run, place->directory, place->file);
    if (source->has_changed)
        cli_message("%s has changed since the recording", place->file);
    return source;
}

void shell_free_sources(struct shell *sh)
{
    for (size_t i = 0; i < sh->sources.capacity; i++) {
        struct source_file *source = (struct source_file *)sh->sources.slots[i].value;
        if (source)
            source_file_free(source);
        free(source);
    }
    map_free(&sh->sources);
}

bool shell_has_source(struct shell *sh, const struct place *place)
{
    return place->file && place->line && place->line <= find_source(sh, place)->lines.count;
}

int shell_show_lines(struct shell *sh, const struct place *file, uint32_t first, uint32_t last)
{
    const struct source_file *source = find_source(sh, file);
    if (!source->text)
        return error_set(&sh->err, "cannot read the source file %s", file->file);
    if (first > source->lines.count)
        return error_set(&sh->err, "Line number %" PRIu32 " out of range; \"%s\" has %zu lines",
                         first, file->file, source->lines.count);
    uint32_t number = first;
    for (; number <= last && number <= source->lines.count; number++) {
        shell_print("%" PRIu32, number);
        const char *rest = source->lines.at[number - 1];
        do {
            int length = (int)strcspn(rest, "\t");
            putchar('\t');
            shell_print("%.*s", length, rest);
            rest += length;
        } while (*rest++);
        shell_print("\n");
    }
    return (int)(number - first);
}

/* A line is listed as it is asked for, whether or not it has code. */
static int find_listed(struct shell *sh, char *location, struct place *place)
{
    char *colon = strrchr(location, ':');
    const char *digits = shell_line_in(location);
    uint64_t line = 0;
    if (digits && shell_number(sh, digits, 0, &line) < 0)
        return -1;
    struct code_sites sites = {0};
    int status;
    if (digits && colon) {
        *colon = '\0';
        status = lines_find_line(sh->in, location, 1, &sites, &sh->err);
    } else {
        status = digits || !*location ? shell_default_place(sh, place)
                                      : shell_find_code(sh, location, &sites);
    }
    if (status == 0 && sites.all.count)
        *place = sites.all.at[0].place;
    free(sites.all.at);
    if (digits)
        place->line = (uint32_t)min_u64(line, INT32_MAX);
    if (status == 0 && !place->file)
        return error_set(&sh->err, "\"%s\" has no line information", location);
    return status;
}

int shell_list(struct shell *sh, char *args)
{
    struct place place = sh->listed;
    uint64_t first = place.line + 1, last = place.line + LISTED_LINES;
    char *comma = strchr(args, ',');
    bool goes_back = strcmp(args, "-") == 0;
    if (goes_back && place.file) {
        if (sh->listed_first == 1)
            return error_set(&sh->err, "Already at the start of %s", place.file);
        last = sh->listed_first - 1;
        first = last > LISTED_LINES ? last - LISTED_LINES + 1 : 1;
    } else if (!place.file || (*args && !sh->is_repeat)) {
        if (comma || goes_back)
            *(comma ? comma : args) = '\0';
        if (find_listed(sh, args, &place) < 0)
            return -1;
        first = comma ? place.line : place.line - min_u64(place.line, LISTED_LINES / 2);
        first = max_u64(first, 1);
        if (shell_number(sh, comma ? comma + 1 + strspn(comma + 1, " ") : "",
                         first + LISTED_LINES - 1, &last) < 0)
            return -1;
    }
    int shown = shell_show_lines(sh, &place, (uint32_t)first, (uint32_t)min_u64(last, INT32_MAX));
    if (shown < 0)
        return -1;
    sh->listed = place;
    sh->listed_first = (uint32_t)first;
    sh->listed.line = (uint32_t)first + shown - 1;
    return 0;
}
