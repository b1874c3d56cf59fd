#include "agent/reply.h"

#include "base/text.h"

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

json_object *json_base64(const struct buffer *contents)
{
    struct buffer quoted = {0};

    buffer_add(&quoted, "\"", 1);
    add_base64(&quoted, contents->data, contents->size);
    buffer_add(&quoted, "\"", 1);
    return spelt_as(quoted.block);
}

json_object *json_put_object(json_object *object, const char *key)
{
    return json_put(object, key, must(json_object_new_object()));
}

json_object *json_put_array(json_object *object, const char *key)
{
    return json_put(object, key, must(json_object_new_array()));
}

json_object *json_append_object(json_object *array)
{
    json_object *object = must(json_object_new_object());

    json_object_array_add(array, object);
    return object;
}

void add_json_line(struct buffer *out, json_object *json)
{
    const char *line = json_line(json);

    buffer_add(out, line, strlen(line));
    buffer_add(out, "\n", 1);
    json_object_put(json);
}
