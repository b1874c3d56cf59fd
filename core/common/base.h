/* What every file needs: cleanup attributes, allocation and errors. */
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* These evaluate an argument twice, so a bound does not hold for one that reads the clock. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define UNUSED __attribute__((unused))

/* Copies as much of `text` as fits into a char array. */
#define COPY_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

#define KIB ((uint64_t)1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

/* The exit status that says that sbx itself refused or failed. */
#define EXIT_REFUSED 125

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open, and keeps errno for the caller's message. */
static inline void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Takes a descriptor away from its cleanup attribute. */
static inline int steal_fd(int *fd)
{
    int stolen = *fd;

    *fd = -1;
    return stolen;
}

#define CLEANUP(function) __attribute__((cleanup(function)))
#define cleanup_free CLEANUP(free_pointer)
#define cleanup_close CLEANUP(close_fd)

static inline bool equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/*
 * Passes on the result of an allocation, or ends the process. Every size is capped before it gets
 * here, and each run and each plugin has a process of its own, so this fails one run, closed.
 */
void *must(void *allocated) __attribute__((returns_nonnull));

/* An allocated string. */
char *format(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));

struct error {
    char text[1024];
};

void error_set(struct error *error, const char *format, ...) PRINTF(2);
void error_prefix(struct error *error, const char *format, ...) PRINTF(2);

/* `return fail(error, "cannot open %s: %m", path);` Both give -1, and keep errno. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), -1)
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), -1)
