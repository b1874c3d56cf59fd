/* Keeping each tier's warm boxes in stock, with CPU time that no run wants. */
#include "broker/state.h"

#include "broker/worker.h"
#include "run/warm.h"

#include <stdio.h>

/* A warm run is over within this time, and should have the machine to itself until then. */
#define QUIET (5 * MILLISECOND)

/* Runs that last this long are more likely asleep than short of CPU, so they stop counting. */
#define SETTLED SECOND

#define BACKOFF_MAX (300 * SECOND)

void pool_reset(struct broker *broker)
{
    free(broker->pools);
    broker->pools = must(calloc(broker->policy->tier_count, sizeof *broker->pools));
    for (size_t i = 0; i < broker->policy->tier_count; i++)
        broker->pools[i].wanted = !broker->is_private && !broker->draining;
    for (struct worker *worker = broker->workers; worker; worker = worker->next)
        if (worker->state == WARMING || worker->state == WAITING)
            worker_retire(worker);
}

/* Only for a worker that is warming or waiting, since those are all of the current policy. */
static struct pool *pool_of(struct broker *broker, const struct worker *worker)
{
    struct error ignored;

    return &broker->pools[policy_tier(broker->policy, worker->tier, &ignored) -
                          broker->policy->tiers];
}

void pool_take_news(struct broker *broker, struct worker *worker, const char *news)
{
    struct pool *pool = pool_of(broker, worker);

    if (*news == WORKER_READY) {
        worker->state = WAITING;
        return;
    }
    if (*news == WORKER_EXPIRED) {
        /* Remote boxes cost money, so no more are made until the next job. */
        pool->wanted = false;
    } else {
        fprintf(stderr, "sbx: the tier `%s` runs cold for now: %s\n", worker->tier,
                *news == WORKER_FAILED ? news + 1 : "a worker died");
        pool->backoff = MIN(MAX(2 * pool->backoff, SECOND), BACKOFF_MAX);
        pool->not_before = now() + pool->backoff;
    }
    worker_retire(worker);
}

struct worker *pool_take(struct broker *broker, const struct tier *tier, const struct route *route)
{
    struct pool *pool = &broker->pools[tier - broker->policy->tiers];

    if (broker->draining || !warm_suits(tier, route))
        return NULL;
    pool->wanted = true;
    for (struct worker *worker = broker->workers; worker; worker = worker->next) {
        if (worker->state == WAITING && equal(worker->tier, tier->name)) {
            pool->backoff = 0;
            return worker;
        }
    }
    return NULL;
}

static int count(const struct broker *broker, enum worker_state state, const struct tier *tier)
{
    int found = 0;

    for (const struct worker *worker = broker->workers; worker; worker = worker->next)
        found += worker->state == state && (!tier || equal(worker->tier, tier->name));
    return found;
}

/* The wanted pool that has the fewest boxes, and is short of some. */
static const struct tier *emptiest_pool(const struct broker *broker, int64_t *next)
{
    const struct tier *chosen = NULL;
    int fewest = RUNS_MAX;

    for (size_t i = 0; i < broker->policy->tier_count; i++) {
        const struct tier *tier = &broker->policy->tiers[i];

        if (tier->pool.size == 0 || !broker->pools[i].wanted)
            continue;

        int stock = count(broker, WARMING, tier) + count(broker, WAITING, tier);
        if (stock < tier->pool.size && now() < broker->pools[i].not_before) {
            *next = MIN(*next, broker->pools[i].not_before);
        } else if (stock < MIN(tier->pool.size, fewest)) {
            fewest = stock;
            chosen = tier;
        }
    }
    return chosen;
}

int64_t pool_refill(struct broker *broker)
{
    int64_t next = NEVER;
    struct error error;

    for (const struct tier *tier; (tier = emptiest_pool(broker, &next));) {
        int64_t calm_for = now() - broker->last_change;
        int busy = calm_for < SETTLED ? count(broker, BUSY, NULL) : 0;

        /* With no run in flight one core is still left free, for the next. */
        if (calm_for < QUIET)
            return MIN(next, broker->last_change + QUIET);
        if (count(broker, WARMING, NULL) + MAX(busy, 1) >= MAX((int)usable_cores(), busy ? 1 : 2))
            return busy ? MIN(next, broker->last_change + SETTLED) : next;
        if (!worker_start(broker, tier, NULL, &error))
            return MIN(next, now() + SECOND);
    }
    return next;
}
