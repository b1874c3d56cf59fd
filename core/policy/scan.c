#include "policy/scan.h"

#include "common/text.h"

#include <ctype.h>
#include <strings.h>

#define DEPTH_MAX 16

struct scanner {
    char *next;
    unsigned line;
    char *previous; /* where the last token began */
    struct {
        char bracket;
        unsigned line;
    } open[DEPTH_MAX];
    int depth;
    struct error *error;
};

static void blank(struct scanner *scanner, size_t size)
{
    for (; size > 0; size--, scanner->next++) {
        if (*scanner->next == '\n')
            scanner->line++;
        else
            *scanner->next = ' ';
    }
}

static bool in_list(const struct scanner *scanner)
{
    return scanner->depth > 0 && scanner->open[scanner->depth - 1].bracket != '{';
}

static int scan_string(struct scanner *scanner)
{
    if (in_list(scanner) && *scanner->previous == '"')
        return fail(scanner->error, "two strings with nothing between them; add a comma");
    for (char *c = scanner->next + 1; *c && *c != '\n'; c++) {
        if (*c == '"') {
            scanner->next = c + 1;
            return 0;
        }
        if (strncasecmp(c, "\\x00", 4) == 0)
            return fail(scanner->error, "a string cannot hold \\x00; remove it");
        if (*c == '\\' && (c[1] == '"' || c[1] == '\\'))
            c++;
    }
    return fail(scanner->error, "a string is not closed on its line; add or remove a `\"`");
}

static int scan_word(struct scanner *scanner)
{
    char *word = scanner->next;
    int length = 0;

    while (isalnum((unsigned char)word[length]) || (word[length] && strchr("_-+.*", word[length])))
        length++;
    scanner->next += length;

    const char *digits = word + (*word == '-' || *word == '+');
    size_t whole = strspn(digits, "0123456789"), all = strspn(digits, "0123456789.");
    bool is_value = strchr("=:", *scanner->previous) || in_list(scanner);

    if (!is_value)
        return 0;
    if (all > 0 && digits + all == scanner->next) {
        if (whole > 9)
            return fail(scanner->error, "%.*s is too large; write sizes with a unit, like \"4G\"",
                        MIN(length, 40), word);
        if (whole > 1 && *digits == '0')
            return fail(scanner->error, "%.*s could be read as octal; drop the leading zero",
                        MIN(length, 40), word);
        return 0;
    }
    if ((length == 4 && strncasecmp(word, "true", 4) == 0) ||
        (length == 5 && strncasecmp(word, "false", 5) == 0))
        return 0;
    return fail(scanner->error,
                "%.*s is neither a plain number nor true or false; put text in double quotes",
                MIN(length, 40), word);
}

static int scan_bracket(struct scanner *scanner)
{
    static const char opening[] = "{[(", closing[] = "}])";
    char bracket = *scanner->next++;

    if (strchr(opening, bracket)) {
        if (scanner->depth == DEPTH_MAX)
            return fail(scanner->error, "brackets nest deeper than %d", DEPTH_MAX);
        scanner->open[scanner->depth].bracket = bracket;
        scanner->open[scanner->depth++].line = scanner->line;
        return 0;
    }
    if (scanner->depth == 0)
        return fail(scanner->error, "this `%c` closes nothing; remove it", bracket);
    if (in_list(scanner) && *scanner->previous == ',')
        *scanner->previous = ' ';
    scanner->depth--;
    if (scanner->open[scanner->depth].bracket != opening[strchr(closing, bracket) - closing])
        return fail(scanner->error, "this `%c` does not match the `%c` on line %u", bracket,
                    scanner->open[scanner->depth].bracket, scanner->open[scanner->depth].line);
    return 0;
}

static int scan_token(struct scanner *scanner)
{
    const char *at = scanner->next;

    if (*at == '"')
        return scan_string(scanner);
    if (strchr("{[()]}", *at))
        return scan_bracket(scanner);
    if (isalnum((unsigned char)*at) || strchr("_-+.*", *at))
        return scan_word(scanner);
    if (strchr("=:;,", *scanner->next++))
        return 0;
    if (*at == '@')
        return fail(scanner->error, "@include is not allowed; keep the policy in one file");

    const char *kind = wrong_quote(at, strnlen(at, 3));
    if (kind)
        return fail(scanner->error, "%s quotes do not make a string; use straight double quotes",
                    kind);
    if (isprint((unsigned char)*at))
        return 0; /* libconfig names the line, where it can be seen */
    return fail(scanner->error, "unexpected byte 0x%02x; names are ASCII, and text goes in quotes",
                (unsigned char)*at);
}

static int scan(struct scanner *scanner)
{
    for (char *at; *(at = scanner->next);) {
        if (isspace((unsigned char)*at)) {
            blank(scanner, 1);
        } else if (starts_with(at, "\xc2\xa0")) { /* the no-break space of web pages */
            blank(scanner, 2);
        } else if (*at == '#' || starts_with(at, "//")) {
            blank(scanner, strcspn(at, "\n"));
        } else if (starts_with(at, "/*")) {
            const char *end = strstr(at + 2, "*/");

            if (!end)
                return fail(scanner->error, "this comment is never closed; add `*/`");
            blank(scanner, (size_t)(end + 2 - at));
        } else if (scan_token(scanner) < 0) {
            return -1;
        } else {
            scanner->previous = at;
        }
    }
    if (scanner->depth == 0)
        return 0;
    scanner->line = scanner->open[scanner->depth - 1].line;
    return fail(scanner->error, "this `%c` is never closed",
                scanner->open[scanner->depth - 1].bracket);
}

int scan_policy(struct buffer *text, unsigned *line, struct error *error)
{
    char nothing[] = ";";

    *line = 1;
    if (is_utf16(text->data, text->size))
        return fail(error, "the file is UTF-16; save it as UTF-8");
    buffer_drop(text, bom_size(text->data, text->size));
    buffer_add(text, "\n", 1);
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] == '\0')
            return fail(error, "the file holds a NUL byte; save it as plain UTF-8 text");
        if (text->data[i] == '\r' && text->data[i + 1] != '\n')
            text->data[i] = '\n';
        *line += text->data[i] == '\n';
    }

    struct scanner scanner = {.next = text->data, .line = 1, .previous = nothing, .error = error};
    int status = scan(&scanner);
    *line = scanner.line;
    return status;
}
