#include "guest/program.h"

#include "guest/filter.h"
#include "guest/process_tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#define CONTROL_FD 3

static void set_variable(struct strings *environment, const char *name, const char *value)
{
    cleanup_free char *entry = format("%s=%s", name, value);

    variables_set(environment, entry);
}

/* Numeric libraries start a thread for each core, and fail if `processes` is fewer. */
static void cap_thread_pools(struct strings *environment, const struct sbx_limits *limits)
{
    static const char *const pools[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                        "MKL_NUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS"};
    uint64_t threads = MIN(MAX(limits->processes / 8, 1), usable_cores());

    if (limits->millicpus)
        threads = MIN(threads, (limits->millicpus + 999) / 1000);

    cleanup_free char *count = format("%" PRIu64, threads);
    for (size_t i = 0; i < COUNT(pools); i++)
        set_variable(environment, pools[i], count);
}

void program_environment(struct strings *environment, const struct guest_box *box,
                         const struct sbx_limits *limits, const struct strings *variables)
{
    strings_add(environment, "PATH=/usr/local/bin:/usr/bin:/bin");
    strings_add(environment, "LANG=C.UTF-8");
    strings_add(environment, "PYTHONUNBUFFERED=1");        /* a killed program's output is kept */
    strings_add(environment, "PYTHONDONTWRITEBYTECODE=1"); /* caches are not results */
    strings_add(environment, "PYTHONUTF8=1");              /* the same text, sooner */
    cap_thread_pools(environment, limits);
    for (char **entry = environ; *entry; entry++)
        if (strchr(*entry, '='))
            variables_set(environment, *entry);
    set_variable(environment, "HOME", box->scratch);
    set_variable(environment, "TMPDIR", box->scratch);
    for (size_t i = 0; i < variables->count; i++)
        variables_set(environment, variables->items[i]);
}

struct launch {
    struct program *program;
    const struct sbx_limits *limits;
    char **command;
    int fds[CONTROL_FD + 1];
    struct error *error;
    bool failed;
};

static int lower_limit(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    if (limit.rlim_max == 0)
        return 0;
    limit.rlim_max = MIN(limit.rlim_max, hard);
    limit.rlim_cur = MIN(limit.rlim_max, soft);
    return setrlimit(resource, &limit);
}

static int prepare(const struct launch *launch)
{
    const struct guest_box *box = launch->program->box;
    sigset_t none;

    /* A core size of exactly 1 also keeps the dump from the host's crash handler. */
    sigemptyset(&none);
    if (setsid() < 0 || lower_limit(RLIMIT_CORE, 1, 1) < 0 ||
        lower_limit(RLIMIT_NOFILE, 1024, 4096) < 0 || lower_limit(RLIMIT_RTPRIO, 0, 0) < 0 ||
        lower_limit(RLIMIT_NICE, 0, 0) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return fail(launch->error, "cannot prepare the program's process: %m");
    if (box->confine && box->confine(launch->limits, launch->error) < 0)
        return -1;
    if (box->supervisor && filter_load(box, launch->limits, launch->error) < 0)
        return -1;
    for (int fd = 0; fd <= CONTROL_FD; fd++)
        if (launch->fds[fd] >= 0 && dup2(launch->fds[fd], fd) < 0)
            return fail(launch->error, "cannot give the program its descriptors: %m");
    return 0;
}

static int become_program(void *argument)
{
    struct launch *launch = argument;

    if (prepare(launch) < 0) {
        launch->failed = true;
        _exit(EXIT_REFUSED);
    }
    execvp(launch->command[0], launch->command);
    launch->program->exec_errno = errno;
    _exit(errno == ENOENT ? 127 : 126);
}

static int make_pipe(int *ours, int *theirs, bool we_read)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ours = ends[!we_read];
    *theirs = ends[we_read];
    return set_nonblocking(*ours);
}

/* When memory runs out, the kernel should pick the program and spare the guest. */
static void offer_to_oom_killer(UNUSED void *context, pid_t pid)
{
    cleanup_close int score = -1;

    /* The file is root's until the exec, which is already past its point of no return, is done. */
    for (int tries = 0; tries < 200; tries++) {
        score = proc_open(pid, "oom_score_adj", O_WRONLY);
        if (score >= 0 || errno != EACCES)
            break;
        usleep(50);
    }
    write_all(score, "1000", 4);
}

int program_start(struct program *program, const struct sbx_limits *limits,
                  const struct strings *command, const struct strings *environment, bool warm,
                  struct error *error)
{
    static _Alignas(16) char stack[64 * KIB];
    const struct guest_box *box = program->box;
    struct launch launch = {program, limits, command->items, {-1, -1, -1, -1}, error};
    int control[2] = {-1, -1};

    if (make_pipe(&program->input, &launch.fds[0], false) < 0 ||
        make_pipe(&program->output, &launch.fds[1], true) < 0 ||
        make_pipe(&program->errors, &launch.fds[2], true) < 0 ||
        (warm && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0))
        return fail(error, "cannot make the program's pipes: %m");
    program->control = control[0];
    launch.fds[CONTROL_FD] = control[1];

    environ = environment->items;
    program->pid =
        clone(become_program, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
    for (int fd = 0; fd <= CONTROL_FD; fd++)
        close_fd(&launch.fds[fd]);
    if (program->pid < 0)
        return fail(error, "cannot start the program: %m");

    if (box->cgroup.version && !launch.failed && !program->exec_errno)
        process_tree_each(offer_to_oom_killer, NULL);
    if (launch.failed)
        return -1;
    if (box->supervisor && !program->exec_errno)
        return box->supervisor->attach(program->pid, limits, error);
    return 0;
}

bool program_reap(struct program *program)
{
    /* Traced tasks can stop without end, and the limits must still get their turn. */
    for (int i = 0; i < 256; i++) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);

        if (pid <= 0)
            return pid == 0;
        if (program->box->supervisor)
            program->box->supervisor->hear(pid, status);
        if (pid == program->pid && !program->exited && has_ended(status)) {
            program->wait_status = status;
            program->exited = true;
        }
    }
    raise(SIGCHLD);
    return true;
}

void program_end(struct program *program)
{
    const struct timespec moment = {.tv_nsec = 1000000};
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (program_reap(program)) {
        process_tree_kill();
        sigtimedwait(&child, NULL, &moment);
    }
}
