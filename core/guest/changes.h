/* The regular files that a job made or changed, sent back a piece at a time. */
#pragma once

#include "common/protocol.h"
#include "common/tree.h"
#include "guest/box.h"

struct changes {
    enum returns returns;
    struct buffer fingerprints; /* of the files that were there before, sorted */
    struct tree_walker walker;
    int outgoing; /* the file being sent, or -1 */
    uint64_t data_due;
    uint64_t bytes_left, files_left;
    uint64_t left_behind; /* files that the limits did not let through */
};

/* Before the program starts: files that stay as they are now will not be sent. */
int changes_begin(struct changes *changes, const struct guest_box *box, enum returns returns,
                  struct error *error);

/* After it has ended. */
int changes_open(struct changes *changes, const struct guest_box *box, struct error *error);

/* Looks at one file, or sends one piece of it. Gives 1, 0 if there is no more, or -1. */
int changes_send(struct changes *changes, const struct guest_box *box, struct buffer *out,
                 struct error *error);

void changes_free(struct changes *changes);
