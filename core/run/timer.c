#include "run/timer.h"

#define MICROSECONDS_A_BYTE 16

/* Stopping sbx costs a timer at most this much, since no wait that it is charged for is longer. */
#define SLICE (500 * MILLISECOND)

#define STOPPED_ANSWERING(when)                                                                    \
    "the backend `%s` stopped answering " when "; `sbx doctor` may show why"

static const char *const lateness[] = {
    [TIMER_WARMING] = STOPPED_ANSWERING("while the box warmed up"),
    [TIMER_IDLE] = "a box of the backend `%s` has waited too long for a job",
    [TIMER_LOADING] = STOPPED_ANSWERING("before the program started"),
    [TIMER_RUNNING] = STOPPED_ANSWERING("while the program ran"),
    [TIMER_RETURNING] = STOPPED_ANSWERING("while the program's files were returned"),
    [TIMER_CANCELLING] = STOPPED_ANSWERING("when the program was cancelled"),
    [TIMER_SENDING] = "the caller stopped sending the code and its input files; run it again",
    [TIMER_READING] = "the caller stopped reading the output; run it again",
};

void timer_earn(struct timer *timer, size_t bytes)
{
    if (timer->left < timer->silence)
        timer->left += MIN((int64_t)bytes * MICROSECONDS_A_BYTE, timer->silence - timer->left);
}

struct wait wait_begin(void)
{
    return (struct wait){now(), NEVER};
}

void wait_limit(struct wait *wait, const struct timer *timer)
{
    /* A box is no less idle for sbx being stopped, and waking for it would cost CPU time. */
    int64_t longest = timer->state == TIMER_IDLE ? NEVER : SLICE;

    if (timer->left != NEVER)
        wait->longest = MIN(wait->longest, MIN(MAX(timer->left, 0), longest));
}

int64_t wait_deadline(const struct wait *wait)
{
    return wait->longest == NEVER ? NEVER : wait->began + wait->longest;
}

int64_t wait_elapsed(const struct wait *wait)
{
    return MIN(now() - wait->began, wait->longest);
}

bool timer_charge(struct timer *timer, int64_t elapsed, const char *backend, struct error *error)
{
    if (timer->left == NEVER)
        return true;
    timer->left -= elapsed;
    if (timer->left <= 0)
        error_set(error, lateness[timer->state], backend);
    return timer->left > 0;
}

int timer_wait_for(struct timer *timer, int fd, short events, struct error *error)
{
    for (;;) {
        struct wait wait = wait_begin();

        wait_limit(&wait, timer);

        int status = wait_for(fd, events, wait_deadline(&wait));
        if (status < 0 && errno != ETIMEDOUT)
            return fail(error, "cannot wait for the caller: %m");
        if (!timer_charge(timer, wait_elapsed(&wait), NULL, error))
            return -1;
        if (status == 0)
            return 0;
    }
}
