/* What the frames say. docs/architecture.md shows their order. */
#pragma once

#include "common/frame.h"

#include <sbx/plugin.h>

/* Both ends come from one build of sbx, and refuse any other number. */
#define PROTOCOL_VERSION 1

enum frame_type {
    /* To the guest. */
    FRAME_SETUP = 1, /* version, limits, whether to give notes, environment */
    FRAME_WARM,      /* a search path variable, a folder to put first in it, command */
    FRAME_START,     /* limits, enum returns, whether the command is an interpreter, command */
    FRAME_STDIN,     /* bytes; empty at the end */

    /* Both ways. */
    FRAME_FILE, /* struct file_header */
    FRAME_DATA, /* bytes of the last file */

    /* From the guest. */
    FRAME_NOTE,    /* topic, text */
    FRAME_READY,   /* the warm interpreter waits */
    FRAME_STARTED, /* the program runs */
    FRAME_STDOUT,  /* bytes */
    FRAME_STDERR,  /* bytes */
    FRAME_ENDED,   /* struct ending; the last frame */
    FRAME_FAILED,  /* text; the last frame */

    /* Between a client and the broker, which also use FILE, DATA, STDIN, NOTE, STDOUT and STDERR.
     */
    FRAME_ROUTE,   /* what the broker needs to choose a box */
    FRAME_CODE,    /* bytes */
    FRAME_REQUEST, /* the rest of the request */
    FRAME_GO,      /* no more files follow */
    FRAME_RESULT,  /* the last frame */

    /* Between sbx and the processes that hold its plugins. */
    FRAME_ALLOW,  /* seconds */
    FRAME_STEP,   /* the instance that is called next */
    FRAME_DONE,   /* the step succeeded */
    FRAME_DENIED, /* text */
};

/* What comes back of the files that the program made or changed. */
enum returns {
    RETURN_NOTHING,
    RETURN_NAMES,
    RETURN_CONTENTS
};

#define TRUNCATION_MARK "\n[output truncated]\n"

enum file_kind {
    FILE_PLAIN,
    FILE_EXECUTABLE,
    FILE_FOLDER,
    FILE_LINK
};

struct file_header {
    enum file_kind kind;
    uint64_t size;
    const char *path;   /* within the work folder */
    const char *target; /* of a link */
};

struct ending {
    uint64_t wait_status;
    uint64_t killed_by;  /* the limit that ended the program, as SBX_WALL and so on; or 0 */
    uint64_t limits_hit; /* a set of the same */
    uint64_t files_left_behind;
    int64_t cpu_microseconds;
    int64_t peak_memory_bytes;
};

void put_limits(struct buffer *out, const struct sbx_limits *limits);
void take_limits(struct frame *frame, struct sbx_limits *limits);

void send_file_header(struct buffer *out, const struct file_header *file);
bool take_file_header(struct frame *frame, struct file_header *file);

void send_ending(struct buffer *out, const struct ending *ending);
bool take_ending(struct frame *frame, struct ending *ending);

/* A frame of one text, and a FRAME_NOTE. */
void send_text(struct buffer *out, enum frame_type type, const char *text);
void send_note(struct buffer *out, const char *topic, const char *text);
