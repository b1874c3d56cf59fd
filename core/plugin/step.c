#include "plugin/step.h"

#include "common/io.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

/* One keeper to a process. */
static int control;
static timer_t allowance;
static bool awaiting_hangup;
static pid_t spawned;

static void set_clock(unsigned seconds)
{
    timer_settime(allowance, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

static void tell(struct buffer *frames)
{
    /* If sbx has gone there is nobody to tell, and still a box to remove. */
    if (write_all(control, frames->data, frames->size) < 0 && errno != EPIPE && errno != ECONNRESET)
        _exit(EXIT_REFUSED);
    buffer_free(frames);
}

static void tell_number(enum frame_type type, uint64_t number)
{
    struct buffer frames = {0};
    size_t start = frame_begin(&frames, type);

    put_number(&frames, number);
    frame_end(&frames, start);
    tell(&frames);
}

void step_init(int fd, int errors, int shared)
{
    /* No handler, mask or endless loop in a plugin can hold off SIGKILL. */
    struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int nothing = open("/dev/null", O_RDWR);
    sigset_t endings;

    control = fd;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigaddset(&endings, SIGPIPE);
    sigaddset(&endings, SIGCHLD);
    if (nothing < 0 || setsid() < 0 || sigprocmask(SIG_SETMASK, &endings, NULL) < 0 ||
        dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0 ||
        dup2(errors, STDERR_FILENO) < 0 || timer_create(CLOCK_MONOTONIC, &expiry, &allowance) < 0) {
        struct error error;

        error_set(&error, "cannot prepare a process for the plugins: %m");
        step_send_text(FRAME_FAILED, error.text);
        _exit(EXIT_REFUSED);
    }
    close_others((int[]){control, shared}, 2);
}

void step_begin(const char *instance)
{
    awaiting_hangup = false;
    set_clock(STEP_SECONDS);
    step_send_text(FRAME_STEP, instance);
}

void step_allow(unsigned seconds)
{
    if (!awaiting_hangup)
        set_clock(MAX(seconds, 1));
    tell_number(FRAME_ALLOW, seconds);
}

void step_stop_clock(void)
{
    set_clock(0);
}

static void on_hangup(UNUSED int signal)
{
    if (awaiting_hangup)
        set_clock(STEP_SECONDS);
}

void step_allow_until_hangup(void)
{
    awaiting_hangup = true;
    set_clock(0);
    sigaction(SIGIO, &(struct sigaction){.sa_handler = on_hangup, .sa_flags = SA_RESTART}, NULL);
    if (fcntl(control, F_SETOWN, getpid()) < 0 || fcntl(control, F_SETFL, O_ASYNC) < 0 ||
        wait_for(control, POLLRDHUP, now()) == 0)
        set_clock(STEP_SECONDS);
}

void step_done(uint64_t answer)
{
    tell_number(FRAME_DONE, answer);
}

void step_send_text(enum frame_type type, const char *text)
{
    struct buffer frames = {0};

    send_text(&frames, type, text);
    tell(&frames);
}

void step_note(const char *topic, const char *text)
{
    struct buffer frames = {0};

    send_note(&frames, topic, text);
    tell(&frames);
}

bool step_receive(struct frame *frame)
{
    static struct buffer heard;
    int found;

    set_clock(0);
    while ((found = frame_next(&heard, frame)) == 0)
        if (buffer_read(&heard, control, 4 * KIB) <= 0)
            return false;
    return found > 0;
}

static char *find_program(const char *name)
{
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin"};

    for (size_t i = 0; name[0] != '/' && i < COUNT(folders); i++) {
        char *path = format("%s/%s", folders[i], name);

        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return name[0] == '/' ? must(strdup(name)) : NULL;
}

struct launch {
    const char *path;
    const char *const *argv;
    int stream;
    int failure;
};

static int become(void *argument)
{
    struct launch *launch = argument;
    sigset_t none;

    /* Whatever the caller ignored, the program starts as any other would. */
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
        dup2(launch->stream, STDIN_FILENO) >= 0 && dup2(launch->stream, STDOUT_FILENO) >= 0)
        execve(launch->path, (char **)launch->argv, (char *[]){NULL});
    launch->failure = errno;
    return EXIT_REFUSED;
}

pid_t spawn_start(const char *const *argv, int stream, enum trust trust, struct error *error)
{
    static _Alignas(16) char stack[64 * KIB];
    cleanup_free char *path = find_program(argv[0]);
    struct launch launch = {path, argv, stream};

    if (!path)
        return fail(error, "cannot find the program `%s`; install it", argv[0]);
    if (trust_check(path, trust, error) < 0)
        return -1;

    /* posix_spawn() cannot tie the child's life to this process, and fork() is slower. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    spawned = clone(become, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
    if (spawned < 0 || launch.failure)
        return fail(error, "cannot start %s: %s", path, strerror(launch.failure ?: errno));
    return spawned;
}

void spawn_end(void)
{
    /* A guest tidies up when its stream closes, so it gets a while to do that. */
    int64_t deadline = now() + 5 * SECOND;
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (pid_t ended, alive = spawned; spawned > 0 && (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended == alive)
            alive = -1;
        if (ended == 0 && now() > deadline && (alive < 0 || kill(alive, SIGKILL) < 0))
            return;
        if (ended == 0)
            sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 100000000});
    }
}
