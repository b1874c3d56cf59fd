/* The life of one sandbox, as the control plane sees it. */
#pragma once

#include "e2b/api.h"

/* Set the first two. */
struct sandbox {
    struct api api;
    const struct sbx_box *box;

    char *id;    /* NULL until it is known to exist */
    char *token; /* for envd */
    char *envd_url;

    int64_t expires; /* the earliest that E2B may end it */
    int64_t needed_until;
    struct {
        struct http_call call;
        char json[32];
        int64_t expires; /* if it succeeds */
        int64_t not_before;
    } renewal;
};

int sandbox_create(struct sandbox *sandbox, struct error *error);

/* Fails if the VM, whose size the template fixes, is too small for the limits. */
int sandbox_vet(struct sandbox *sandbox, struct error *error);

/*
 * Large files spend time outside `wall`. So whoever moves bytes says for how many microseconds more
 * the sandbox is needed, and sandbox_renew(), called often, extends its life in the background once
 * less than half of `grace` would be left. A run that has stopped moving expires.
 */
void sandbox_need(struct sandbox *sandbox, int64_t time);
void sandbox_renew(struct sandbox *sandbox);

/* Deletes the sandbox, and any that failed attempts made. Whatever it misses expires. */
void sandbox_delete(struct sandbox *sandbox);

void sandbox_free(struct sandbox *sandbox);
