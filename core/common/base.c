#include "common/base.h"

#include <stdio.h>

void *must(void *allocated)
{
    if (!allocated) {
        fputs("sbx: out of memory\n", stderr);
        _exit(EXIT_REFUSED);
    }
    return allocated;
}

char *format(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    return must(text);
}

void error_set(struct error *error, const char *format, ...)
{
    struct error next; /* the arguments may point into the old text */
    int saved = errno;
    va_list args;

    va_start(args, format);
    vsnprintf(next.text, sizeof next.text, format, args);
    va_end(args);
    *error = next;
    errno = saved;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error context;
    va_list args;

    va_start(args, format);
    vsnprintf(context.text, sizeof context.text, format, args);
    va_end(args);
    error_set(error, "%s: %s", context.text, error->text);
}
