/* A run's output, files and notes, as a sink: kept in memory, or written out as they come. */
#pragma once

#include "common/json.h"
#include "run/job_io.h"
#include "run/result.h"

/* JSON has to hold a whole result at once, so output and files that are kept have a limit. */
#define CAPTURE_MAX (256 * MIB)

struct returned_file {
    char *path;
    uint64_t size;
    struct buffer contents; /* if they were asked for, and there is no folder */
};

struct capture {
    struct sink sink;
    bool live;  /* output goes to sbx's own stdout and stderr instead */
    int folder; /* files go here instead; or -1 */

    struct buffer output[2]; /* stdout and stderr */
    struct buffer files;     /* of struct returned_file */
    struct strings notes;    /* TOPIC=TEXT */
    uint64_t kept_bytes;
    int writing;
    bool mid_line; /* what was last written to stderr did not end its line */
};

struct capture capture_new(void);
void capture_free(struct capture *capture);
#define cleanup_capture CLEANUP(capture_free)

/* Sends files to `path`, which must be a new or empty folder. */
int capture_files_in(struct capture *capture, const char *path, struct error *error);

/* NULL past the last. */
const struct returned_file *capture_file(const struct capture *capture, size_t index);

/* The result as users get it. Takes a reference to `id`, which may be NULL. */
json_object *result_json(const struct result *result, const struct capture *capture,
                         json_object *id);
