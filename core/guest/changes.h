/* The regular files that a job made or changed, sent back a piece at a time. */
#pragma once

#include "common/protocol.h"
#include "common/tree.h"
#include "guest/box.h"

/* Times cannot tell what changed: they are coarse, and a write through mmap may not touch them. */
struct fingerprint {
    uint64_t identity; /* of the path and size */
    uint64_t contents;
};

/* Set `returns`, and `fd` to -1. */
struct changes {
    enum returns returns;
    struct buffer fingerprints; /* of the files that were there before, sorted */
    struct tree_walker walker;
    uint64_t bytes_left, files_left;
    uint64_t left_behind; /* files that could not be sent whole */

    /* The file that is being hashed or sent. */
    int fd;
    struct file_header file;
    struct fingerprint print;
    uint64_t offset, data_due;
};

/* Begins a walk through the work folder: one before the program starts, and one after it ends. */
int changes_open(struct changes *changes, const struct guest_box *box, struct error *error);

/* A step of the first: files that stay as they are now will not be sent. Gives 1, 0 at the end, or
 * -1. */
int changes_remember(struct changes *changes, const struct guest_box *box, struct error *error);

/* A step of the second. */
int changes_send(struct changes *changes, const struct guest_box *box, struct buffer *out,
                 struct error *error);

void changes_free(struct changes *changes);
