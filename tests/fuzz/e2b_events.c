/* envd's stream must parse to the same thing however the network cuts it up. */
#include "e2b/events.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int feed(struct events *events, const uint8_t *data, size_t size, size_t piece)
{
    struct error error;

    for (size_t at = 0; at < size; at += piece)
        if (events_feed(events, (const char *)data + at, MIN(piece, size - at), &error) < 0)
            return -1;
    return 0;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(events_free) struct events whole = {0}, cut = {0};

    if (feed(&whole, data, size, size) != feed(&cut, data, size, size % 7 + 1) ||
        whole.pid != cut.pid || whole.ended != cut.ended || whole.succeeded != cut.succeeded ||
        !same_bytes(&whole.output, &cut.output) ||
        !same_bytes(&whole.diagnostics, &cut.diagnostics))
        abort();
    return 0;
}
