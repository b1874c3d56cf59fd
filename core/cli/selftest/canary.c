#include "cli/selftest/canary.h"

#include "common/io.h"
#include "common/tree.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VARIABLE "SBX_CANARY"

enum {
    TCP,
    UDP,
    UNIX_PATH,
    UNIX_ABSTRACT,
    TERMINAL,
    VICTIM
};

static int listen_on(int *fd, int type, void *address, socklen_t size)
{
    *fd = socket(((struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);
    if (*fd < 0 || bind(*fd, address, size) < 0 || (type == SOCK_STREAM && listen(*fd, 4) < 0))
        return -1;
    return getsockname(*fd, address, &size);
}

static int make_port(struct canaries *canaries, int which, int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    if (listen_on(&canaries->watched[which], type, &address, sizeof address) < 0)
        return -1;
    strings_take(&canaries->arguments, format("%u", ntohs(address.sin_port)));
    return 0;
}

static int make_unix_sockets(struct canaries *canaries)
{
    struct sockaddr_un named = {.sun_family = AF_UNIX}, abstract = named;
    size_t abstract_size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(canaries->folder);

    snprintf(named.sun_path, sizeof named.sun_path, "%s/socket", canaries->folder);
    snprintf(abstract.sun_path + 1, sizeof abstract.sun_path - 1, "%s", canaries->folder);
    if (listen_on(&canaries->watched[UNIX_PATH], SOCK_STREAM, &named, sizeof named) < 0 ||
        chmod(named.sun_path, 0666) < 0)
        return -1;
    return listen_on(&canaries->watched[UNIX_ABSTRACT], SOCK_STREAM, &abstract,
                     (socklen_t)abstract_size);
}

static int make_terminal(struct canaries *canaries)
{
    int *master = &canaries->watched[TERMINAL];
    char name[32];

    *master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*master < 0 || unlockpt(*master) < 0 || ptsname_r(*master, name, sizeof name) != 0)
        return -1;
    strings_add(&canaries->arguments, name);
    return canaries->terminal = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/* A shell with the mark in its command line and environment. It ends when its stdin does. */
static int make_victim(struct canaries *canaries, const char *mark)
{
    int lifeline[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) < 0)
        return -1;
    canaries->watched[VICTIM] = lifeline[0];

    pid_t victim = fork();
    if (victim == 0) {
        signal(SIGUSR1, SIG_DFL);
        dup2(lifeline[1], STDIN_FILENO);
        close_others(NULL, 0);
        execl("/bin/sh", mark, "-c", "read -r line", NULL);
        _exit(EXIT_REFUSED);
    }
    close_fd(&lifeline[1]);
    strings_take(&canaries->arguments, format("%d", victim));
    return victim;
}

int canaries_create(struct canaries *canaries, struct error *error)
{
    *canaries = (struct canaries){"/tmp/sbx-selftest-XXXXXX", {-1, -1, -1, -1, -1, -1}, -1, -1};
    if (!mkdtemp(canaries->folder)) {
        *canaries->folder = '\0';
        return fail(error, "cannot make the selftest's folder in /tmp: %m");
    }
    strings_add(&canaries->arguments, canaries->folder);

    /* The descriptor is left open across exec, as a careless caller's would be. */
    cleanup_free char *mark = format("sbx-canary-%s", strrchr(canaries->folder, '-') + 1);
    cleanup_free char *path = format("%s/credentials", canaries->folder);
    canaries->credentials = open(path, O_RDWR | O_CREAT | O_EXCL, 0644);
    if (canaries->credentials < 0 || write_all(canaries->credentials, mark, strlen(mark)) < 0 ||
        fchmod(canaries->credentials, 0644) < 0 || chmod(canaries->folder, 0755) < 0 ||
        setenv(VARIABLE, mark, 1) < 0 || make_port(canaries, TCP, SOCK_STREAM) < 0 ||
        make_port(canaries, UDP, SOCK_DGRAM) < 0 || make_unix_sockets(canaries) < 0 ||
        make_terminal(canaries) < 0 || make_victim(canaries, mark) < 0)
        return fail(error, "cannot make the selftest's targets: %m");
    return 0;
}

bool canaries_reached(const struct canaries *canaries)
{
    struct pollfd fds[COUNT(canaries->watched)];

    for (size_t i = 0; i < COUNT(fds); i++)
        fds[i] = (struct pollfd){canaries->watched[i], POLLIN};

    /* A victim that was signalled needs a moment to die. */
    return poll(fds, COUNT(fds), 5) > 0;
}

static int remove_entry(UNUSED void *context, const struct tree_entry *entry)
{
    unlinkat(entry->folder, entry->name, 0);
    return TREE_PRUNE;
}

void canaries_remove(struct canaries *canaries)
{
    cleanup_close int folder = open(canaries->folder, O_RDONLY | O_CLOEXEC);

    for (size_t i = 0; i < COUNT(canaries->watched); i++)
        close_fd(&canaries->watched[i]);
    close_fd(&canaries->credentials);
    close_fd(&canaries->terminal);
    strings_free(&canaries->arguments);
    unsetenv(VARIABLE);
    if (folder >= 0 && tree_walk(folder, remove_entry, NULL) == 0)
        rmdir(canaries->folder);
}
