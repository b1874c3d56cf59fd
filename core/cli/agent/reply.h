/* Pieces of the JSON that goes back to a client. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

/* JSON that is already spelt out, which is copied unread. NULL gives JSON's null. */
json_object *json_verbatim(const char *json);

/* An id as allocated JSON. NULL for null, or if json-c may have changed it in reading it. */
char *json_echo(json_object *id);

/* A string that is never searched for characters to escape, which is slower than encoding it. */
json_object *json_base64(const struct buffer *contents);

/* Adds `json` as a line, and releases it. */
void add_json_line(struct buffer *out, json_object *json);
