#include "agent/lines.h"

#include "base/text.h"

#define READ_SIZE (256 * KIB)

/* How much of a line that is too long is searched for its id. */
#define GLANCE (4 * KIB)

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

/* Gives false for a blank line. */
static bool parse(struct lines *lines, const char *text, size_t size, struct line *line)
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
        value_parse(&line->json, text + bom, GLANCE, &line->fault);
        error_set(&line->fault, "a request may be at most 256M; have the admin share larger data "
                                "through the tier's `read_only`");
    } else {
        line->faulty = value_parse(&line->json, text + bom, size - bom, &line->fault) < 0;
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
