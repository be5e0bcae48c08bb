/* Values as text, the way gdb writes them. Names in it are the debug information's own bytes. */
#ifndef REPLAYER_DEBUG_FORMAT_H
#define REPLAYER_DEBUG_FORMAT_H

#include "replayer/debug/value.h"

enum format_style {
    FORMAT_PRINT,    /* a pointer comes with its type */
    FORMAT_PLAIN,    /* as in a list of locals */
    FORMAT_ARGUMENT, /* as in a frame's heading: a struct or an array is "..." */
    FORMAT_STORED,   /* like FORMAT_PLAIN, but reading no other memory */
};

/* The letters of print/F. */
#define FORMAT_LETTERS "xduotcazfsr"

/* `letter` is one of those, or 0. The text belongs to the evaluation; NULL on failure. */
const char *format_value(struct eval *e, struct value *value, enum format_style style, char letter);

/* Like "<main+4>", or "" if no symbol covers the address. */
const char *format_symbol(struct eval *e, uint64_t address);
/* Like "0x401004 <main+4>". */
const char *format_address(struct eval *e, uint64_t address);

/* The string at an address, quoted. Sets how many bytes it takes, with its end. */
const char *format_string(struct eval *e, uint64_t address, size_t *length);

#endif
