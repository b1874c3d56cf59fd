#include "guest/output.h"

#include <sys/ioctl.h>

/* The tail has to be held until the end, so it is small however large the limit. */
#define TAIL_MAX (256 * KIB)

struct output output_new(enum frame_type type, int fd, uint64_t limit)
{
    size_t tail_size = MIN(limit / 2, TAIL_MAX);

    return (struct output){type, fd, limit - tail_size, tail_size, .unread = UINT64_MAX};
}

void output_free(struct output *output)
{
    close_fd(&output->fd);
    buffer_free(&output->tail);
}

static ssize_t read_some(struct output *output, struct buffer *out)
{
    struct buffer *tail = &output->tail;
    ssize_t got;

    if (output->head_left > 0) {
        got = frame_read(out, output->type, output->fd, MIN(output->head_left, output->unread));
        output->head_left -= (uint64_t)MAX(got, 0);
        return got;
    }
    got = buffer_read(tail, output->fd, MIN(FRAME_PIECE, output->unread));
    if (tail->size > output->tail_size) {
        output->truncated = true;
        buffer_drop(tail, tail->size - output->tail_size);
    }
    return got;
}

void output_read(struct output *output, struct buffer *out)
{
    static char dropped[16 * KIB];
    ssize_t got =
        output->finished ? read(output->fd, dropped, sizeof dropped) : read_some(output, out);

    /* Another reader can have emptied the pipe, so nothing more may come of what was counted. */
    if (output->sealed)
        output->unread = got > 0 ? output->unread - MIN((uint64_t)got, output->unread) : 0;
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        output->truncated |= got < 0;
        close_fd(&output->fd);
    }
}

void output_seal(struct output *output)
{
    int held = 0;

    output->truncated |= output->fd >= 0 && ioctl(output->fd, FIONREAD, &held) < 0;
    output->unread = (uint64_t)held;
    output->sealed = true;
}

void output_finish(struct output *output, struct buffer *out)
{
    if (output->truncated)
        frame_add(out, output->type, TRUNCATION_MARK, strlen(TRUNCATION_MARK));
    if (output->tail.size > 0)
        frame_add(out, output->type, output->tail.data, output->tail.size);
    buffer_free(&output->tail);
    output->finished = true;
}
