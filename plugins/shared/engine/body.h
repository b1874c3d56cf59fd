/* Shorthand for the JSON bodies of requests and replies. */
#pragma once

#include "common/json.h"

#define JSON_TEXTS(...) json_texts((const char *const[]){__VA_ARGS__, NULL})

static inline json_object *put_object(json_object *object, const char *key)
{
    return json_put(object, key, must(json_object_new_object()));
}

static inline void put_flag(json_object *object, const char *key, bool flag)
{
    json_put(object, key, must(json_object_new_boolean(flag)));
}

static inline void put_number(json_object *object, const char *key, int64_t number)
{
    json_put(object, key, must(json_object_new_int64(number)));
}

static inline json_object *add_object(json_object *array)
{
    json_object *object = must(json_object_new_object());

    if (json_object_array_add(array, object) < 0)
        must(NULL);
    return object;
}

/* The length of an array, and 0 for anything else. */
static inline size_t count_items(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
