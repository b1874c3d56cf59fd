#include "e2b/events.h"

#include "common/json.h"
#include "common/text.h"

#include <arpa/inet.h>
#include <stdio.h>

/* A frame is a byte of flags, a big-endian length, and that much JSON. */
#define HEADER_SIZE 5
#define FLAGS_MESSAGE 0x00
#define FLAGS_LAST 0x02

/* envd sends at most 32 KiB of output in a frame. */
#define LARGEST_FRAME MIB
#define MOST_DIAGNOSTICS 600

void events_add_frame(struct buffer *out, const char *json)
{
    uint32_t length = htonl((uint32_t)strlen(json));

    buffer_add(out, &(char){FLAGS_MESSAGE}, 1);
    buffer_add(out, &length, sizeof length);
    buffer_add(out, json, strlen(json));
}

static int take_start(struct events *events, json_object *start, struct error *error)
{
    int64_t pid = json_object_get_int64(json_member(start, "pid", json_type_int));

    if (events->pid != 0)
        return fail(error, "the process started twice");
    if (pid <= 0 || pid > UINT32_MAX)
        return fail(error, "the process has no pid");
    events->pid = (uint32_t)pid;
    return 0;
}

static int decode(json_object *data, const char *name, struct buffer *out, struct error *error)
{
    json_object *text = NULL;

    if (!json_object_object_get_ex(data, name, &text))
        return 0;
    if (!json_object_is_type(text, json_type_string) ||
        add_from_base64(out, json_object_get_string(text),
                        (size_t)json_object_get_string_len(text)) < 0)
        return fail(error, "the process's %s is not base64", name);
    return 0;
}

static int take_data(struct events *events, json_object *data, struct error *error)
{
    cleanup_buffer struct buffer diagnostics = {0};

    if (events->pid == 0 || events->ended)
        return fail(error, "output came from a process that is not running");
    if (decode(data, "stdout", &events->output, error) < 0 ||
        decode(data, "stderr", &diagnostics, error) < 0)
        return -1;
    buffer_add(&events->diagnostics, diagnostics.data,
               MIN(diagnostics.size, MOST_DIAGNOSTICS - events->diagnostics.size));
    return 0;
}

static int take_end(struct events *events, json_object *end, struct error *error)
{
    const char *status = json_member_text(end, "status");

    if (events->pid == 0 || events->ended)
        return fail(error, "a process ended that was not running");

    /* Fields that are zero or false are left out. */
    events->ended = true;
    events->succeeded = json_object_get_boolean(json_member(end, "exited", json_type_boolean)) &&
                        json_object_get_int(json_member(end, "exitCode", json_type_int)) == 0;
    snprintf(events->ending, sizeof events->ending, "%s", status ? status : "no status");
    return 0;
}

static int take_message(struct events *events, json_object *message, struct error *error)
{
    json_object *event = json_member(message, "event", json_type_object);
    json_object *start = json_member(event, "start", json_type_object);
    json_object *data = json_member(event, "data", json_type_object);
    json_object *end = json_member(event, "end", json_type_object);

    if (start)
        return take_start(events, start, error);
    if (data)
        return take_data(events, data, error);
    if (end)
        return take_end(events, end, error);
    return 0; /* a keepalive, or something that a later envd sends */
}

static int take_last(struct events *events, json_object *last, struct error *error)
{
    json_object *failure = json_member(last, "error", json_type_object);
    const char *code = json_member_text(failure, "code");
    const char *message = json_member_text(failure, "message");

    events->closed = true;
    if (failure)
        return fail(error, "envd reports %.40s: %.300s", code ? code : "an error",
                    message ? message : "no reason given");
    if (!events->ended)
        return fail(error, "envd ended the stream before the process");
    return 0;
}

int events_feed(struct events *events, const char *data, size_t size, struct error *error)
{
    struct buffer *unparsed = &events->unparsed;

    buffer_add(unparsed, data, size);
    while (unparsed->size >= HEADER_SIZE) {
        unsigned char flags = (unsigned char)unparsed->data[0];
        uint32_t length;

        memcpy(&length, unparsed->data + 1, sizeof length);
        length = ntohl(length);
        if (events->closed)
            return fail(error, "the stream goes on after its last frame");
        if ((flags != FLAGS_MESSAGE && flags != FLAGS_LAST) || length > LARGEST_FRAME)
            return fail(error, "the reply is not a Connect stream");
        if (unparsed->size - HEADER_SIZE < length)
            break;

        cleanup_json json_object *frame = json_parse(unparsed->data + HEADER_SIZE, length, error);

        if (!frame)
            return fail_within(error, "a frame is garbled");
        if ((flags == FLAGS_LAST ? take_last : take_message)(events, frame, error) < 0)
            return -1;
        buffer_drop(unparsed, HEADER_SIZE + length);
    }
    return 0;
}

void events_free(struct events *events)
{
    buffer_free(&events->output);
    buffer_free(&events->diagnostics);
    buffer_free(&events->unparsed);
}
