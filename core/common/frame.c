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

int frame_next(struct buffer *in, struct frame *frame)
{
    struct header header;

    if (in->size < FRAME_HEADER)
        return 0;
    memcpy(&header, in->data, sizeof header);

    size_t size = le32toh(header.size);
    if (size > FRAME_MAX || header.lane != 0)
        return -1;
    if (in->size - FRAME_HEADER < size)
        return 0;
    *frame =
        (struct frame){.type = le16toh(header.type), .data = in->data + FRAME_HEADER, .size = size};
    buffer_drop(in, FRAME_HEADER + size);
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
