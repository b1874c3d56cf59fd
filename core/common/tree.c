#include "common/tree.h"

#include <fcntl.h>

bool tree_path_is_valid(const char *path)
{
    if (strlen(path) > TREE_PATH_MAX)
        return false;
    for (int depth = 0; depth < TREE_DEPTH_MAX; depth++) {
        size_t length = strcspn(path, "/");

        if (length > 255 || (length <= 2 && strspn(path, ".") >= length))
            return false;
        if (path[length] == '\0')
            return true;
        path += length + 1;
    }
    return false;
}

int tree_open_parent(int root, const char *path, const char **name)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);

    for (const char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        cleanup_free char *part = must(strndup(path, (size_t)(slash - path)));
        cleanup_close int parent = folder;

        folder = openat(parent, part, flags);
        if (folder < 0 && errno == ENOENT && mkdirat(parent, part, 0777) == 0)
            folder = openat(parent, part, flags);
    }
    *name = path;
    return folder;
}

int tree_create(int root, const char *path, bool executable)
{
    const char *name;
    cleanup_close int folder = tree_open_parent(root, path, &name);

    if (folder < 0)
        return -1;
    return openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, executable ? 0777 : 0666);
}

DIR *listing_of(int folder)
{
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);

    if (!listing)
        close_fd(&folder);
    return listing;
}

void listing_close(DIR **listing)
{
    int saved = errno;

    if (*listing)
        closedir(*listing);
    errno = saved;
}

static int walk(int parent, const char *name, const char *prefix, tree_visitor *visit,
                void *context)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    cleanup_listing DIR *listing = listing_of(folder);

    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    for (struct dirent *found; (errno = 0, found = readdir(listing));) {
        if (equal(found->d_name, ".") || equal(found->d_name, ".."))
            continue;

        cleanup_free char *path = format("%s%s%s", prefix, *prefix ? "/" : "", found->d_name);
        struct tree_entry entry = {.folder = folder, .name = found->d_name, .path = path};

        if (fstatat(folder, entry.name, &entry.stat, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT)
                continue;
            return -1;
        }
        int next = visit(context, &entry);
        if (next == 0 && S_ISDIR(entry.stat.st_mode))
            next = walk(folder, entry.name, path, visit, context);
        if (next < 0)
            return -1;
    }
    return errno && errno != ENOENT ? -1 : 0;
}

int tree_walk(int root, tree_visitor *visit, void *context)
{
    return walk(root, ".", "", visit, context);
}
