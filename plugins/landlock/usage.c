#include "landlock/usage.h"

#include "common/tree.h"
#include "guest/process_tree.h"

#include <fcntl.h>

static const char *scratch;
static const struct sbx_limits *limits;

static struct {
    uint64_t bytes, files;
    bool hidden;   /* the program has put something beyond counting */
    uint64_t made; /* files admitted since this count */
    int64_t stale_after;
} usage;

void usage_begin(const char *folder, const struct sbx_limits *given)
{
    scratch = folder;
    limits = given;
}

static void add(const struct stat *file)
{
    /* Folders take no room in the other backends' tmpfs, and are bounded by their number. */
    if (S_ISREG(file->st_mode))
        usage.bytes += (uint64_t)file->st_blocks * 512 / MAX(file->st_nlink, 1);
    usage.files++;
}

static int count_entry(UNUSED void *context, const struct tree_entry *entry)
{
    add(&entry->stat);
    if (!S_ISDIR(entry->stat.st_mode))
        return 0;
    if (strlen(entry->path) > TREE_PATH_MAX)
        return -1;
    tree_grant(entry, S_IRUSR | S_IXUSR);
    return 0;
}

static bool was_seen(struct buffer *seen, ino_t inode)
{
    for (size_t i = 0; i < seen->size / sizeof inode; i++)
        if (((ino_t *)seen->data)[i] == inode)
            return true;
    buffer_add(seen, &inode, sizeof inode);
    return false;
}

static void count_deleted_files(void *seen, pid_t pid)
{
    int folder = proc_open(pid, "fd", O_RDONLY);
    cleanup_listing DIR *listing = listing_of(folder);
    char status[4 * KIB];
    struct stat file;

    if (!listing) {
        /* A process that is exiting is closed to view too, but has no memory any more. */
        usage.hidden |= errno == EACCES && proc_read(pid, "status", status, sizeof status) == 0 &&
                        number_after(status, "VmSize:") >= 0;
        return;
    }
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_type == DT_LNK && fstatat(folder, entry->d_name, &file, 0) == 0 &&
            S_ISREG(file.st_mode) && file.st_nlink == 0 && usage.files <= 2 * limits->files &&
            !was_seen(seen, file.st_ino))
            add(&file);
}

static void count(void)
{
    cleanup_close int top = open(scratch, O_RDONLY | O_CLOEXEC);
    cleanup_buffer struct buffer seen = {0};
    int64_t began = now();

    usage.bytes = usage.files = usage.made = 0;
    usage.hidden = top < 0 || tree_walk(top, count_entry, NULL) < 0;
    process_tree_each(count_deleted_files, &seen);

    /* However many files there are, counting gets a fifth of the time at most. */
    usage.stale_after = now() + 4 * (now() - began);
}

static bool is_full(void)
{
    return usage.hidden || usage.bytes >= limits->disk_bytes ||
           usage.files + usage.made >= limits->files;
}

bool usage_admits_a_file(void)
{
    if (is_full() || usage.made >= usage.files / 4)
        count();
    if (is_full())
        return false;
    usage.made++;
    return true;
}

bool usage_is_far_over(UNUSED const struct guest_box *box, uint64_t *memory)
{
    if (now() >= usage.stale_after)
        count();

    /* A tree that changes as it is walked can fail once. */
    if (usage.hidden)
        count();
    *memory += usage.bytes;
    return usage.hidden || usage.bytes > 2 * limits->disk_bytes || usage.files > 2 * limits->files;
}
