#include "guest/files.h"

#include "common/io.h"
#include "common/tree.h"

#include <fcntl.h>

int files_open(struct files *files, const char *scratch, struct error *error)
{
    if (chdir(scratch) < 0 || mkdir("work", 0777) < 0 || chdir("work") < 0 ||
        (files->folder = open(".", O_RDONLY | O_CLOEXEC)) < 0)
        return fail(error, "cannot make the work folder in %s: %m", scratch);
    return 0;
}

static int create(struct files *files, const struct file_header *file)
{
    const char *name;

    if (file->kind < FILE_FOLDER)
        return files->incoming = tree_create(files->folder, file->path, file->kind != FILE_PLAIN);

    cleanup_close int parent = tree_open_parent(files->folder, file->path, &name);
    if (parent < 0)
        return -1;
    return file->kind == FILE_LINK ? symlinkat(file->target, parent, name)
                                   : mkdirat(parent, name, 0777);
}

int files_receive(struct files *files, struct frame *frame, const struct sbx_limits *limits,
                  struct error *error)
{
    struct file_header file;
    int status = -1;

    files->count += frame->type == FRAME_FILE;
    files->bytes += frame->type == FRAME_DATA ? frame->size : 0;
    if (files->count > limits->files || files->bytes > limits->disk_bytes) {
        errno = ENOSPC;
    } else if (frame->type == FRAME_DATA) {
        status = write_all(files->incoming, frame->data, frame->size);
    } else if (take_file_header(frame, &file)) {
        close_fd(&files->incoming);
        free(files->incoming_path);
        files->incoming_path = must(strdup(file.path));
        status = create(files, &file);
    } else {
        return fail(error, "an input file's path leaves the work folder");
    }
    if (status >= 0)
        return 0;
    if (errno == ENOSPC)
        return fail(error, "the input files do not fit in the `disk` limit; pass fewer, or use a "
                           "tier with more");
    if (errno == EEXIST || errno == ENOTDIR)
        return fail(error, "the input `%s` clashes with another; give each its own name",
                    files->incoming_path);
    return fail(error, "cannot put `%s` in the work folder: %m", files->incoming_path);
}

/* Times cannot tell what changed: they are coarse, and a write through mmap may not touch them. */
struct fingerprint {
    uint64_t identity; /* of the path and size */
    uint64_t contents;
};

static uint64_t hash(uint64_t state, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        if (size - at >= sizeof word)
            memcpy(&word, data + at, sizeof word);
        else
            memcpy(&word, data + at, size - at);
        state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        state ^= state >> 29;
    }
    return state;
}

static uint64_t identity_of(const struct tree_entry *entry)
{
    return hash(hash(1, (const char *)&entry->stat.st_size, sizeof entry->stat.st_size),
                entry->path, strlen(entry->path));
}

static int hash_contents(int fd, uint64_t *state)
{
    static char piece[64 * KIB];
    ssize_t got;

    *state = 1;
    for (off_t at = 0; (got = pread(fd, piece, sizeof piece, at)) > 0; at += got)
        *state = hash(*state, piece, (size_t)got);
    return (int)got;
}

static int by_identity(const void *a, const void *b)
{
    const struct fingerprint *first = a, *second = b;

    return (first->identity > second->identity) - (first->identity < second->identity);
}

static int open_entry(const struct tree_entry *entry)
{
    return openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static int take_fingerprint(void *fingerprints, const struct tree_entry *entry)
{
    if (!S_ISREG(entry->stat.st_mode))
        return 0;

    struct fingerprint print = {.identity = identity_of(entry)};
    cleanup_close int fd = open_entry(entry);
    if (fd < 0 || hash_contents(fd, &print.contents) < 0)
        return -1;
    buffer_add(fingerprints, &print, sizeof print);
    return 0;
}

int files_seal(struct files *files, bool remember, struct error *error)
{
    struct buffer *prints = &files->fingerprints;

    close_fd(&files->incoming);
    if (remember && tree_walk(files->folder, take_fingerprint, prints) < 0)
        return fail(error, "cannot read the work folder: %m");
    if (prints->size > 0)
        qsort(prints->data, prints->size / sizeof(struct fingerprint), sizeof(struct fingerprint),
              by_identity);
    return 0;
}

static bool is_unchanged(const struct buffer *prints, const struct tree_entry *entry, int fd)
{
    struct fingerprint print = {.identity = identity_of(entry)};
    const struct fingerprint *old = bsearch(&print, buffer_text(prints),
                                            prints->size / sizeof print, sizeof print, by_identity);

    return old && hash_contents(fd, &print.contents) == 0 && print.contents == old->contents;
}

struct returning {
    const struct buffer *fingerprints;
    enum returns returns;
    struct buffer *out;
    uint64_t bytes_left, files_left, left_behind;
};

static int flush_if_full(struct buffer *out)
{
    if (out->size < FRAME_PIECE)
        return 0;

    int status = write_all(STDOUT_FILENO, out->data, out->size);
    buffer_drop(out, out->size);
    return status;
}

static int return_entry(void *context, const struct tree_entry *entry)
{
    struct returning *returning = context;
    mode_t mode = entry->stat.st_mode, needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    struct file_header file = {.kind = mode & S_IXUSR ? FILE_EXECUTABLE : FILE_PLAIN,
                               .size = (uint64_t)entry->stat.st_size,
                               .path = entry->path};

    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return 0;
    if (!tree_path_is_valid(entry->path)) {
        returning->left_behind++;
        return TREE_PRUNE;
    }
    /* Nothing else is alive, so the name cannot have become a link. */
    if ((mode & needed) != needed &&
        fchmodat(entry->folder, entry->name, (mode & 0777) | needed, 0) < 0)
        return -1;
    if (S_ISDIR(mode))
        return 0;

    cleanup_close int fd = open_entry(entry);
    if (fd >= 0 && is_unchanged(returning->fingerprints, entry, fd))
        return 0;

    /* Holes and hard links cost the box nothing, but would cost the host their full size. */
    if (fd < 0 || file.size > returning->bytes_left || returning->files_left == 0) {
        returning->left_behind++;
        return 0;
    }
    returning->bytes_left -= file.size;
    returning->files_left--;
    send_file_header(returning->out, &file);
    for (uint64_t left = returning->returns == RETURN_CONTENTS ? file.size : 0; left > 0;) {
        ssize_t got = frame_read(returning->out, FRAME_DATA, fd, left);

        if (got <= 0 || flush_if_full(returning->out) < 0)
            return -1;
        left -= (uint64_t)got;
    }
    return flush_if_full(returning->out);
}

int files_return(struct files *files, enum returns returns, const struct sbx_limits *limits,
                 struct buffer *out, uint64_t *left_behind)
{
    struct returning returning = {.fingerprints = &files->fingerprints,
                                  .returns = returns,
                                  .out = out,
                                  .bytes_left = limits->disk_bytes,
                                  .files_left = limits->files};

    if (returns == RETURN_NOTHING)
        return 0;
    fchmod(files->folder, 0700);

    int status = tree_walk(files->folder, return_entry, &returning);
    *left_behind = returning.left_behind;
    return status;
}
