/* A Landlock ruleset: built ahead, and raised in the program's process. */
#pragma once

#include "base/base.h"

/* The Landlock ABI versions that brought what sbx relies on. */
enum {
    ABI_RENAME = 2, /* before it, no file can move between folders */
    ABI_TRUNCATE = 3,
    ABI_DEVICE_IOCTL = 5,
    ABI_SCOPES = 6, /* signals and abstract sockets */
    ABI_SOCKET_PATHS = 9,
};

/* The kernel's Landlock ABI version: 0 if it has none, or -1 if asking failed in some other way. */
int wall_abi(void);

struct wall {
    int fd;
    uint64_t handled;
};

enum wall_access {
    WALL_LIST,
    WALL_READ,
    WALL_DEVICE,
    WALL_WRITE
};

/* Starts a wall that denies everything that this kernel can deny on files, signals and tracing. */
int wall_build(struct wall *wall, struct error *error);

/* A path that does not exist needs no rule, and is no failure. */
int wall_allow(struct wall *wall, const char *path, enum wall_access access, struct error *error);

/* For a /proc that shows other people's processes: the machine's figures, and the caller's entry.
 */
int wall_allow_own_proc(struct wall *wall, struct error *error);

int wall_raise(const struct wall *wall, struct error *error);
