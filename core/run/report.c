#include "run/report.h"

#define NOTES_MAX 32

static bool output_fits(struct report *report, const struct frame *frame)
{
    uint64_t *total = &report->output_bytes[frame->type == FRAME_STDERR];

    *total += frame->size;
    return frame->size > 0 && *total <= report->limits->output_bytes + strlen(TRUNCATION_MARK);
}

static bool file_fits(struct report *report, struct frame frame)
{
    struct file_header file;

    if (report->returns == RETURN_NOTHING || !take_file_header(&frame, &file) ||
        file.kind >= FILE_FOLDER || ++report->files > report->limits->files ||
        file.size > report->limits->disk_bytes - report->file_bytes)
        return false;
    report->file_bytes += file.size;
    report->data_due = report->returns == RETURN_CONTENTS ? file.size : 0;
    return true;
}

static bool is_in_order(struct report *report, struct frame *frame)
{
    if (report->data_due > 0) {
        bool fits = frame->type == FRAME_DATA && frame->size > 0 && frame->size <= report->data_due;

        report->data_due -= frame->size;
        return fits;
    }
    switch (frame->type) {
    case FRAME_NOTE:
        return !report->started && ++report->notes <= NOTES_MAX && frame->size <= KIB;
    case FRAME_READY:
        return report->warming;
    case FRAME_STARTED:
        return !report->warming && !report->started && frame->size == 0;
    case FRAME_STDOUT:
    case FRAME_STDERR:
        return report->started && output_fits(report, frame);
    case FRAME_FILE:
        return report->started && file_fits(report, *frame);
    case FRAME_ENDED:
        return report->started && take_ending(frame, &report->ending);
    default:
        return false;
    }
}

int report_take(struct report *report, struct frame *frame, struct error *error)
{
    if (frame->type == FRAME_FAILED)
        return fail(error, "%s", take_text(frame));
    if (!is_in_order(report, frame))
        return fail(error, "the box broke sbx's protocol, so nothing from it can be believed");
    if (frame->type == FRAME_STARTED) {
        report->started = true;
        return 0;
    }
    if (frame->type == FRAME_READY || frame->type == FRAME_ENDED)
        return 1;
    return report->sink ? report->sink->take(report->sink, frame, error) : 0;
}
