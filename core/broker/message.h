/* A request on its way to the broker: ROUTE, CODE, REQUEST, then the files, GO, and stdin. */
#pragma once

#include "run/exchange.h"
#include "run/job.h"

/* The largest FRAME_ROUTE, header included. */
#define ROUTE_MAX 512

void send_request(struct buffer *out, const struct job *job);

/* A request as it is put together again. */
struct arrival {
    struct job job;
    char *tier, *language, *name; /* what the request's texts point to */
    bool routed, complete;

    /* The rest of the stream, as a feed. */
    struct feed feed;
    struct buffer in;
    bool files_ended;
};

/*
 * Takes the frames in arrival->in, up to the end of the request. Once it is `routed` it has all
 * but the code, name and arguments.
 */
int arrival_take(struct arrival *arrival, struct error *error);

/* Makes arrival->feed pass on the files and stdin that follow on `fd`, which must not block. */
void arrival_feed(struct arrival *arrival, int fd);

void arrival_free(struct arrival *arrival);
#define cleanup_arrival CLEANUP(arrival_free)

/* Passes a descriptor, with at least one byte, over a SOCK_SEQPACKET socket. */
int send_descriptor(int socket, int fd, const void *data, size_t size);

/* Gives the descriptor and adds the bytes, at most ROUTE_MAX, to `data`. Gives -1 at the end. */
int receive_descriptor(int socket, struct buffer *data);
