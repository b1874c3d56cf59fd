/* Things on the host for the attacks to aim at. All are made here, and all are harmless to lose. */
#pragma once

#include "base/buffer.h"

struct bait {
    char folder[32]; /* holds `credentials` and `socket`, and is the abstract socket's name */
    int watched[6];  /* each becomes readable if an attack reaches what is behind it */
    int credentials, terminal;
    struct strings arguments; /* where the attacks are to look */
};

int bait_lay(struct bait *bait, struct error *error);

/* Whether anything has been reached. */
bool bait_taken(const struct bait *bait);

/* Also for bait that was only partly laid. */
void bait_remove(struct bait *bait);
