#include "common/protocol.h"

#include "common/tree.h"

void put_limits(struct buffer *out, const struct sbx_limits *limits)
{
    put_number(out, limits->wall_ms);
    put_number(out, limits->cpu_time_ms);
    put_number(out, limits->memory_bytes);
    put_number(out, limits->processes);
    put_number(out, limits->disk_bytes);
    put_number(out, limits->output_bytes);
    put_number(out, limits->millicpus);
    put_number(out, limits->files);
}

void take_limits(struct frame *frame, struct sbx_limits *limits)
{
    limits->size = sizeof *limits;
    limits->wall_ms = take_number(frame);
    limits->cpu_time_ms = take_number(frame);
    limits->memory_bytes = take_number(frame);
    limits->processes = take_number(frame);
    limits->disk_bytes = take_number(frame);
    limits->output_bytes = take_number(frame);
    limits->millicpus = take_number(frame);
    limits->files = take_number(frame);
}

void send_file_header(struct buffer *out, const struct file_header *file)
{
    size_t start = frame_begin(out, FRAME_FILE);

    put_number(out, file->kind);
    put_number(out, file->size);
    put_text(out, file->path);
    put_text(out, file->target);
    frame_end(out, start);
}

bool take_file_header(struct frame *frame, struct file_header *file)
{
    uint64_t kind = take_number(frame);

    file->kind = (enum file_kind)kind;
    file->size = take_number(frame);
    file->path = take_text(frame);
    file->target = take_text(frame);
    return frame_is_spent(frame) && kind <= FILE_LINK && tree_path_is_valid(file->path) &&
           (kind < FILE_FOLDER || file->size == 0);
}

void send_ending(struct buffer *out, const struct ending *ending)
{
    size_t start = frame_begin(out, FRAME_ENDED);

    put_number(out, ending->wait_status);
    put_number(out, ending->killed_by);
    put_number(out, ending->limits_hit);
    put_number(out, ending->files_left_behind);
    put_number(out, (uint64_t)ending->cpu_microseconds);
    put_number(out, (uint64_t)ending->peak_memory_bytes);
    frame_end(out, start);
}

bool take_ending(struct frame *frame, struct ending *ending)
{
    ending->wait_status = take_number(frame);
    ending->killed_by = take_number(frame);
    ending->limits_hit = take_number(frame);
    ending->files_left_behind = take_number(frame);
    ending->cpu_microseconds = (int64_t)take_number(frame);
    ending->peak_memory_bytes = (int64_t)take_number(frame);
    return frame_is_spent(frame) && ending->wait_status <= UINT16_MAX;
}

void send_text(struct buffer *out, enum frame_type type, const char *text)
{
    size_t start = frame_begin(out, type);

    put_text(out, text);
    frame_end(out, start);
}

void send_note(struct buffer *out, const char *topic, const char *text)
{
    size_t start = frame_begin(out, FRAME_NOTE);

    put_text(out, topic);
    put_text(out, text);
    frame_end(out, start);
}
