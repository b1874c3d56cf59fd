#include "audit/syslog.h"

#include "common/io.h"
#include "common/text.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/syslog.h>
#include <sys/un.h>

static const struct {
    const char *name;
    int number;
} facilities[] = {
    {"authpriv", LOG_AUTHPRIV}, {"auth", LOG_AUTH},     {"daemon", LOG_DAEMON},
    {"user", LOG_USER},         {"local0", LOG_LOCAL0}, {"local1", LOG_LOCAL1},
    {"local2", LOG_LOCAL2},     {"local3", LOG_LOCAL3}, {"local4", LOG_LOCAL4},
    {"local5", LOG_LOCAL5},     {"local6", LOG_LOCAL6}, {"local7", LOG_LOCAL7},
};

int syslog_facility(const char *name, struct error *error)
{
    const char *known[COUNT(facilities) + 1] = {NULL};

    for (size_t i = 0; i < COUNT(facilities); i++) {
        if (equal(name, facilities[i].name))
            return facilities[i].number;
        known[i] = facilities[i].name;
    }
    return fail_unknown(error, "facility", name, known);
}

static int deliver(const char *path, int type, const char *message, size_t size)
{
    cleanup_close int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        (int)sizeof address.sun_path)
        return errno = ENAMETOOLONG, -1;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return write_all(fd, message, size);
}

int syslog_send(const char *path, int facility, bool warning, const struct buffer *line,
                struct error *error)
{
    /* The daemon adds the time. A stream needs the newline, to part the messages. */
    cleanup_free char *message = format(
        "<%d>sbx[%d]: %s", facility | (warning ? LOG_WARNING : LOG_INFO), getpid(), line->data);
    size_t size = strlen(message);

    if (deliver(path, SOCK_DGRAM, message, size - 1) == 0 ||
        (errno == EPROTOTYPE && deliver(path, SOCK_STREAM, message, size) == 0))
        return 0;
    if (errno == EMSGSIZE)
        return fail(error, "the code is too long for the audit log in syslog; send less, or ask "
                           "the admin to log to a `file`");
    return fail(error, "cannot reach syslog at %s (%m); ask the admin to start it", path);
}
