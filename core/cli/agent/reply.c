#include "cli/agent/reply.h"

#include "common/text.h"

#include <ctype.h>
#include <json-c/json_visit.h>

/* Takes `json`. */
static json_object *spelt_as(char *json)
{
    json_object *object = must(json_object_new_string(""));

    json_object_set_serializer(object, json_object_userdata_to_json_string, json,
                               json_object_free_userdata);
    return object;
}

json_object *json_verbatim(const char *json)
{
    return json ? spelt_as(must(strdup(json))) : NULL;
}

/* json-c repeats a fraction as it was spelt, even as NaN, Infinity, 01.5, -.5 or 1. */
static bool is_json_fraction(const char *text)
{
    const char *whole = text + (*text == '-'), *point = strchr(whole, '.');
    size_t digits = strspn(whole, "0123456789");

    return digits > 0 && (digits == 1 || *whole != '0') &&
           (!point || isdigit((unsigned char)point[1])) &&
           isdigit((unsigned char)text[strlen(text) - 1]);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is json-c's */
static int check_number(json_object *value, UNUSED int flags, UNUSED json_object *parent,
                        UNUSED const char *name, UNUSED size_t *index, UNUSED void *context)
{
    bool clamped =
        json_object_is_type(value, json_type_int) &&
        (json_object_get_int64(value) == INT64_MIN || json_object_get_uint64(value) == UINT64_MAX);

    if (clamped ||
        (json_object_is_type(value, json_type_double) && !is_json_fraction(json_line(value))))
        return JSON_C_VISIT_RETURN_ERROR;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

char *json_echo(json_object *id)
{
    if (!id || json_c_visit(id, 0, check_number, NULL) < 0)
        return NULL;

    /* It may stand for half of a surrogate pair, or for a NUL in a name. */
    const char *json = json_line(id);
    return strstr(json, "\ufffd") ? NULL : must(strdup(json));
}

json_object *json_base64(const struct buffer *contents)
{
    struct buffer quoted = {0};

    buffer_add(&quoted, "\"", 1);
    add_base64(&quoted, contents->data, contents->size);
    buffer_add(&quoted, "\"", 1);
    return spelt_as(quoted.block);
}

void add_json_line(struct buffer *out, json_object *json)
{
    const char *line = json_line(json);

    buffer_add(out, line, strlen(line));
    buffer_add(out, "\n", 1);
    json_object_put(json);
}
