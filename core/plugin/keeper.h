/*
 * A keeper is the process that holds plugins for one box or one run. Plugin code never runs
 * anywhere else, so a crash or a hang costs only that run. It has a session of its own, and
 * outlives sbx to clean up.
 *
 * This is sbx's side of it. step.h is the other.
 */
#pragma once

#include "common/protocol.h"
#include "policy/policy.h"

struct keeper {
    pid_t pid;
    int control;
    int errors; /* its stderr */
    struct buffer received;
    char step[NAME_LENGTH_MAX + 1]; /* the instance that it last called */
    int64_t allowed_until;          /* if a plugin has asked for time */
    uint64_t answer;                /* what came with FRAME_DONE */
    bool died;                      /* without a word: its plugin crashed or hung */

    /* Optional. Receives each FRAME_NOTE. */
    void (*note)(void *context, const struct frame *frame);
    void *note_context;
};

#define NO_KEEPER                                                                                  \
    {                                                                                              \
        .control = -1, .errors = -1                                                                \
    }

/* Forks, and runs `function` there with no descriptor of sbx's but `shared`, which may be -1. */
int keeper_start(struct keeper *keeper, void (*function)(const void *context), const void *context,
                 int shared, struct error *error);

/* From KEEPER_DENIED on, the error says why. */
enum keeper_state {
    KEEPER_BUSY,
    KEEPER_DONE,
    KEEPER_DENIED,
    KEEPER_CANCELLED,
    KEEPER_FAILED,
};

/* Takes in what it has said, without waiting. */
enum keeper_state keeper_read(struct keeper *keeper, struct error *error);

/* The same, but waits until it is not busy, or until `cancel` hangs up. It bounds its own time. */
enum keeper_state keeper_await(struct keeper *keeper, int cancel, struct error *error);

/* Adds the end of its stderr to the error. */
void keeper_quote(const struct keeper *keeper, struct error *error);

/* Kills one that has stopped answering. It then counts as having died. */
void keeper_kill(struct keeper *keeper);

/* Lets it finish by itself. */
void keeper_release(struct keeper *keeper);
