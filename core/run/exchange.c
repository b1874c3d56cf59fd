#include "run/exchange.h"

#include "plugin/keeper.h"

#include <poll.h>
#include <sys/socket.h>

struct progress {
    int feed_state;
    bool files_ended;
    bool peer_is_deaf; /* it may still have something to say */
};

static void put_back(struct exchange *exchange, int64_t time)
{
    if (exchange->deadline != NEVER)
        exchange->deadline += time;
}

static int fill(struct exchange *exchange, struct progress *progress, struct error *error)
{
    while (exchange->feed && progress->feed_state == FEED_MORE &&
           exchange->out.size < FRAME_PIECE) {
        size_t before = exchange->out.size;

        progress->feed_state = exchange->feed->fill(exchange->feed, &exchange->out, error);
        if (!progress->files_ended)
            put_back(exchange, time_to_move(exchange->out.size - before));
        if (progress->feed_state == FEED_FILES_ENDED) {
            buffer_add(&exchange->out, exchange->after_files.data, exchange->after_files.size);
            progress->files_ended = true;
            progress->feed_state = FEED_MORE;
        }
    }
    return progress->feed_state < 0 ? -1 : 0;
}

static void send_some(struct exchange *exchange, struct progress *progress)
{
    ssize_t sent =
        send(exchange->stream, exchange->out.data, exchange->out.size, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent >= 0)
        buffer_drop(&exchange->out, (size_t)sent);
    else if (errno != EAGAIN)
        progress->peer_is_deaf = true;
}

static int take_frames(struct exchange *exchange, struct error *error)
{
    struct frame frame;
    int found;

    while ((found = frame_next(&exchange->in, &frame)) > 0) {
        int64_t began = now(), deadline = exchange->deadline;
        size_t size = frame.size;
        int last = exchange->take(exchange->context, &frame, error);

        if (last != 0)
            return last;
        if (exchange->deadline == deadline)
            put_back(exchange, now() - began + time_to_move(size));
    }
    return found < 0 ? fail(error, "the box sent bytes that are not sbx's protocol") : 0;
}

int exchange_run(struct exchange *exchange, struct error *error)
{
    enum {
        STREAM,
        FEED,
        SIDE,
        CANCEL
    };
    struct progress progress = {.feed_state = exchange->feed ? FEED_MORE : FEED_ENDED};

    put_back(exchange, time_to_move(exchange->out.size));
    for (;;) {
        if (!progress.peer_is_deaf && fill(exchange, &progress, error) < 0)
            return -1;
        if (!progress.peer_is_deaf && exchange->out.size > 0)
            send_some(exchange, &progress);

        bool sending =
            !progress.peer_is_deaf && (exchange->out.size > 0 || progress.feed_state == FEED_MORE);
        struct pollfd fds[] = {
            [STREAM] = {exchange->stream, POLLIN | (sending ? POLLOUT : 0)},
            [FEED] = {progress.feed_state == FEED_WAITING ? exchange->feed->fd : -1, POLLIN},
            [SIDE] = {exchange->hear_side ? exchange->side : -1, POLLIN},
            [CANCEL] = {exchange->cancel, POLLRDHUP},
        };

        if (poll(fds, COUNT(fds), poll_timeout(exchange->deadline)) < 0 && errno != EINTR)
            return fail(error, "cannot wait for the box: %m");
        if (fds[CANCEL].revents)
            return fail(error, INTERRUPTED);
        if (fds[FEED].revents)
            progress.feed_state = FEED_MORE;

        /* The stream comes first: a result that is already here outranks a later failure. */
        if (fds[STREAM].revents & ~POLLOUT) {
            if (buffer_read(&exchange->in, exchange->stream, 2 * FRAME_PIECE) <= 0)
                return EXCHANGE_BROKE;

            int last = take_frames(exchange, error);
            if (last != 0)
                return last < 0 ? -1 : EXCHANGE_COMPLETE;
        } else if (exchange->hear_side && fds[SIDE].revents &&
                   exchange->hear_side(exchange->context, error) < 0) {
            return -1;
        }
        if (now() >= exchange->deadline && !(fds[STREAM].revents & POLLIN))
            return EXCHANGE_EXPIRED;
    }
}

void exchange_free(struct exchange *exchange)
{
    buffer_free(&exchange->in);
    buffer_free(&exchange->out);
    buffer_free(&exchange->after_files);
}
