#include "plugin/step.h"

#include "common/io.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <time.h>

/* One keeper to a process. */
static int control;
static timer_t allowance;
static volatile sig_atomic_t awaiting_hangup, hung_up;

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

    send_number(&frames, type, number);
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

/* SIGIO also comes with every frame from sbx, and from any descriptor that a plugin asks it of. */
static void check_for_hangup(UNUSED int signal)
{
    int saved = errno;

    if (awaiting_hangup && !hung_up && wait_for(control, POLLRDHUP, 0) == 0) {
        hung_up = true;
        set_clock(STEP_SECONDS);
    }
    errno = saved;
}

void step_allow_until_hangup(void)
{
    awaiting_hangup = true;
    set_clock(0);
    sigaction(SIGIO, &(struct sigaction){.sa_handler = check_for_hangup, .sa_flags = SA_RESTART},
              NULL);
    if (fcntl(control, F_SETOWN, getpid()) < 0 || fcntl(control, F_SETFL, O_ASYNC) < 0)
        set_clock(STEP_SECONDS);
    check_for_hangup(0);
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
    static struct buffer received;
    int found;

    set_clock(0);
    while ((found = frame_next(&received, frame)) == 0)
        if (buffer_read(&received, control, 4 * KIB) <= 0)
            return false;
    return found > 0;
}
