#include "guest/files.h"

#include "common/io.h"
#include "common/tree.h"

#include <fcntl.h>

int files_create_work_folder(struct guest_box *box, struct error *error)
{
    cleanup_free char *path = format("%s/work", box->scratch);

    close_fd(&box->work_folder);
    if (mkdir(path, 0777) < 0 ||
        (box->work_folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
        fchdir(box->work_folder) < 0)
        return fail(error, "cannot make the work folder in %s: %m", box->scratch);
    return 0;
}

bool files_restore_access(const struct guest_box *box)
{
    struct stat folder;

    if (fstat(box->work_folder, &folder) < 0 || folder.st_nlink == 0)
        return false;
    if ((folder.st_mode & S_IRWXU) != S_IRWXU)
        fchmod(box->work_folder, (folder.st_mode & 0777) | S_IRWXU);
    return true;
}

static int explain(const struct files *files, int cause, struct error *error)
{
    if (cause == ENOSPC)
        return fail(error, "the input files do not fit in the `disk` limit; pass fewer, or use a "
                           "tier with more");
    if (cause == EEXIST || cause == ENOTDIR)
        return fail(error, "the input `%s` clashes with another; give each its own name",
                    files->incoming_path);
    return fail(error, "cannot put `%s` in the work folder: %s", files->incoming_path,
                strerror(cause));
}

static int create(struct files *files, int folder, const struct file_header *file)
{
    const char *name;

    if (file->kind < FILE_FOLDER)
        return files->incoming = tree_create(folder, file->path, file->kind != FILE_PLAIN);

    cleanup_close int parent = tree_open_parent(folder, file->path, &name);
    if (parent < 0)
        return -1;
    return file->kind == FILE_LINK ? symlinkat(file->target, parent, name)
                                   : mkdirat(parent, name, 0777);
}

int files_create(struct files *files, const struct guest_box *box, const struct file_header *file,
                 struct error *error)
{
    files_close(files);
    files->incoming_path = must(strdup(file->path));
    if (++files->count > box->limits.files)
        return explain(files, ENOSPC, error);
    return create(files, box->work_folder, file) < 0 ? explain(files, errno, error) : 0;
}

int files_write(struct files *files, const struct guest_box *box, const struct frame *data,
                struct error *error)
{
    files->bytes += data->size;
    if (files->incoming < 0)
        return fail(error, "an input file has no name");
    if (files->bytes > box->limits.disk_bytes)
        return explain(files, ENOSPC, error);
    return write_all(files->incoming, data->data, data->size) < 0 ? explain(files, errno, error)
                                                                  : 0;
}

void files_close(struct files *files)
{
    close_fd(&files->incoming);
    free(files->incoming_path);
    files->incoming_path = NULL;
}
