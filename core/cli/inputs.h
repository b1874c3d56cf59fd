/* A caller's input files and stdin, as a source. Files on the host are read only as they are sent.
 */
#pragma once

#include "run/job.h"
#include "run/job_io.h"

struct inputs {
    struct source source;
    struct buffer files; /* of struct input */
    uint64_t bytes;
    char *program_name;

    /* Stdin is these bytes, and then source.fd unless that is -1. */
    struct buffer stdin_bytes;

    size_t next, offset;
    int reading;
    enum {
        SENDING_HEADER,
        SENDING_DATA,
        SENDING_STDIN
    } stage;
};

struct inputs inputs_new(int stdin_fd);
void inputs_free(struct inputs *inputs);
#define cleanup_inputs CLEANUP(inputs_free)

/* A file or folder of the host, under its own name. Links within a folder stay links. */
int inputs_add_path(struct inputs *inputs, const char *path, struct error *error);

/* A file with these contents, which it takes, leaving `contents` empty. */
int inputs_add_file(struct inputs *inputs, const char *path, struct buffer *contents,
                    struct error *error);

/* Once all are added: tells the request their size, and names the program so as not to clash. */
void inputs_announce(struct inputs *inputs, const struct policy *policy, struct job *job);
