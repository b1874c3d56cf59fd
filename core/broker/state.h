/* What the broker knows. Private to this folder. */
#pragma once

#include "broker/message.h"

struct client {
    struct client *next; /* in order of arrival */
    int fd;
    uid_t uid;
    struct buffer route;    /* the bytes that have been read */
    struct arrival arrival; /* what they say; once it is routed, the client is in the queue */
    int64_t deadline;
};

struct worker {
    struct worker *next; /* in order of starting */
    int link;
    enum {
        WARMING,
        WAITING,
        BUSY,
        LEAVING
    } state;
    char tier[NAME_LENGTH_MAX + 1];
    uid_t uid;       /* of its client, while it is busy */
    int64_t expires; /* while it waits */
};

struct pool {
    bool wanted;        /* false until a private broker needs it, or after remote boxes expired */
    int64_t not_before; /* after a failure */
    int64_t backoff;
};

struct broker {
    struct policy *policy;
    bool is_private; /* it has one caller, who bounds its own runs */
    bool draining;
    struct client *clients;
    struct worker *workers;
    struct pool *pools;  /* one for each tier */
    int64_t last_change; /* when a run last began or ended */
};

/* Forks a worker for `client`, or a warm one if that is NULL. */
struct worker *worker_start(struct broker *broker, const struct tier *tier,
                            const struct client *client, struct error *error);

/* Tells a warm worker that it will get no client. */
void worker_retire(struct worker *worker);

/* queue.c */
void queue_accept(struct broker *broker, int fd);
void queue_hear(struct client *client);
void queue_dispatch(struct broker *broker);
int64_t queue_next_deadline(const struct broker *broker);

/* pool.c */
void pool_reset(struct broker *broker);
void pool_hear(struct broker *broker, struct worker *worker, const char *news);
struct worker *pool_take(struct broker *broker, const struct tier *tier, const struct job *job);

/* Starts what is missing, if this is a good moment. Gives the time to be called again. */
int64_t pool_refill(struct broker *broker);
