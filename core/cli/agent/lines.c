#include "cli/agent/lines.h"

#include "common/text.h"

#include <json-c/json_visit.h>
#include <malloc.h>

#define READ_SIZE (256 * KIB)

int lines_read(struct lines *lines, int fd, struct error *error)
{
    ssize_t got = buffer_read(&lines->held, fd, READ_SIZE);

    lines->ended = got == 0;
    return got < 0 && errno != EAGAIN ? fail(error, "cannot read stdin: %m") : 0;
}

static void take_back(struct lines *lines)
{
    struct buffer rest = {0};

    buffer_drop(&lines->held, lines->lent);
    lines->consumed += lines->lent;

    /* The room that a huge line took would otherwise be kept for good. */
    if (lines->lent > 4 * READ_SIZE) {
        buffer_add(&rest, lines->held.data, lines->held.size);
        buffer_free(&lines->held);
        lines->held = rest;
    }
    lines->lent = 0;
}

/* Lends a whole line, or as much as is here of one that is too long. Gives false if it must wait.
 */
static bool lend(struct lines *lines, size_t *size)
{
    const struct buffer *held = &lines->held;
    const char *newline =
        memchr(buffer_text(held) + lines->searched, '\n', held->size - lines->searched);

    *size = newline ? (size_t)(newline - held->data) : held->size;
    if (newline || lines->ended || lines->skipping || *size > LINE_SIZE_MAX)
        lines->lent = *size + (newline != NULL);
    lines->searched = lines->lent ? 0 : held->size;
    if (lines->lent)
        lines->skipping = !newline;
    return lines->lent > 0;
}

/* What can no longer be told, or afforded, once json-c has parsed a line. */
struct survey {
    size_t values;
    bool nul_in_name, single_quotes;
};

/* The quote that closes the one at `opening`, or `end`. */
static char *string_end(char *opening, char *end)
{
    for (char *at = opening; (at = memchr(at + 1, *opening, (size_t)(end - at - 1)));) {
        const char *run = at;

        while (run[-1] == '\\')
            run--;
        if ((at - run) % 2 == 0)
            return at;
    }
    return end;
}

/* json-c cuts a name at NUL, which could make it another name. Gives whether there was any. */
static bool replace_nuls(char *at, const char *end)
{
    bool found = false;

    for (; end - at >= 6; at += *at == '\\' ? 2 : 1) {
        if (memcmp(at, "\\u0000", 6) == 0) {
            memcpy(at, (char[]){'\\', 'u', 'f', 'f', 'f', 'd'}, 6);
            found = true;
        }
    }
    return found;
}

/* It need only be right for as far as json-c will accept the text. */
static struct survey survey_text(char *text, char *end)
{
    struct survey survey = {.values = 1};
    char *string = text, last = '\0';

    for (char *at = text; at < end; at++) {
        if (*at == ' ' || *at == '\t' || *at == '\r')
            continue;
        survey.values += *at == ',' || ((last == '[' || last == '{') && *at != ']' && *at != '}');
        if (*at == ':' && last == '"')
            survey.nul_in_name |= replace_nuls(string, at);
        last = *at;
        if (*at == '"' || *at == '\'') {
            survey.single_quotes |= *at == '\'';
            string = at;
            at = string_end(at, end);
        }
    }
    return survey;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is json-c's */
static int count_value(UNUSED json_object *value, int flags, UNUSED json_object *parent,
                       UNUSED const char *name, UNUSED size_t *index, void *count)
{
    *(size_t *)count += flags != JSON_C_VISIT_SECOND;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

/* After a failure, *json is still set if the text could be parsed, for the sake of its id. */
static int read_json(char *text, size_t size, json_object **json, struct error *error)
{
    const struct survey survey = survey_text(text, text + size);
    size_t kept = 0;

    /* json-c spends hundreds of bytes on each. */
    if (survey.values > VALUES_MAX)
        return fail(error, "the JSON has more than %d values", VALUES_MAX);
    if (!(*json = json_parse(text, size, error)))
        return -1;

    /* json-c keeps only the last member of each name, and the one it dropped may be in the id. */
    json_c_visit(*json, 0, count_value, &kept);
    if (kept < survey.values &&
        (json_member(*json, "id", json_type_object) || json_member(*json, "id", json_type_array)))
        json_object_object_del(*json, "id");
    if (survey.single_quotes)
        return fail(error, "bad JSON: use straight double quotes");
    if (survey.nul_in_name)
        return fail(error, "a name may not hold \\u0000");
    return kept < survey.values ? fail(error, "a name is given twice in one object; keep one") : 0;
}

/* Gives false for a blank line. */
static bool parse(struct lines *lines, char *text, size_t size, struct line *line)
{
    /* On any line, since files get joined together. */
    size_t bom = bom_size(text, size);

    while (size > bom && size <= LINE_SIZE_MAX && text[size - 1] && strchr(" \t\r", text[size - 1]))
        size--;
    if (size == bom)
        return false;
    *line = (struct line){.number = lines->number, .size = size, .faulty = true};
    if (is_utf16(text, size) && lines->number == 1) {
        error_set(&line->fault, "the input is UTF-16, so none of it was read; save it as UTF-8");
        lines->lent = lines->held.size;
        lines->ended = true;
    } else if (size > LINE_SIZE_MAX) {
        error_set(&line->fault, "a request may be at most 256M; have the admin share larger data "
                                "through the tier's `read_only`");
    } else {
        line->faulty = read_json(text + bom, size - bom, &line->json, &line->fault) < 0;
    }
    return true;
}

bool lines_next(struct lines *lines, struct line *line)
{
    for (;;) {
        bool starts_line = !lines->skipping;
        size_t size;

        take_back(lines);
        if (!lend(lines, &size))
            return false;
        lines->number += starts_line;
        if (starts_line && parse(lines, lines->held.data, size, line))
            return true;
    }
}

void line_free(struct line *line)
{
    json_object_put(line->json);

    /* A tree is many small blocks, which glibc would otherwise keep for good. */
    if (line->size > READ_SIZE)
        malloc_trim(0);
}
