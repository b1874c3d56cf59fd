#include "cli/inputs.h"

#include "common/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

struct input {
    enum file_kind kind;
    char *path;             /* in the work folder */
    char *host_path;        /* on the host, or NULL */
    struct buffer contents; /* if there is no host_path; a link's target */
    uint64_t size;
};

static struct input *input_at(const struct inputs *inputs, size_t index)
{
    return index < inputs->files.size / sizeof(struct input)
               ? (struct input *)inputs->files.data + index
               : NULL;
}

/* Takes over what `input` owns, even if it fails. */
static int add(struct inputs *inputs, struct input input, struct error *error)
{
    buffer_add(&inputs->files, &input, sizeof input);
    inputs->bytes += input.size;
    if (tree_path_is_valid(input.path))
        return 0;
    return fail(error,
                "the input path `%.200s` is not allowed; it must stay in the work folder, "
                "with no `..`, and within %d bytes and %d folders",
                input.path, TREE_PATH_MAX, TREE_DEPTH_MAX);
}

int inputs_add_file(struct inputs *inputs, const char *path, struct buffer *contents,
                    struct error *error)
{
    while (starts_with(path, "./"))
        path += 2;

    struct input input = {
        .path = must(strdup(path)), .contents = *contents, .size = contents->size};
    *contents = (struct buffer){0};
    return add(inputs, input, error);
}

static int add_from_host(struct inputs *inputs, const char *path, const char *host_path,
                         const struct stat *file, struct error *error)
{
    struct input input = {.kind = FILE_FOLDER};

    if (S_ISREG(file->st_mode)) {
        input.kind = file->st_mode & S_IXUSR ? FILE_EXECUTABLE : FILE_PLAIN;
        input.size = (uint64_t)file->st_size;
    } else if (S_ISLNK(file->st_mode)) {
        ssize_t length = readlink(host_path, buffer_reserve(&input.contents, PATH_MAX), PATH_MAX);

        input.kind = FILE_LINK;
        buffer_commit(&input.contents, (size_t)MAX(length, 0));
    } else if (!S_ISDIR(file->st_mode)) {
        return fail(error, "the input %s is not a regular file or a folder; leave it out",
                    host_path);
    }
    input.path = must(strdup(path));
    input.host_path = must(strdup(host_path));
    return add(inputs, input, error);
}

struct listing {
    struct inputs *inputs;
    const char *name, *host_path;
    struct error *error;
    bool refused;
};

static int list_entry(void *context, const struct tree_entry *entry)
{
    struct listing *listing = context;
    cleanup_free char *path = format("%s/%s", listing->name, entry->path);
    cleanup_free char *host_path = format("%s/%s", listing->host_path, entry->path);

    listing->refused =
        add_from_host(listing->inputs, path, host_path, &entry->stat, listing->error) < 0;
    return listing->refused ? -1 : 0;
}

int inputs_add_path(struct inputs *inputs, const char *path, struct error *error)
{
    cleanup_free char *named = must(strdup(path)), *real = realpath(path, NULL);
    struct stat file;

    if (stat(path, &file) < 0)
        return fail(error, "cannot read the input %s: %m", path);
    for (size_t end = strlen(named); end > 1 && named[end - 1] == '/'; end--)
        named[end - 1] = '\0';

    /* "." and ".." have a name only once they are resolved. */
    const char *name = basename(tree_path_is_valid(basename(named)) || !real ? named : real);
    if (add_from_host(inputs, name, named, &file, error) < 0)
        return -1;
    if (!S_ISDIR(file.st_mode))
        return 0;

    struct listing listing = {inputs, name, named, error};
    cleanup_close int folder = open(path, O_RDONLY | O_CLOEXEC);
    if (folder < 0 || tree_walk(folder, list_entry, &listing) < 0)
        return listing.refused ? -1 : fail(error, "cannot read all of the input %s: %m", path);
    return 0;
}

static bool is_taken(const struct inputs *inputs, const char *name)
{
    const struct input *input;

    for (size_t i = 0; (input = input_at(inputs, i)); i++)
        if (starts_with(input->path, name) && strchr("/", input->path[strlen(name)]))
            return true;
    return false;
}

void inputs_announce(struct inputs *inputs, const struct policy *policy, struct job *job)
{
    struct error ignored; /* an unknown language is for the run to report */
    const struct language *language = policy_language(policy, job->language, &ignored);
    cleanup_free char *usual = format("main%s", language ? language->extension : "");
    char *name = must(strdup(job->name ?: usual));

    for (unsigned attempt = 1; is_taken(inputs, name); attempt++) {
        free(name);
        name = format("main_%u%s", attempt, usual + strlen("main"));
    }
    job->name = inputs->program_name = name;
    job->input_bytes = inputs->bytes;
}

/* Gives false once all of `bytes` have been added. */
static bool add_piece(struct inputs *inputs, enum frame_type type, const struct buffer *bytes,
                      struct buffer *out)
{
    size_t piece = MIN(bytes->size - inputs->offset, FRAME_PIECE);

    if (piece > 0)
        frame_add(out, type, bytes->data + inputs->offset, piece);
    inputs->offset += piece;
    return piece > 0;
}

static enum source_state fill_header(struct inputs *inputs, struct buffer *out, struct error *error)
{
    const struct input *input = input_at(inputs, inputs->next);

    inputs->offset = 0;
    if (!input) {
        inputs->stage = SENDING_STDIN;
        return SOURCE_FILES_ENDED;
    }
    if (input->kind < FILE_FOLDER && input->host_path &&
        (inputs->reading = open(input->host_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return error_set(error, "cannot read the input %s: %m", input->host_path), SOURCE_FAILED;
    send_file_header(out,
                     &(struct file_header){input->kind, input->size, input->path,
                                           input->kind == FILE_LINK ? input->contents.data : NULL});
    if (input->kind < FILE_FOLDER)
        inputs->stage = SENDING_DATA;
    else
        inputs->next++;
    return SOURCE_MORE;
}

static enum source_state fill_data(struct inputs *inputs, struct buffer *out, struct error *error)
{
    const struct input *input = input_at(inputs, inputs->next);
    ssize_t got = input->host_path ? frame_read(out, FRAME_DATA, inputs->reading, FRAME_PIECE)
                                   : add_piece(inputs, FRAME_DATA, &input->contents, out);

    if (got < 0)
        return error_set(error, "cannot read the input %s: %m", input->host_path), SOURCE_FAILED;
    if (got == 0) {
        close_fd(&inputs->reading);
        inputs->next++;
        inputs->stage = SENDING_HEADER;
    }
    return SOURCE_MORE;
}

static enum source_state fill_stdin(struct inputs *inputs, struct buffer *out, struct error *error)
{
    int fd = inputs->source.fd;

    if (add_piece(inputs, FRAME_STDIN, &inputs->stdin_bytes, out))
        return SOURCE_MORE;

    /* Others may share the descriptor, so it is not for sbx to make it nonblocking. */
    if (fd >= 0 && wait_for(fd, POLLIN, 0) < 0)
        return SOURCE_WAITING;

    ssize_t got = fd < 0 ? 0 : frame_read(out, FRAME_STDIN, fd, FRAME_PIECE);
    if (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)))
        return SOURCE_MORE;

    /* A job in the background may not read its terminal, and nohup leaves stdin unreadable. */
    if (got < 0 && errno != EBADF && !isatty(fd))
        return error_set(error, "cannot read stdin: %m"), SOURCE_FAILED;
    frame_add(out, FRAME_STDIN, NULL, 0);
    return SOURCE_ENDED;
}

static enum source_state fill(struct source *source, struct buffer *out, struct error *error)
{
    struct inputs *inputs = (struct inputs *)source;

    if (inputs->stage == SENDING_HEADER)
        return fill_header(inputs, out, error);
    return inputs->stage == SENDING_DATA ? fill_data(inputs, out, error)
                                         : fill_stdin(inputs, out, error);
}

struct inputs inputs_new(int stdin_fd)
{
    return (struct inputs){.source = {fill, stdin_fd}, .reading = -1};
}

void inputs_free(struct inputs *inputs)
{
    struct input *input;

    for (size_t i = 0; (input = input_at(inputs, i)); i++) {
        free(input->path);
        free(input->host_path);
        buffer_free(&input->contents);
    }
    close_fd(&inputs->reading);
    buffer_free(&inputs->files);
    buffer_free(&inputs->stdin_bytes);
    free(inputs->program_name);
}
