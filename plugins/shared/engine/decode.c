#include "shared/engine/decode.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define LONGEST_HEAD (16 * KIB)
#define LONGEST_LINE (64 * KIB)
#define LONGEST_COMPLAINT 600

enum {
    FRAME_STDOUT = 1,
    FRAME_ENGINE_ERROR = 3
};

int decode_head(struct buffer *received, struct error *error)
{
    const char *text = buffer_text(received);
    const char *end = memmem(text, MIN(received->size, LONGEST_HEAD), "\r\n\r\n", 4);
    char digits[4] = "";

    if (!end)
        return received->size < LONGEST_HEAD ? 0 : fail(error, "its head never ends");
    /* A bare space in the format would match line ends too, and read on past the head. */
    if (sscanf(text, "HTTP/1.%*1[01]%*1[ ]%3[0-9]", digits) != 1 || strlen(digits) < 3 ||
        *digits == '0')
        return fail(error, "it is not HTTP");
    buffer_drop(received, (size_t)(end + 4 - text));
    return (int)strtol(digits, NULL, 10);
}

/* A header is the stream's number, three zeros, and the payload's size with its high byte first. */
static int take_header_byte(struct frames *frames, unsigned char byte, struct error *error)
{
    size_t place = frames->header_size;

    if (place < 4 && byte > (place == 0 ? FRAME_ENGINE_ERROR : 0))
        return fail(error, "the container's output is not in frames");
    frames->header[frames->header_size++] = byte;
    if (place >= 4)
        frames->remaining = frames->remaining << 8 | byte;
    return 0;
}

int decode_frames(struct frames *frames, const char *data, size_t size, struct error *error)
{
    while (size > 0) {
        size_t taken = 1;

        if (frames->header_size < sizeof frames->header) {
            if (take_header_byte(frames, (unsigned char)*data, error) < 0)
                return -1;
        } else {
            taken = MIN(size, frames->remaining);
            frames->remaining -= (uint32_t)taken;
            if (frames->header[0] <= FRAME_STDOUT)
                buffer_add(&frames->output, data, taken);
            else
                buffer_add(&frames->errors, data,
                           MIN(taken, LONGEST_COMPLAINT - frames->errors.size));
        }
        if (frames->header_size == sizeof frames->header && frames->remaining == 0)
            frames->header_size = 0;
        data += taken;
        size -= taken;
    }
    return 0;
}

void frames_free(struct frames *frames)
{
    buffer_free(&frames->output);
    buffer_free(&frames->errors);
}

static char *one_line(const char *text)
{
    size_t size = strnlen(text, LONGEST_COMPLAINT);

    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    char *line = must(strndup(text, size));
    make_printable(line);
    return line;
}

static int64_t megabytes(json_object *progress, const char *key)
{
    return json_object_get_int64(json_member(progress, key, json_type_int)) / (int64_t)MIB;
}

static int take_pull_line(struct pull_report *report, struct error *error)
{
    cleanup_json json_object *news = json_parse(report->line.data, report->line.size, error);

    if (!news)
        return fail_within(error, "the engine's report is malformed");

    /* The reply's status was sent before the pull began, so this is the only sign of failure. */
    const char *failure =
        json_member_text(json_member(news, "errorDetail", json_type_object), "message")
            ?: json_member_text(news, "error");
    if (failure) {
        cleanup_free char *cause = one_line(failure);
        return fail(error, "%s", cause);
    }

    json_object *progress = json_member(news, "progressDetail", json_type_object);
    const char *status = json_member_text(news, "status") ?: "";
    if (megabytes(progress, "total") > 0)
        snprintf(report->status, sizeof report->status, "%.100s %" PRId64 "M of %" PRId64 "M",
                 status, megabytes(progress, "current"), megabytes(progress, "total"));
    else if (*status)
        snprintf(report->status, sizeof report->status, "%.100s", status);
    make_printable(report->status);
    return 0;
}

int decode_pull(struct pull_report *report, const char *data, size_t size, struct error *error)
{
    for (const char *end = data + size; data < end; data++) {
        if (*data != '\n' && *data != '\r') {
            if (report->line.size == LONGEST_LINE)
                return fail(error, "the engine's report is malformed: a line never ends");
            buffer_add(&report->line, data, 1);
        } else if (report->line.size > 0) {
            if (take_pull_line(report, error) < 0)
                return -1;
            buffer_drop(&report->line, report->line.size);
        }
    }
    return 0;
}

char *decode_refusal(const struct buffer *body)
{
    struct error ignored;
    cleanup_json json_object *reply = json_parse(buffer_text(body), body->size, &ignored);

    return one_line(json_member_text(reply, "message") ?: buffer_text(body));
}
