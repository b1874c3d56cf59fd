#include "guest/changes.h"

#include "guest/files.h"

#include <fcntl.h>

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

static int by_identity(const void *a, const void *b)
{
    const struct fingerprint *first = a, *second = b;

    return (first->identity > second->identity) - (first->identity < second->identity);
}

static int open_entry(const struct tree_entry *entry)
{
    return openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static void start_reading(struct changes *changes, const struct tree_entry *entry)
{
    changes->fd = open_entry(entry);
    changes->file =
        (struct file_header){.kind = entry->stat.st_mode & S_IXUSR ? FILE_EXECUTABLE : FILE_PLAIN,
                             .size = (uint64_t)entry->stat.st_size,
                             .path = entry->path};
    changes->print = (struct fingerprint){identity_of(entry), 1};
    changes->offset = 0;
}

/* Gives 1 if there is more, 0 at the file's end, or -1 if it cannot be read that far. */
static int hash_piece(struct changes *changes)
{
    static char piece[64 * KIB];
    size_t wanted = MIN(sizeof piece, changes->file.size - changes->offset);

    if (pread(changes->fd, piece, wanted, (off_t)changes->offset) != (ssize_t)wanted)
        return -1;
    changes->print.contents = hash(changes->print.contents, piece, wanted);
    changes->offset += wanted;
    return changes->offset < changes->file.size;
}

/* Gives 1 and a regular file, 2 for anything that is passed over, 0 at the end, or -1. */
#define PASSED_OVER 2
static int next_file(struct changes *changes, const struct guest_box *box, struct tree_entry *entry)
{
    int found = tree_next(&changes->walker, entry);
    if (found <= 0)
        return found;

    bool is_folder = S_ISDIR(entry->stat.st_mode);
    if (!is_folder &&
        (!S_ISREG(entry->stat.st_mode) || strings_find(&box->code_files, entry->path)))
        return PASSED_OVER;
    if (!tree_path_is_valid(entry->path)) {
        changes->left_behind++;
        return PASSED_OVER;
    }
    if (tree_grant(entry, is_folder ? S_IRUSR | S_IXUSR : S_IRUSR) < 0 && errno != ENOENT)
        return -1;
    if (!is_folder)
        return 1;
    return tree_enter(&changes->walker, entry->folder, entry->name) < 0 ? -1 : PASSED_OVER;
}

int changes_open(struct changes *changes, const struct guest_box *box, struct error *error)
{
    changes->bytes_left = box->limits.disk_bytes;
    changes->files_left = box->limits.files;
    changes->left_behind = 0;
    if (changes->returns == RETURN_NOTHING)
        return 0;
    files_restore_access(box);
    if (tree_enter(&changes->walker, box->work_folder, ".") < 0)
        return fail(error, "cannot read the work folder: %m");
    return 0;
}

int changes_remember(struct changes *changes, const struct guest_box *box, struct error *error)
{
    struct buffer *prints = &changes->fingerprints;
    struct tree_entry entry;

    /* A file with no fingerprint counts as changed, which loses nothing. */
    if (changes->fd >= 0) {
        int more = hash_piece(changes);

        if (more == 0)
            buffer_add(prints, &changes->print, sizeof changes->print);
        if (more <= 0)
            close_fd(&changes->fd);
        return 1;
    }

    /* Earlier jobs may have left holes and hard links, which cost little to make and much to read.
     */
    int found = next_file(changes, box, &entry);
    if (found == 1 && (uint64_t)entry.stat.st_size <= changes->bytes_left) {
        changes->bytes_left -= (uint64_t)entry.stat.st_size;
        start_reading(changes, &entry);
    }
    if (found == 0 && prints->size > 0)
        qsort(prints->data, prints->size / sizeof changes->print, sizeof changes->print,
              by_identity);
    return found < 0 ? fail(error, "cannot read the work folder: %m") : found > 0;
}

static const struct fingerprint *old_print(const struct changes *changes)
{
    const struct buffer *prints = &changes->fingerprints;

    return bsearch(&changes->print, buffer_text(prints), prints->size / sizeof changes->print,
                   sizeof changes->print, by_identity);
}

static void send_header(struct changes *changes, struct buffer *out)
{
    /* Holes and hard links cost the box nothing, but would cost the host their full size. */
    if (changes->fd < 0 || changes->file.size > changes->bytes_left || changes->files_left == 0) {
        changes->left_behind++;
    } else {
        changes->bytes_left -= changes->file.size;
        changes->files_left--;
        send_file_header(out, &changes->file);
        changes->data_due = changes->returns == RETURN_CONTENTS ? changes->file.size : 0;
    }
    if (changes->data_due == 0)
        close_fd(&changes->fd);
}

static void send_data(struct changes *changes, struct buffer *out)
{
    ssize_t got = frame_read(out, FRAME_DATA, changes->fd, changes->data_due);

    changes->data_due = got > 0 ? changes->data_due - (uint64_t)got : 0;
    if (changes->data_due == 0)
        close_fd(&changes->fd);

    /* Another job's process may have cut it short. */
    if (got <= 0) {
        frame_add(out, FRAME_WITHDRAW, NULL, 0);
        changes->left_behind++;
    }
}

static void compare_piece(struct changes *changes, struct buffer *out)
{
    int more = hash_piece(changes);

    if (more == 0 && changes->print.contents == old_print(changes)->contents)
        close_fd(&changes->fd);
    else if (more <= 0)
        send_header(changes, out);
}

int changes_send(struct changes *changes, const struct guest_box *box, struct buffer *out,
                 struct error *error)
{
    struct tree_entry entry;
    int found = PASSED_OVER;

    if (changes->data_due > 0)
        send_data(changes, out);
    else if (changes->fd >= 0)
        compare_piece(changes, out);
    else
        found = next_file(changes, box, &entry);
    if (found == 1) {
        start_reading(changes, &entry);
        if (changes->fd < 0 || !old_print(changes))
            send_header(changes, out);
    }
    return found < 0 ? fail(error, "cannot return the program's files: %m") : found > 0;
}

void changes_free(struct changes *changes)
{
    buffer_free(&changes->fingerprints);
    tree_walker_free(&changes->walker);
    close_fd(&changes->fd);
}
