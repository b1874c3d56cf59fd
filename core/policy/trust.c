#include "policy/trust.h"

#include <sys/stat.h>

enum trust trust_of_machine(void)
{
    struct stat file;

    return lstat(POLICY_FILE, &file) < 0 && errno == ENOENT ? TRUST_CALLER : TRUST_ROOT;
}

static int check_one(const char *path, enum trust trust, struct error *error)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return fail(error, "cannot open %s: %m", path);
    if (trust == TRUST_ROOT && file.st_uid != 0)
        return fail(error, "%s does not belong to root; run `chown root %s`", path, path);
    if (trust == TRUST_ROOT && file.st_mode & (S_IWGRP | S_IWOTH))
        return fail(error, "%s is writable by others than root; run `chmod go-w %s`", path, path);

    /* In a sticky folder such as /tmp, nobody can replace another user's file. */
    if (file.st_mode & S_IWOTH && !(S_ISDIR(file.st_mode) && file.st_mode & S_ISVTX))
        return fail(error, "%s is writable by everyone; run `chmod o-w %s`", path, path);
    return 0;
}

static int check_upwards(const char *path, enum trust trust, struct error *error)
{
    cleanup_free char *rest = must(strdup(path));

    while (check_one(rest, trust, error) == 0) {
        char *slash = strrchr(rest, '/');

        if (!slash || equal(rest, "/"))
            return 0;
        slash[slash == rest] = '\0';
    }
    return -1;
}

int trust_check(const char *path, enum trust trust, struct error *error)
{
    cleanup_free char *real = realpath(path, NULL);

    /* A pipe, as from the shell's <(...), has no path to resolve. */
    if (!real)
        return trust == TRUST_CALLER ? check_one(path, trust, error)
                                     : fail(error, "cannot open %s: %m", path);
    if (check_upwards(real, trust, error) < 0)
        return -1;
    return equal(real, path) ? 0 : check_upwards(path, trust, error);
}
