/* One run's traffic on a stream, to a guest or to the broker: files and stdin out, frames back. */
#pragma once

#include "common/io.h"
#include "common/protocol.h"

/* Where a run's input files and stdin come from. */
struct feed {
    /*
     * Adds some FILE and DATA frames, or once it has said FEED_FILES_ENDED, some STDIN frames.
     * Gives one of the values below, or -1.
     */
    int (*fill)(struct feed *feed, struct buffer *out, struct error *error);
    int fd; /* to wait for after FEED_WAITING */
};
enum {
    FEED_MORE,
    FEED_WAITING,
    FEED_FILES_ENDED,
    FEED_ENDED
};

/* Where a run's NOTE, STDOUT, STDERR, FILE and DATA frames go. It may block. */
struct sink {
    int (*take)(struct sink *sink, const struct frame *frame, struct error *error);
};

struct exchange {
    int stream;
    int cancel; /* the exchange ends when this hangs up; or -1 */
    struct buffer in, out;
    struct feed *feed;         /* or NULL */
    struct buffer after_files; /* sent between the feed's files and its stdin */
    int64_t deadline;          /* put back as data moves, and for time spent in `take` */

    /* Gives 1 for the last frame, 0 for others, or -1. */
    int (*take)(void *context, struct frame *frame, struct error *error);

    /* Optional: another descriptor to watch, and what to do when it can be read. */
    int side;
    int (*hear_side)(void *context, struct error *error);
    void *context;
};

enum {
    EXCHANGE_COMPLETE,
    EXCHANGE_BROKE,
    EXCHANGE_EXPIRED
};

/* Gives one of the above, or -1. */
int exchange_run(struct exchange *exchange, struct error *error);

void exchange_free(struct exchange *exchange);
#define cleanup_exchange CLEANUP(exchange_free)

/* The time that moving `bytes` earns. A link slower than 64K a second counts as stalled. */
static inline int64_t time_to_move(size_t bytes)
{
    return (int64_t)bytes * 16;
}
