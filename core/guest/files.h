/* The work folder: files that come in, and files that go back. */
#pragma once

#include "common/protocol.h"

struct files {
    int folder;
    int incoming; /* the file being written, or -1 */
    char *incoming_path;
    uint64_t count, bytes;
    struct buffer fingerprints; /* of the files that came in, sorted */
};

/* Makes the work folder in `scratch`, and enters it. */
int files_open(struct files *files, const char *scratch, struct error *error);

/* Takes a FRAME_FILE or FRAME_DATA. */
int files_receive(struct files *files, struct frame *frame, const struct sbx_limits *limits,
                  struct error *error);

/* Ends the input. With `remember`, files that stay as they are now will not be sent back. */
int files_seal(struct files *files, bool remember, struct error *error);

/*
 * Sends the regular files that are new or changed, writing `out` to stdout as it fills. Counts in
 * *left_behind those that the limits do not let through.
 */
int files_return(struct files *files, enum returns returns, const struct sbx_limits *limits,
                 struct buffer *out, uint64_t *left_behind);
