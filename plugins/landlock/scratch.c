#include "landlock/scratch.h"

#include "common/tree.h"

#include <fcntl.h>
#include <stdio.h>

char *scratch_make(const char *path, uid_t owner, struct error *error)
{
    char *real = NULL;

    if (mkdir(path, 0700) < 0 || chmod(path, 0700) < 0 ||
        (owner != geteuid() && lchown(path, owner, owner) < 0) || !(real = realpath(path, NULL)))
        error_set(error, "cannot make %s (%m); set the plugin's `scratch` to a writable folder",
                  path);
    return real;
}

struct clearing {
    int top;
    unsigned long moved;
    bool progressed;
};

/* Deeper folders are moved to the top instead of entered, so no depth can exhaust descriptors. */
static int clear_entry(void *context, const struct tree_entry *entry)
{
    struct clearing *clearing = context;
    bool is_folder = S_ISDIR(entry->stat.st_mode);

    if (unlinkat(entry->folder, entry->name, is_folder ? AT_REMOVEDIR : 0) == 0) {
        clearing->progressed = true;
        return TREE_PRUNE;
    }
    if (is_folder)
        tree_grant(entry, S_IRWXU);
    if (!is_folder || !strchr(entry->path, '/'))
        return 0;

    cleanup_free char *name = format("%lu-%ju", clearing->moved++, (uintmax_t)entry->stat.st_ino);
    clearing->progressed |= renameat(entry->folder, entry->name, clearing->top, name) == 0;
    return TREE_PRUNE;
}

void scratch_remove(const char *path)
{
    cleanup_close int top = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct clearing clearing = {.top = top, .progressed = true};

    while (top >= 0 && clearing.progressed && rmdir(path) < 0) {
        clearing.progressed = false;
        tree_walk(top, clear_entry, &clearing);
    }
}
