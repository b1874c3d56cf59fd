/* An engine's streams must decode to the same thing however the socket cuts them up. */
#include "shared/engine/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct decoded {
    int status; /* of the attach reply */
    int frames_result;
    int pull_result;
    struct buffer head;
    struct frames frames;
    struct pull_report report;
};

static void decoded_free(struct decoded *decoded)
{
    buffer_free(&decoded->head);
    buffer_free(&decoded->report.line);
    frames_free(&decoded->frames);
}

/* A head, and then frames. */
static void feed_attach(struct decoded *decoded, const char *data, size_t size)
{
    struct error error;

    if (decoded->status == 0) {
        buffer_add(&decoded->head, data, size);
        decoded->status = decode_head(&decoded->head, &error);
        data = decoded->head.data;
        size = decoded->head.size;
    }
    if (decoded->status > 0 && decoded->frames_result == 0)
        decoded->frames_result = decode_frames(&decoded->frames, data, size, &error);
}

static void feed(struct decoded *decoded, const char *data, size_t size, size_t piece)
{
    struct error error;

    for (size_t at = 0; at < size; at += piece) {
        size_t part = MIN(piece, size - at);

        feed_attach(decoded, data + at, part);
        if (decoded->pull_result == 0)
            decoded->pull_result = decode_pull(&decoded->report, data + at, part, &error);
    }
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(decoded_free) struct decoded whole = {0}, cut = {0};
    cleanup_buffer struct buffer body = {0};

    feed(&whole, (const char *)data, size, size);
    feed(&cut, (const char *)data, size, size % 7 + 1);
    if (whole.status != cut.status || whole.frames_result != cut.frames_result ||
        whole.pull_result != cut.pull_result || !equal(whole.report.status, cut.report.status) ||
        !same_bytes(&whole.frames.output, &cut.frames.output) ||
        !same_bytes(&whole.frames.errors, &cut.frames.errors))
        abort();

    buffer_add(&body, data, size);
    cleanup_free char *refusal = decode_refusal(&body);
    if (strpbrk(refusal, "\n\r\033"))
        abort();
    return 0;
}
