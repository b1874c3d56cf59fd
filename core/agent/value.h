/*
 * Reads a client's JSON. json-c writes the replies, but is unfit to read requests: it takes a
 * second and three copies over a 100M string, has no bound on the memory that a line can cost,
 * changes a long numeric id, and keeps nothing of a faulty line, whose id is still wanted.
 */
#pragma once

#include "base/buffer.h"

#define NESTING_MAX 32
#define VALUES_MAX 1000000

/* Bits, so that a set of them can be allowed. */
enum value_type {
    VALUE_NULL = 1 << 0,
    VALUE_BOOLEAN = 1 << 1,
    VALUE_NUMBER = 1 << 2,
    VALUE_STRING = 1 << 3,
    VALUE_ARRAY = 1 << 4,
    VALUE_OBJECT = 1 << 5,
    VALUE_ANY = (1 << 6) - 1,
};

struct value {
    enum value_type type;
    const char *source; /* as it was written, in the text that was parsed */
    size_t size;
    char *name; /* if it is a member of an object */
    struct value *first, *next;
};

/* `root` starts zeroed. After a failure it holds the members that were complete before it. */
int value_parse(struct value *root, const char *text, size_t size, struct error *error);

void value_free(struct value *value);
#define cleanup_value CLEANUP(value_free)

/* The member with this name if it has one of the `types`, or NULL. `object` may be anything. */
const struct value *value_member(const struct value *object, const char *name, unsigned types);

/* Adds the bytes that a string stands for. Half of a surrogate pair becomes U+FFFD. */
void value_add_string(struct buffer *out, const struct value *string);

/* An allocated copy of a string. NULL if there is none, or if it holds a NUL. */
char *value_text(const struct value *string);

/* An allocated copy of the JSON itself, to be echoed. NULL if there is none. */
char *value_source(const struct value *value);

/* As in "an array". */
const char *value_type_name(enum value_type type);
