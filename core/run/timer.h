/*
 * How long sbx waits, and for whom. Each state has its own allowance, which is charged only for
 * time that sbx spent waiting for that side. So a caller that is stopped, or is not reading, costs
 * the box nothing.
 */
#pragma once

#include "common/io.h"

enum timer_state {
    /* A box. */
    TIMER_OPENING, /* the backend is making it; the keeper enforces this allowance itself */
    TIMER_WARMING, /* the guest is starting an interpreter */
    TIMER_IDLE,    /* it waits for a job */

    /* A job. */
    TIMER_LOADING,    /* its code and files are going in */
    TIMER_RUNNING,    /* the guest enforces `wall`, and has a grace after it to say so */
    TIMER_RETURNING,  /* its files are coming out */
    TIMER_CANCELLING, /* the guest is killing it */

    /* A broker's client. */
    TIMER_SENDING,
    TIMER_READING,
};

struct timer {
    enum timer_state state;
    int64_t left;    /* or NEVER */
    int64_t silence; /* bytes that move earn time back, but only up to this much */
};

static inline struct timer timer_new(enum timer_state state, int64_t allowance)
{
    return (struct timer){state, allowance, allowance};
}

/* A link that is slower than 64K a second runs out in the end. */
void timer_earn(struct timer *timer, size_t bytes);

/* One wait, which may be for several timers. */
struct wait {
    int64_t began, longest;
};
struct wait wait_begin(void);
void wait_limit(struct wait *wait, const struct timer *timer);
int64_t wait_deadline(const struct wait *wait);

/* The time to charge. It is never more than was planned, however long this process was stopped. */
int64_t wait_elapsed(const struct wait *wait);

/* Gives false, and says who was late, if the allowance has run out. */
bool timer_charge(struct timer *timer, int64_t elapsed, const char *backend, struct error *error);

/* Waits for `events` on one descriptor of a client's. */
int timer_wait_for(struct timer *timer, int fd, short events, struct error *error);
