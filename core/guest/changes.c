#include "guest/changes.h"

#include <fcntl.h>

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

static int hash_contents(int fd, uint64_t size, uint64_t *state)
{
    static char piece[64 * KIB];

    *state = 1;
    for (uint64_t at = 0; at < size; at += sizeof piece) {
        size_t wanted = MIN(sizeof piece, size - at);

        if (pread(fd, piece, wanted, (off_t)at) != (ssize_t)wanted)
            return -1;
        *state = hash(*state, piece, wanted);
    }
    return 0;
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

/* Earlier jobs may have left holes and hard links, which cost little to make and much to read. */
static int take_fingerprint(void *context, const struct tree_entry *entry)
{
    struct changes *changes = context;
    struct fingerprint print = {.identity = identity_of(entry)};
    uint64_t size = (uint64_t)entry->stat.st_size;

    if (!tree_path_is_valid(entry->path) ||
        (S_ISDIR(entry->stat.st_mode) && tree_grant(entry, S_IRUSR | S_IXUSR) < 0))
        return TREE_PRUNE;
    if (!S_ISREG(entry->stat.st_mode) || size > changes->bytes_left)
        return 0;
    changes->bytes_left -= size;

    /* With no fingerprint it counts as changed, which loses nothing. */
    cleanup_close int fd = open_entry(entry);
    if (fd >= 0 && hash_contents(fd, size, &print.contents) == 0)
        buffer_add(&changes->fingerprints, &print, sizeof print);
    return 0;
}

int changes_begin(struct changes *changes, const struct guest_box *box, enum returns returns,
                  struct error *error)
{
    struct buffer *prints = &changes->fingerprints;

    changes->returns = returns;
    changes->bytes_left = box->limits.disk_bytes;
    if (returns != RETURN_NOTHING && tree_walk(box->work_folder, take_fingerprint, changes) < 0)
        return fail(error, "cannot read the work folder: %m");
    if (prints->size > 0)
        qsort(prints->data, prints->size / sizeof(struct fingerprint), sizeof(struct fingerprint),
              by_identity);
    return 0;
}

static int cannot_return(struct error *error)
{
    return fail(error, "cannot return the program's files: %m");
}

int changes_open(struct changes *changes, const struct guest_box *box, struct error *error)
{
    changes->bytes_left = box->limits.disk_bytes;
    changes->files_left = box->limits.files;
    if (changes->returns == RETURN_NOTHING)
        return 0;
    if (faccessat(box->work_folder, ".", R_OK | X_OK, 0) < 0)
        fchmod(box->work_folder, 0700);
    return tree_enter(&changes->walker, box->work_folder, ".") < 0 ? cannot_return(error) : 0;
}

static bool is_unchanged(const struct buffer *prints, const struct tree_entry *entry, int fd)
{
    struct fingerprint print = {.identity = identity_of(entry)};
    const struct fingerprint *old = bsearch(&print, buffer_text(prints),
                                            prints->size / sizeof print, sizeof print, by_identity);

    return old && hash_contents(fd, (uint64_t)entry->stat.st_size, &print.contents) == 0 &&
           print.contents == old->contents;
}

static void send_header(struct changes *changes, const struct tree_entry *entry, struct buffer *out)
{
    const struct file_header file = {.kind = entry->stat.st_mode & S_IXUSR ? FILE_EXECUTABLE
                                                                           : FILE_PLAIN,
                                     .size = (uint64_t)entry->stat.st_size,
                                     .path = entry->path};
    cleanup_close int fd = open_entry(entry);

    if (fd >= 0 && is_unchanged(&changes->fingerprints, entry, fd))
        return;

    /* Holes and hard links cost the box nothing, but would cost the host their full size. */
    if (fd < 0 || file.size > changes->bytes_left || changes->files_left == 0) {
        changes->left_behind++;
        return;
    }
    changes->bytes_left -= file.size;
    changes->files_left--;
    send_file_header(out, &file);
    changes->data_due = changes->returns == RETURN_CONTENTS ? file.size : 0;
    if (changes->data_due > 0)
        changes->outgoing = steal_fd(&fd);
}

static int send_data(struct changes *changes, struct buffer *out, struct error *error)
{
    ssize_t got = frame_read(out, FRAME_DATA, changes->outgoing, changes->data_due);

    if (got == 0)
        return fail(error, "`%s` shrank while it was returned; stop what is writing it",
                    changes->walker.path.data);
    if (got < 0)
        return cannot_return(error);
    changes->data_due -= (uint64_t)got;
    if (changes->data_due == 0)
        close_fd(&changes->outgoing);
    return 1;
}

int changes_send(struct changes *changes, const struct guest_box *box, struct buffer *out,
                 struct error *error)
{
    struct tree_entry entry;

    if (changes->data_due > 0)
        return send_data(changes, out, error);

    int found = tree_next(&changes->walker, &entry);
    if (found <= 0)
        return found < 0 ? cannot_return(error) : 0;

    bool is_folder = S_ISDIR(entry.stat.st_mode);
    if (!is_folder && (!S_ISREG(entry.stat.st_mode) || strings_find(&box->code_files, entry.path)))
        return 1;
    if (!tree_path_is_valid(entry.path)) {
        changes->left_behind++;
        return 1;
    }
    if (tree_grant(&entry, is_folder ? S_IRUSR | S_IXUSR : S_IRUSR) < 0 ||
        (is_folder && tree_enter(&changes->walker, entry.folder, entry.name) < 0))
        return cannot_return(error);
    if (!is_folder)
        send_header(changes, &entry, out);
    return 1;
}

void changes_free(struct changes *changes)
{
    buffer_free(&changes->fingerprints);
    tree_walker_free(&changes->walker);
    close_fd(&changes->outgoing);
}
