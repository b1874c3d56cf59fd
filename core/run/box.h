/* A box as sbx holds it: the keeper that has its backend, and the stream to its guest. */
#pragma once

#include "plugin/keeper.h"
#include "run/report.h"

/* 32 hex digits. */
struct id {
    char text[33];
};
int id_make(struct id *id, struct error *error);

/* How long a warm box may take to start its interpreter and preload. */
#define WARMING_SECONDS 120

struct box {
    /* Set before box_open(). */
    const struct policy *policy;
    const struct tier *tier;
    struct sbx_limits limits;
    struct strings environment;
    uint64_t idle_ms;
    bool diagnosing;
    bool unadmitted; /* the guards have yet to speak: see box_admit() */

    struct id id;
    struct keeper keeper;
    int stream;
    bool opened;     /* the backend has made it */
    bool set_up;     /* the guest has been sent its limits and environment */
    uint64_t traits; /* the backend's, once it is opened */
};

#define NO_BOX                                                                                     \
    {                                                                                              \
        .keeper = NO_KEEPER, .stream = -1                                                          \
    }

/* The tier's variables and secrets, and then the caller's. */
int box_environment(const struct tier *tier, const struct strings *extra,
                    struct strings *environment, struct error *error);

/* Sets the backend going, and does not wait for it. */
int box_open(struct box *box, struct error *error);
void box_admit(struct box *box);

/* Runs an exchange with the guest up to the report's last frame. box_begin() starts its output. */
void box_begin(struct box *box, struct exchange *exchange);
int box_exchange(struct box *box, struct exchange *exchange, struct report *report,
                 struct error *error);

/* The box is removed in the background. */
void box_close(struct box *box);
#define cleanup_box CLEANUP(box_close)
