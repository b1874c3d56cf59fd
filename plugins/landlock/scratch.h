/* The box's one writable folder, which is an ordinary folder of the host's. */
#pragma once

#include "common/base.h"

#include <sys/types.h>

/* Makes it for the user `owner`, and gives its real path; or NULL. */
char *scratch_make(const char *path, uid_t owner, struct error *error);

/* Removes it, whatever the program left there. Call once the program is dead. */
void scratch_remove(const char *path);
