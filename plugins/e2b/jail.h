/* sbx-jail in the VM: getting it there, starting it, and carrying the guest's stream. */
#pragma once

#include "e2b/envd.h"
#include "e2b/events.h"

/* Set the first two. */
struct jail {
    struct sbx_instance *self;
    struct sandbox *sandbox;

    struct buffer executable;
    struct envd_call upload, start, send;
    struct events events;
    struct buffer input; /* from sbx, and not yet sent */
};

/* Reads the executable. Do it before there is a sandbox to pay for. */
int jail_load(struct jail *jail, struct error *error);

/* Begins the upload and the start side by side. Nothing runs until jail_relay(). */
void jail_begin(struct jail *jail);
int jail_await(struct jail *jail, struct error *error);

/* Carries bytes both ways until the process ends or sbx hangs up. */
int jail_relay(struct jail *jail, struct error *error);

void jail_free(struct jail *jail);
