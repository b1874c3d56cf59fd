#include "common/frame.h"

#include <endian.h>

struct header {
    uint32_t size;
    uint16_t type;
    uint16_t lane;
};

size_t frame_begin(struct buffer *out, unsigned type)
{
    struct header header = {.type = htole16((uint16_t)type)};

    buffer_add(out, &header, sizeof header);
    return out->size;
}

void frame_end(struct buffer *out, size_t start)
{
    uint32_t size = htole32((uint32_t)(out->size - start));

    memcpy(out->data + start - FRAME_HEADER, &size, sizeof size);
}

void put_number(struct buffer *out, uint64_t number)
{
    number = htole64(number);
    buffer_add(out, &number, sizeof number);
}

void put_text(struct buffer *out, const char *text)
{
    buffer_add(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

void put_texts(struct buffer *out, const char *const *texts)
{
    size_t count = 0;

    while (texts[count])
        count++;
    put_number(out, count);
    for (size_t i = 0; i < count; i++)
        put_text(out, texts[i]);
}

void frame_add(struct buffer *out, unsigned type, const void *data, size_t size)
{
    size_t sent = 0;

    do {
        size_t start = frame_begin(out, type);
        size_t piece = MIN(size - sent, FRAME_PIECE);

        if (piece > 0)
            buffer_add(out, (const char *)data + sent, piece);
        frame_end(out, start);
        sent += piece;
    } while (sent < size);
}

ssize_t frame_read(struct buffer *out, unsigned type, int fd, size_t size)
{
    size_t start = frame_begin(out, type);
    ssize_t got = buffer_read(out, fd, MIN(size, FRAME_PIECE));

    if (got > 0) {
        frame_end(out, start);
    } else {
        out->size -= FRAME_HEADER;
        buffer_commit(out, 0);
    }
    return got;
}

static struct header header_at(const char *bytes)
{
    struct header header;

    memcpy(&header, bytes, sizeof header);
    return (struct header){le32toh(header.size), le16toh(header.type), le16toh(header.lane)};
}

size_t frames_set_lane(struct buffer *out, size_t from, unsigned lane)
{
    uint16_t number = htole16((uint16_t)lane);

    for (size_t at = from; at < out->size; at += FRAME_HEADER + header_at(out->data + at).size)
        memcpy(out->data + at + offsetof(struct header, lane), &number, sizeof number);
    return out->size - from;
}

size_t frame_peek(const struct buffer *in, struct frame *frame)
{
    struct header header = header_at(in->data);

    *frame = (struct frame){.type = header.type,
                            .data = in->data + FRAME_HEADER,
                            .size = MIN(header.size, in->size - FRAME_HEADER),
                            .lane = header.lane};
    return header.size - frame->size;
}

int frame_next(struct buffer *in, struct frame *frame)
{
    if (in->size < FRAME_HEADER)
        return 0;

    size_t missing = frame_peek(in, frame);
    if (frame->size + missing > FRAME_MAX)
        return -1;
    if (missing > 0)
        return 0;
    buffer_drop(in, FRAME_HEADER + frame->size);
    return 1;
}

static const char *take(struct frame *frame, size_t size)
{
    if (size > frame->size) {
        frame->malformed = true;
        return NULL;
    }
    frame->data += size;
    frame->size -= size;
    return frame->data - size;
}

uint64_t take_number(struct frame *frame)
{
    uint64_t number = 0;
    const char *bytes = take(frame, sizeof number);

    if (bytes)
        memcpy(&number, bytes, sizeof number);
    return le64toh(number);
}

const char *take_text(struct frame *frame)
{
    const char *text = take(frame, strnlen(frame->data, frame->size) + 1);

    return text ? text : "";
}

void take_texts(struct frame *frame, struct strings *texts)
{
    for (uint64_t count = take_number(frame); count > 0 && !frame->malformed; count--)
        strings_add(texts, take_text(frame));
}
