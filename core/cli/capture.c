#include "cli/capture.h"

#include "cli/terminal.h"
#include "common/tree.h"

#include <fcntl.h>

const struct returned_file *capture_file(const struct capture *capture, size_t index)
{
    const struct returned_file *files = (const struct returned_file *)capture->files.data;

    return index < capture->files.size / sizeof *files ? &files[index] : NULL;
}

static struct returned_file *last_file(struct capture *capture)
{
    return capture->files.size
               ? (struct returned_file *)(capture->files.data + capture->files.size) - 1
               : NULL;
}

static int keep(struct capture *capture, struct buffer *kept, const struct frame *frame,
                struct error *error)
{
    capture->kept_bytes += frame->size;
    if (capture->kept_bytes > CAPTURE_MAX)
        return fail(error, "a JSON result holds at most 256M of output and files; use `sbx run` "
                           "with --out and without --json");
    buffer_add(kept, frame->data, frame->size);
    return 0;
}

static int take_output(struct capture *capture, const struct frame *frame, struct error *error)
{
    bool is_stderr = frame->type == FRAME_STDERR;

    if (!capture->live)
        return keep(capture, &capture->output[is_stderr], frame, error);
    if (is_stderr && frame->size > 0)
        capture->mid_line = frame->data[frame->size - 1] != '\n';
    if (write_all(is_stderr ? STDERR_FILENO : STDOUT_FILENO, frame->data, frame->size) == 0)
        return 0;
    if (errno == EINTR)
        return fail(error, INTERRUPTED);
    return fail(error, "cannot write the program's %s: %m", is_stderr ? "stderr" : "stdout");
}

static int take_file(struct capture *capture, struct frame frame, struct error *error)
{
    struct file_header header;

    if (!take_file_header(&frame, &header))
        return fail(error, "a returned file's path leaves the work folder");

    struct returned_file file = {.path = must(strdup(header.path)), .size = header.size};
    buffer_add(&capture->files, &file, sizeof file);
    close_fd(&capture->writing);
    if (capture->folder >= 0 &&
        (capture->writing = tree_create(capture->folder, file.path, header.kind != FILE_PLAIN)) < 0)
        return fail(error, "cannot write %s in the --out folder: %m", file.path);
    return 0;
}

static int take_data(struct capture *capture, const struct frame *frame, struct error *error)
{
    struct returned_file *file = last_file(capture);

    if (!file)
        return fail(error, "a returned file has no name");
    if (capture->folder < 0)
        return keep(capture, &file->contents, frame, error);
    if (write_all(capture->writing, frame->data, frame->size) < 0)
        return fail(error, "cannot write %s in the --out folder: %m", file->path);
    return 0;
}

/* Forgets the last file, and removes what has been written of it. */
static void drop_file(struct capture *capture)
{
    struct returned_file *file = last_file(capture);
    const char *name;

    if (capture->writing >= 0) {
        cleanup_close int parent = tree_open_parent(capture->folder, file->path, &name);

        unlinkat(parent, name, 0);
        close_fd(&capture->writing);
    }
    free(file->path);
    buffer_free(&file->contents);
    capture->files.size -= sizeof *file;
}

static void take_note(struct capture *capture, struct frame frame)
{
    const char *topic = take_text(&frame), *text = take_text(&frame);

    if (equal(topic, "progress"))
        progress_show("%s", text);
    else
        strings_take(&capture->notes, format("%s=%s", topic, text));
}

static int take(struct sink *sink, const struct frame *frame, struct error *error)
{
    struct capture *capture = (struct capture *)sink;

    switch (frame->type) {
    case FRAME_NOTE:
        take_note(capture, *frame);
        return 0;
    case FRAME_FILE:
        return take_file(capture, *frame, error);
    case FRAME_DATA:
        return take_data(capture, frame, error);
    case FRAME_WITHDRAW:
        if (last_file(capture))
            drop_file(capture);
        return 0;
    default:
        if (capture->live)
            progress_clear();
        return take_output(capture, frame, error);
    }
}

struct capture capture_new(void)
{
    return (struct capture){.sink = {take}, .folder = -1, .writing = -1};
}

void capture_free(struct capture *capture)
{
    close_fd(&capture->writing);
    while (last_file(capture))
        drop_file(capture);
    buffer_free(&capture->files);
    buffer_free(&capture->output[0]);
    buffer_free(&capture->output[1]);
    strings_free(&capture->notes);
    close_fd(&capture->folder);
}

static int refuse_any(UNUSED void *context, UNUSED const struct tree_entry *entry)
{
    errno = ENOTEMPTY;
    return -1;
}

int capture_files_in(struct capture *capture, const char *path, struct error *error)
{
    if ((mkdir(path, 0777) < 0 && errno != EEXIST) ||
        (capture->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        tree_walk(capture->folder, refuse_any, NULL) < 0 || access(path, W_OK) < 0)
        return fail(error, "cannot use %s for --out (%m); name a new or empty folder", path);
    return 0;
}

static json_object *files_json(const struct capture *capture)
{
    json_object *files = must(json_object_new_array());
    const struct returned_file *file;

    for (size_t i = 0; (file = capture_file(capture, i)); i++) {
        json_object *entry = must(json_object_new_object());

        json_put(entry, "path", json_text(file->path));
        json_put(entry, "size", json_object_new_uint64(file->size));
        json_object_array_add(files, entry);
    }
    return files;
}

static json_object *text_or_null(const char *text)
{
    return *text ? json_text(text) : NULL;
}

json_object *result_json(const struct result *result, const struct capture *capture,
                         json_object *id)
{
    json_object *json = must(json_object_new_object());
    cleanup_strings struct strings limits_hit = {0};
    bool timed_out = result->status == STATUS_TIMEOUT || result->status == STATUS_CPU_LIMIT;

    limits_list(result->limits_hit, &limits_hit);
    json_put(json, "id", json_object_get(id));
    json_put(json, "stdout", json_bytes(capture->output[0].data, capture->output[0].size));
    json_put(json, "stderr", json_bytes(capture->output[1].data, capture->output[1].size));
    json_put(json, "exit_code", json_object_new_int(result->exit_code));
    json_put_flag(json, "timed_out", timed_out);
    json_put(json, "seconds", json_seconds(result->microseconds));
    json_put(json, "status", json_text(status_names[result->status]));
    json_put(json, "signal", result->signal ? json_object_new_int(result->signal) : NULL);
    json_put(json, "limits_hit", json_texts(strings_view(&limits_hit)));
    json_put_flag(json, "truncated", (result->limits_hit & SBX_OUTPUT) != 0);
    json_put(json, "message", text_or_null(result->message));

    json_object *usage = json_put_object(json, "usage");
    json_put(usage, "cpu_seconds", json_seconds(result->cpu_microseconds));
    json_put(usage, "peak_memory_bytes",
             result->peak_memory_bytes < 0 ? NULL
                                           : json_object_new_int64(result->peak_memory_bytes));
    json_put(json, "files", files_json(capture));
    json_put(json, "tier", text_or_null(result->tier));
    json_put(json, "backend", text_or_null(result->backend));
    json_put_flag(json, "warm", result->warm);
    return json;
}
