/* The work folder, and the files that a job brings to it. */
#pragma once

#include "common/protocol.h"
#include "guest/box.h"

/* Makes the work folder in the box's scratch folder, and enters it. */
int files_create_work_folder(struct guest_box *box, struct error *error);

/* Undoes a program's shutting the work folder. False if the folder has been removed. */
bool files_restore_access(const struct guest_box *box);

struct files {
    int incoming; /* the file being written, or -1 */
    char *incoming_path;
    uint64_t count, bytes;
};

/* Makes a file, folder or link. A file's contents follow, through files_write(). */
int files_create(struct files *files, const struct guest_box *box, const struct file_header *file,
                 struct error *error);
int files_write(struct files *files, const struct guest_box *box, const struct frame *data,
                struct error *error);

void files_close(struct files *files);
