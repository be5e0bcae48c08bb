/* The tokens of an expression. A function here that fails sets the evaluation's error. */
#ifndef REPLAYER_DEBUG_LEXER_H
#define REPLAYER_DEBUG_LEXER_H

#include "replayer/debug/value.h"

struct lexer {
    struct eval *e;
    const char *at; /* never at white space */
};

void lexer_start(struct lexer *lexer, struct eval *e, const char *text);
/* These take the text, or the whole word, if it comes next. */
bool lexer_take(struct lexer *lexer, const char *text);
bool lexer_take_word(struct lexer *lexer, const char *word);
/* An identifier, or NULL if none comes next. */
const char *lexer_identifier(struct lexer *lexer);
/* The same with any namespaces and classes before it. */
const char *lexer_name(struct lexer *lexer);
/* A quoted name that is not a character constant, like 'bank.c'; or NULL. */
const char *lexer_quoted_name(struct lexer *lexer);
/* A number or a character constant; NULL on failure. */
struct value *lexer_constant(struct lexer *lexer);
/* Takes a character, or an escape sequence of C, off any text. At its end, it takes nothing. */
char lexer_character(const char **text);
/* Reports a syntax error here, and returns NULL. */
void *lexer_fail(struct lexer *lexer);

#endif
