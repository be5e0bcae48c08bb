#include "replayer/debug/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static void move_to(struct lexer *lexer, const char *at)
{
    lexer->at = at + strspn(at, " \t");
}

void lexer_start(struct lexer *lexer, struct eval *e, const char *text)
{
    lexer->e = e;
    move_to(lexer, text);
}

void *lexer_fail(struct lexer *lexer)
{
    error_set(lexer->e->err, "A syntax error in expression, near `%.80s'", lexer->at);
    return NULL;
}

bool lexer_take(struct lexer *lexer, const char *text)
{
    if (strncmp(lexer->at, text, strlen(text)) != 0)
        return false;
    move_to(lexer, lexer->at + strlen(text));
    return true;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] & 0x80)
        length++;
    return length;
}

bool lexer_take_word(struct lexer *lexer, const char *word)
{
    return word_length(lexer->at) == strlen(word) && lexer_take(lexer, word);
}

static const char *take_text(struct lexer *lexer, size_t length)
{
    const char *text = pool_printf(&lexer->e->pool, "%.*s", (int)length, lexer->at);
    move_to(lexer, lexer->at + length);
    return text;
}

const char *lexer_identifier(struct lexer *lexer)
{
    size_t length = word_length(lexer->at);
    return length && !isdigit((unsigned char)*lexer->at) ? take_text(lexer, length) : NULL;
}

const char *lexer_name(struct lexer *lexer)
{
    size_t length = word_length(lexer->at);
    if (!length || isdigit((unsigned char)*lexer->at))
        return NULL;
    while (strncmp(lexer->at + length, "::", 2) == 0 && word_length(lexer->at + length + 2))
        length += 2 + word_length(lexer->at + length + 2);
    return take_text(lexer, length);
}

const char *lexer_quoted_name(struct lexer *lexer)
{
    const char *end = *lexer->at == '\'' ? strchr(lexer->at + 1, '\'') : NULL;
    if (!end || end - lexer->at <= 2 || lexer->at[1] == '\\')
        return NULL;
    lexer->at++;
    const char *name = take_text(lexer, end - lexer->at);
    move_to(lexer, end + 1);
    return name;
}

char lexer_character(const char **text)
{
    static const char letters[] = "abefnrtv", codes[] = "\a\b\033\f\n\r\t\v";
    const char *at = *text;
    if (at[0] != '\\' || !at[1]) {
        *text += *at != '\0';
        return *at;
    }
    bool is_hex = at[1] == 'x' && isxdigit((unsigned char)at[2]);
    at += 1 + is_hex;
    size_t length = is_hex ? strspn(at, "0123456789abcdefABCDEF") : strspn(at, "01234567");
    char digits[4] = "";
    memcpy(digits, at, length = min_u64(length, is_hex ? 2 : 3));
    *text = at + max_u64(length, 1);
    const char *letter = strchr(letters, *at);
    if (length)
        return (char)strtol(digits, NULL, is_hex ? 16 : 8);
    return *(letter ? &codes[letter - letters] : at);
}

static struct value *character(struct lexer *lexer)
{
    const char *at = lexer->at + 1;
    unsigned char code = lexer_character(&at);
    if (*at != '\'')
        return lexer_fail(lexer);
    move_to(lexer, at + 1);
    return value_from_integer(lexer->e, type_builtin(BUILTIN_CHAR), code);
}

static struct value *real_number(struct lexer *lexer)
{
    char *end;
    long double number = strtold(lexer->at, &end);
    char suffix = (char)tolower((unsigned char)*end);
    enum builtin type = suffix == 'f'   ? BUILTIN_FLOAT
                        : suffix == 'l' ? BUILTIN_LDOUBLE
                                        : BUILTIN_DOUBLE;
    if (type != BUILTIN_LDOUBLE)
        number = type == BUILTIN_FLOAT ? strtof(lexer->at, NULL) : strtod(lexer->at, NULL);
    end += type != BUILTIN_DOUBLE;
    if (end == lexer->at || word_length(end))
        return lexer_fail(lexer);
    move_to(lexer, end);
    return value_from_float(lexer->e, type_builtin(type), number);
}

struct value *lexer_constant(struct lexer *lexer)
{
    const char *at = lexer->at;
    if (*at == '\'')
        return character(lexer);
    if (!isdigit((unsigned char)*at) && *at != '.')
        return lexer_fail(lexer);
    char after_digits = at[strspn(at, "0123456789")];
    if (after_digits && strchr(".eE", after_digits))
        return real_number(lexer);
    char *end;
    errno = 0;
    bool is_binary = strncasecmp(at, "0b", 2) == 0 && isdigit((unsigned char)at[2]);
    uint64_t number = is_binary ? strtoull(at + 2, &end, 2) : strtoull(at, &end, 0);
    size_t suffix = strspn(end, "uUlL");
    if (errno || word_length(end) > suffix) {
        error_set(lexer->e->err, errno ? "the number %.*s is too large" : "Invalid number \"%.*s\"",
                  (int)word_length(at), at);
        return NULL;
    }
    bool is_unsigned = strcspn(end, "uU") < suffix, is_long = strcspn(end, "lL") < suffix;
    /* The first type that holds it; a decimal stays signed if it can. */
    is_long |= number > (is_unsigned || *at == '0' ? UINT32_MAX : INT32_MAX);
    is_unsigned |= number > (is_long ? INT64_MAX : INT32_MAX);
    move_to(lexer, end + suffix);
    return value_from_integer(
        lexer->e, type_builtin((is_long ? BUILTIN_LONG : BUILTIN_INT) + is_unsigned), number);
}
