#include "guest/output.h"

/* The tail has to be held until the end, so it is small however large the limit. */
#define TAIL_MAX (256 * KIB)

void output_limit(struct output *output, uint64_t limit)
{
    output->tail_size = MIN(limit / 2, TAIL_MAX);
    output->head_left = limit - output->tail_size;
}

bool output_read(struct output *output, struct buffer *out)
{
    struct buffer *tail = &output->tail;
    ssize_t got;

    if (output->fd < 0)
        return false;
    if (output->head_left > 0) {
        got = frame_read(out, output->type, output->fd, output->head_left);
        output->head_left -= (uint64_t)MAX(got, 0);
    } else {
        got = buffer_read(tail, output->fd, FRAME_PIECE);
        if (tail->size > output->tail_size) {
            output->truncated = true;
            buffer_drop(tail, tail->size - output->tail_size);
        }
    }
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        output->truncated |= got < 0;
        close_fd(&output->fd);
    }
    return got > 0;
}

void output_finish(struct output *output, struct buffer *out)
{
    if (output->truncated)
        frame_add(out, output->type, TRUNCATION_MARK, strlen(TRUNCATION_MARK));
    if (output->tail.size > 0)
        frame_add(out, output->type, output->tail.data, output->tail.size);
}
