/* The guest's frames, as the host reads them. The guest shares its box, so none is believed. */
#pragma once

#include "run/exchange.h"

struct report {
    const struct sbx_limits *limits;
    enum returns returns;
    bool warming; /* FRAME_READY is the last frame */
    struct sink *sink;

    bool started;
    uint64_t output_bytes[2], files, file_bytes, data_due, notes;
    struct ending ending;
};

/* Passes on what is in order and within the limits. Gives 1 for the last frame, 0, or -1. */
int report_take(struct report *report, struct frame *frame, struct error *error);
