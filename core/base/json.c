#include "base/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

json_object *json_parse(const char *text, size_t size, struct error *error)
{
    size_t valid = utf8_span(text, size);

    if (size > INT_MAX) {
        error_set(error, "the JSON is larger than 2G");
        return NULL;
    }
    if (valid < size) {
        error_set(error, "byte %zu is not UTF-8; save the text as UTF-8", valid + 1);
        return NULL;
    }

    json_tokener *tokener = must(json_tokener_new());
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *parsed = json_tokener_parse_ex(tokener, size ? text : "", (int)size);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);

    if (status == json_tokener_continue)
        error_set(error, "the JSON is cut short");
    else if (status != json_tokener_success)
        error_set(error, "bad JSON at byte %zu: %s", end + 1, json_tokener_error_desc(status));
    else if (end < size)
        error_set(error, "bad JSON at byte %zu: text follows the end", end + 1);
    else if (json_object_is_type(parsed, json_type_object) ||
             json_object_is_type(parsed, json_type_array))
        return parsed;
    else
        error_set(error, "the JSON is not an object");
    json_object_put(parsed);
    return NULL;
}

const char *json_line(json_object *object)
{
    return must((void *)json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE));
}

json_object *json_bytes(const char *data, size_t size)
{
    cleanup_buffer struct buffer valid = {0};

    if (utf8_span(data, size) < size) {
        add_utf8(&valid, data, size);
        data = valid.data;
        size = valid.size;
    }
    return must(json_object_new_string_len(size ? data : "", (int)MIN(size, INT_MAX)));
}

json_object *json_text(const char *text)
{
    return text ? json_bytes(text, strlen(text)) : NULL;
}

json_object *json_texts(const char *const *texts)
{
    json_object *array = must(json_object_new_array());

    for (; *texts; texts++)
        json_object_array_add(array, json_text(*texts));
    return array;
}

json_object *json_seconds(int64_t microseconds)
{
    char digits[32];

    if (microseconds < 0)
        return NULL;
    snprintf(digits, sizeof digits, "%" PRId64 ".%06d", microseconds / 1000000,
             (int)(microseconds % 1000000));
    return must(json_object_new_double_s((double)microseconds / 1e6, digits));
}

json_object *json_put(json_object *object, const char *key, json_object *value)
{
    if (json_object_object_add(object, key, value) < 0)
        must(NULL);
    return value;
}

json_object *json_member(json_object *object, const char *key, json_type type)
{
    json_object *member = NULL;

    json_object_object_get_ex(object, key, &member);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *json_member_text(json_object *object, const char *key)
{
    return json_object_get_string(json_member(object, key, json_type_string));
}
