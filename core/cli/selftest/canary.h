/* Things on the host for the attacks to aim at. All are made here, and all are harmless to lose. */
#pragma once

#include "common/buffer.h"

struct canaries {
    char folder[32]; /* holds `credentials` and `socket`, and is the abstract socket's name */
    int watched[6];  /* each becomes readable if an attack reaches what is behind it */
    int credentials, terminal;
    struct strings arguments; /* where the attacks are to look */
};

int canaries_create(struct canaries *canaries, struct error *error);

/* Whether anything has been reached. */
bool canaries_reached(const struct canaries *canaries);

/* Also for canaries that were only partly made. */
void canaries_remove(struct canaries *canaries);
