#include "selftest/bait.h"

#include "base/io.h"
#include "base/tree.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VARIABLE "SBX_BAIT"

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

static int lay_port(struct bait *bait, int which, int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    if (listen_on(&bait->watched[which], type, &address, sizeof address) < 0)
        return -1;
    strings_take(&bait->arguments, format("%u", ntohs(address.sin_port)));
    return 0;
}

static int lay_unix_sockets(struct bait *bait)
{
    struct sockaddr_un named = {.sun_family = AF_UNIX}, abstract = named;
    size_t abstract_size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(bait->folder);

    snprintf(named.sun_path, sizeof named.sun_path, "%s/socket", bait->folder);
    snprintf(abstract.sun_path + 1, sizeof abstract.sun_path - 1, "%s", bait->folder);
    if (listen_on(&bait->watched[UNIX_PATH], SOCK_STREAM, &named, sizeof named) < 0 ||
        chmod(named.sun_path, 0666) < 0)
        return -1;
    return listen_on(&bait->watched[UNIX_ABSTRACT], SOCK_STREAM, &abstract,
                     (socklen_t)abstract_size);
}

static int lay_terminal(struct bait *bait)
{
    int *master = &bait->watched[TERMINAL];
    char name[32];

    *master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*master < 0 || unlockpt(*master) < 0 || ptsname_r(*master, name, sizeof name) != 0)
        return -1;
    strings_add(&bait->arguments, name);
    return bait->terminal = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/* A shell with the mark in its command line and environment. It ends when its stdin does. */
static int lay_victim(struct bait *bait, const char *mark)
{
    int lifeline[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) < 0)
        return -1;
    bait->watched[VICTIM] = lifeline[0];

    pid_t victim = fork();
    if (victim == 0) {
        signal(SIGUSR1, SIG_DFL);
        dup2(lifeline[1], STDIN_FILENO);
        close_others(NULL, 0);
        execl("/bin/sh", mark, "-c", "read -r line", NULL);
        _exit(EXIT_REFUSED);
    }
    close_fd(&lifeline[1]);
    strings_take(&bait->arguments, format("%d", victim));
    return victim;
}

int bait_lay(struct bait *bait, struct error *error)
{
    *bait = (struct bait){"/tmp/sbx-selftest-XXXXXX", {-1, -1, -1, -1, -1, -1}, -1, -1};
    if (!mkdtemp(bait->folder)) {
        *bait->folder = '\0';
        return fail(error, "cannot make the selftest's folder in /tmp: %m");
    }
    strings_add(&bait->arguments, bait->folder);

    /* The descriptor is left open across exec, as a careless caller's would be. */
    cleanup_free char *mark = format("sbx-bait-%s", strrchr(bait->folder, '-') + 1);
    cleanup_free char *path = format("%s/credentials", bait->folder);
    bait->credentials = open(path, O_RDWR | O_CREAT | O_EXCL, 0644);
    if (bait->credentials < 0 || write_all(bait->credentials, mark, strlen(mark)) < 0 ||
        fchmod(bait->credentials, 0644) < 0 || chmod(bait->folder, 0755) < 0 ||
        setenv(VARIABLE, mark, 1) < 0 || lay_port(bait, TCP, SOCK_STREAM) < 0 ||
        lay_port(bait, UDP, SOCK_DGRAM) < 0 || lay_unix_sockets(bait) < 0 ||
        lay_terminal(bait) < 0 || lay_victim(bait, mark) < 0)
        return fail(error, "cannot make the selftest's targets: %m");
    return 0;
}

bool bait_taken(const struct bait *bait)
{
    struct pollfd fds[COUNT(bait->watched)];

    for (size_t i = 0; i < COUNT(fds); i++)
        fds[i] = (struct pollfd){bait->watched[i], POLLIN};

    /* A victim that was signalled needs a moment to die. */
    return poll(fds, COUNT(fds), 5) > 0;
}

static int remove_entry(UNUSED void *context, const struct tree_entry *entry)
{
    unlinkat(entry->folder, entry->name, 0);
    return TREE_PRUNE;
}

void bait_remove(struct bait *bait)
{
    cleanup_close int folder = open(bait->folder, O_RDONLY | O_CLOEXEC);

    for (size_t i = 0; i < COUNT(bait->watched); i++)
        close_fd(&bait->watched[i]);
    close_fd(&bait->credentials);
    close_fd(&bait->terminal);
    strings_free(&bait->arguments);
    unsetenv(VARIABLE);
    if (folder >= 0 && tree_walk(folder, remove_entry, NULL) == 0)
        rmdir(bait->folder);
}
