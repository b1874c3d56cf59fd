#include "broker/scope.h"

#include "common/cgroup_paths.h"
#include "common/io.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define BUSCTL "/usr/bin/busctl"
#define SYSTEMD "org.freedesktop.systemd1"
#define OWN_UNIT "/org/freedesktop/systemd1/unit/self"
#define PATIENCE (3 * SECOND)

/* The user's systemd manager. No path comes from the environment. */
struct manager {
    char runtime[32]; /* its XDG_RUNTIME_DIR */
    char slice[64];   /* the cgroup of all that is the user's */
    char cgroup[96];
    int64_t deadline; /* for all of its answers */
};

/* This process's folder in the v2 tree, or NULL. */
static char *own_folder(void)
{
    char table[4 * KIB] = "\n";

    if (read_text_at(AT_FDCWD, "/proc/self/cgroup", table + 1, sizeof table - 1) < 0)
        return NULL;

    const char *line = strstr(table, "\n0::");
    return line ? format(CGROUP_ROOT "%.*s", (int)strcspn(line + 4, "\n"), line + 4) : NULL;
}

/* The text of a cgroup's file, which is empty if there is none. */
static char *setting(const char *folder, const char *name)
{
    cleanup_free char *path = format("%s/%s", folder, name);
    char text[256];

    return must(strdup(read_text_at(AT_FDCWD, path, text, sizeof text) < 0 ? "" : text));
}

static bool has_controllers(const char *folder)
{
    cleanup_free char *listed = setting(folder, "cgroup.controllers");

    return strstr(listed, "memory") && strstr(listed, "pids");
}

/* From another pid namespace the manager is listed as 0, and would misread this process's id. */
static bool is_visible(const char *manager)
{
    cleanup_free char *pids = setting(manager, "init.scope/cgroup.procs");

    return strtol(pids, NULL, 10) > 0;
}

static bool holds_only_sbx(const char *folder, pid_t owner)
{
    cleanup_free char *pids = setting(folder, "cgroup.procs");
    for (char *rest = pids, *line; (line = strsep(&rest, "\n")) && *line;) {
        long pid = strtol(line, NULL, 10);

        if (pid != getpid() && pid != owner)
            return false;
    }
    return true;
}

/* Whether leaving `own` would escape a limit that somebody has set on it, or on a slice. */
static bool is_limited(const char *own, const char *manager)
{
    static const char *const limits[] = {"memory.max", "memory.high", "cpu.max"};
    cleanup_free char *folder = must(strdup(own));

    for (; !starts_with(manager, folder); *strrchr(folder, '/') = '\0') {
        for (size_t i = 0; i < COUNT(limits); i++) {
            cleanup_free char *value = setting(folder, limits[i]);

            if (*value && !starts_with(value, "max"))
                return true;
        }
    }
    return false;
}

/*
 * Only from the user's own login sessions and units, so never from a system service. A user's
 * service that runs `sbx serve` must be able to kill it, and can set Delegate= itself.
 */
static bool may_leave(const struct manager *manager, const char *own, pid_t owner)
{
    cleanup_free char *sessions = format("%s/session-*.scope", manager->slice);
    cleanup_free char *units = format("%s/*%s", manager->cgroup, owner ? "" : ".scope");

    return (fnmatch(sessions, own, FNM_PATHNAME) == 0 || fnmatch(units, own, 0) == 0) &&
           !is_limited(own, manager->cgroup);
}

/* fork(), for a child that holds none of the broker's descriptors and does not outlive it. */
static pid_t fork_child(int output)
{
    pid_t self = getpid(), pid = fork();

    if (pid == 0) {
        int nothing = open("/dev/null", O_RDWR);

        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != self ||
            dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDERR_FILENO) < 0 ||
            dup2(output < 0 ? nothing : output, STDOUT_FILENO) < 0)
            _exit(EXIT_REFUSED);
        close_others(NULL, 0);
    }
    return pid;
}

/*
 * Stays in the scope that a broker with no owner leaves. An empty login session would end, and the
 * user's manager and the broker with it. Stopping that scope must still stop the broker, too.
 */
static pid_t start_placeholder(void)
{
    pid_t broker = getpid(), pid = fork_child(-1);
    sigset_t stop;

    if (pid != 0)
        return pid;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    for (;;)
        if (sigwaitinfo(&stop, NULL) == SIGTERM)
            kill(broker, SIGTERM);
}

/* Runs busctl, and tells whether its answer came in time and starts with `expected`. */
static bool ask(const struct manager *manager, const char *const *argv, const char *expected)
{
    cleanup_free char *variable = format("XDG_RUNTIME_DIR=%s", manager->runtime);
    cleanup_buffer struct buffer answer = {0};
    int ends[2];

    if (now() >= manager->deadline || pipe2(ends, O_CLOEXEC) < 0)
        return false;

    cleanup_close int output = ends[0];
    pid_t pid = fork_child(ends[1]);
    if (pid == 0) {
        execve(BUSCTL, (char **)argv, (char *[]){variable, NULL});
        _exit(EXIT_REFUSED);
    }
    close(ends[1]);
    if (pid < 0)
        return false;
    if (wait_for(output, POLLIN, manager->deadline) == 0)
        buffer_read(&answer, output, KIB);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return starts_with(buffer_text(&answer), expected);
}

static bool is_usable(const struct manager *manager, const char *own, pid_t owner)
{
    const char *kind = fnmatch("*.scope", own, 0) == 0 ? SYSTEMD ".Scope" : SYSTEMD ".Service";
    const char *const argv[] = {BUSCTL,   "--user", "get-property", SYSTEMD,
                                OWN_UNIT, kind,     "Delegate",     NULL};

    return starts_with(own, manager->cgroup) && has_controllers(own) &&
           holds_only_sbx(own, owner) && ask(manager, argv, "b true");
}

/* True once the manager has queued the unit's start. */
static bool request_scope(const struct manager *manager, const char *unit)
{
    cleanup_free char *self = format("%d", getpid());

    /* With Delegate= the default OOMPolicy= is "continue". Older managers refuse it on a scope. */
    /* clang-format off */
    const char *const argv[] = {
        BUSCTL, "--user", "call", SYSTEMD, "/org/freedesktop/systemd1",
        "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))",
        unit, "fail", "5",
        "Description", "s", "sbx broker",
        "PIDs", "au", "1", self,
        "Delegate", "b", "true",
        "TasksMax", "t", "18446744073709551615",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    /* clang-format on */

    return ask(manager, argv, "o ");
}

/* Gives the scope's folder once this process is in it, or NULL. */
static char *await_move(const struct manager *manager, const char *unit)
{
    /* The manager deletes this file if the unit fails. */
    cleanup_free char *file = format("%s/systemd/transient/%s", manager->runtime, unit);

    for (;; usleep(MILLISECOND)) {
        char *folder = own_folder();

        if (folder && equal(strrchr(folder, '/') + 1, unit))
            return folder;
        free(folder);
        if (now() >= manager->deadline || access(file, F_OK) < 0)
            return NULL;
    }
}

static void enter_leaf(const char *folder, pid_t owner)
{
    cleanup_free char *leaf = format("%s" OWN_LEAF, folder);
    cleanup_free char *pids = format("%s/cgroup.procs", leaf);

    mkdir(leaf, 0755);
    if (write_text_at(AT_FDCWD, pids, "0") == 0 && owner)
        write_text_at(AT_FDCWD, pids, "%d", owner);
}

/* False unless the user has a manager that can give this process the controllers of cgroup v2. */
static bool find_manager(struct manager *manager)
{
    uid_t user = geteuid();
    cleanup_free char *bus = format("/run/user/%u/bus", user);

    if (user == 0 || access(bus, W_OK) < 0)
        return false;
    snprintf(manager->runtime, sizeof manager->runtime, "/run/user/%u", user);
    snprintf(manager->slice, sizeof manager->slice, CGROUP_ROOT "/user.slice/user-%u.slice", user);
    snprintf(manager->cgroup, sizeof manager->cgroup, "%s/user@%u.service", manager->slice, user);
    manager->deadline = now() + PATIENCE;
    return has_controllers(manager->cgroup) && is_visible(manager->cgroup);
}

void scope_enter(pid_t owner)
{
    struct manager manager;
    cleanup_free char *own = find_manager(&manager) ? own_folder() : NULL;

    if (!own || equal(strrchr(own, '/'), OWN_LEAF))
        return;
    if (is_usable(&manager, own, owner)) {
        enter_leaf(own, owner);
        return;
    }

    /* The placeholder stays even if the request times out: the manager may yet carry that out. */
    if (!may_leave(&manager, own, owner) || (!owner && start_placeholder() < 0))
        return;

    cleanup_free char *unit = format("sbx-broker-%d-%" PRIx64 ".scope", getpid(), now());
    cleanup_free char *scope = request_scope(&manager, unit) ? await_move(&manager, unit) : NULL;
    if (scope)
        enter_leaf(scope, 0);
}
