/* From source lines and functions to code, and what the line table says about an instruction. */
#ifndef REPLAYER_DEBUG_LINES_H
#define REPLAYER_DEBUG_LINES_H

#include "replayer/debug/core.h"

/* Where an instruction stands in its line. */
struct statement {
    struct place place; /* without a function; the line is 0 if there is none */
    bool starts;        /* the compiler recommends stopping here */
    bool is_marked;     /* it lies in a piece of code that began with such a place */
    bool is_left_over;  /* its line is that of an inlined call which has just ended */
    size_t strays; /* inlined calls that claim the instruction, though its line is their caller's */
    struct range code; /* the neighbouring code of the same line, by its run-time addresses */
};

struct statement lines_statement(struct inspector *in, const struct module *module,
                                 uint64_t address);

/* The code of the symbol that covers a run-time address; all zero if none does. `module` may be
 * NULL. */
struct range lines_function_at(struct inspector *in, const struct module *module, uint64_t address);

/* Where a function that is entered at a run-time address has stored its parameters. */
uint64_t lines_after_prologue(struct inspector *in, const struct module *module, uint64_t entry);

/* A place in the code of a file, wherever and whenever that is loaded. */
struct code_site {
    const struct module *module; /* one of its loads */
    uint64_t address;            /* in the file */
    uint64_t prologue;           /* how many bytes of one it was moved past */
    struct place place;
    bool is_line;     /* it was asked for by its line */
    bool is_resolver; /* it only chooses the function that was asked for; see indirect.h */
};

struct code_site lines_site_at(struct inspector *in, const struct module *module, uint64_t address);

/* How many inlined calls begin at a site, within the function of the line that it was asked for by.
 */
size_t lines_inlined_at(struct inspector *in, const struct code_site *site);

struct code_sites {
    VEC(struct code_site) all; /* the caller frees them */
};

/* These look in every module of every space. With `file` set, a function must be defined in it.
 * A function's sites come after its prologue, and include its inlined copies. A line without
 * code stands for the next that has some. */
int lines_find_function(struct inspector *in, const char *file, const char *name,
                        struct code_sites *sites, struct error *err);
int lines_find_line(struct inspector *in, const char *file, uint32_t line, struct code_sites *sites,
                    struct error *err);

#endif
