#include "plugin/keeper.h"

#include "common/io.h"
#include "common/text.h"
#include "plugin/step.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

int keeper_start(struct keeper *keeper, void (*function)(const void *context), const void *context,
                 int shared, struct error *error)
{
    int control[2], errors[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0)
        return fail(error, "cannot start a process for the plugins: %m");
    keeper->control = control[0];

    cleanup_close int theirs = control[1];
    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail(error, "cannot start a process for the plugins: %m");
    keeper->errors = errors[0];

    cleanup_close int their_stderr = errors[1];
    keeper->pid = fork();
    if (keeper->pid == 0) {
        step_init(theirs, their_stderr, shared);
        function(context);
        _exit(0);
    }
    return keeper->pid < 0 ? fail(error, "cannot start a process for the plugins: %m") : 0;
}

void keeper_quote(const struct keeper *keeper, struct error *error)
{
    cleanup_buffer struct buffer said = {0};

    buffer_read(&said, keeper->errors, 64 * KIB);
    while (said.size > 0 && said.data[said.size - 1] == '\n')
        said.data[--said.size] = '\0';
    if (said.size > 0) {
        make_printable(said.data);
        error_set(error, "%s: %s", error->text, said.data + said.size - MIN(said.size, 400));
    }
}

static enum keeper_state explain_death(struct keeper *keeper, struct error *error)
{
    int status = 0;

    keeper->died = true;
    waitpid(keeper->pid, &status, 0);
    keeper->pid = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        error_set(error,
                  "the plugin `%s` did not answer in time, or was killed; `sbx doctor` may "
                  "show why",
                  keeper->step);
    else if (WIFSIGNALED(status))
        error_set(error, "the plugin `%s` crashed (%s); tell its author", keeper->step,
                  strsignal(WTERMSIG(status)));
    else
        error_set(error, "the plugin `%s` ended its process (status %d); tell its author",
                  keeper->step, WEXITSTATUS(status));
    keeper_quote(keeper, error);
    return KEEPER_FAILED;
}

static enum keeper_state take_frame(struct keeper *keeper, struct frame *frame, struct error *error)
{
    switch (frame->type) {
    case FRAME_STEP:
        COPY_TEXT(keeper->step, take_text(frame));
        return KEEPER_BUSY;
    case FRAME_ALLOW:
        keeper->allowed_until = now() + (int64_t)take_number(frame) * SECOND;
        return KEEPER_BUSY;
    case FRAME_NOTE:
        if (keeper->note)
            keeper->note(keeper->note_context, frame);
        return KEEPER_BUSY;
    case FRAME_DONE:
        keeper->answer = take_number(frame);
        return KEEPER_DONE;
    default:
        error_set(error, "%s", take_text(frame));
        return frame->type == FRAME_DENIED ? KEEPER_DENIED : KEEPER_FAILED;
    }
}

enum keeper_state keeper_read(struct keeper *keeper, struct error *error)
{
    for (;;) {
        struct frame frame;
        int found = frame_next(&keeper->received, &frame);

        if (found < 0)
            return error_set(error, "the plugin `%s` wrote to a descriptor of sbx's", keeper->step),
                   KEEPER_FAILED;
        if (found > 0) {
            enum keeper_state state = take_frame(keeper, &frame, error);

            if (state != KEEPER_BUSY)
                return state;
            continue;
        }

        ssize_t got = recv(keeper->control, buffer_reserve(&keeper->received, 4 * KIB), 4 * KIB,
                           MSG_DONTWAIT);
        buffer_commit(&keeper->received, (size_t)MAX(got, 0));
        if (got == 0 || (got < 0 && errno == ECONNRESET))
            return explain_death(keeper, error);
        if (got < 0 && errno == EAGAIN)
            return KEEPER_BUSY;
        if (got < 0)
            return error_set(error, "cannot read from the plugins: %m"), KEEPER_FAILED;
    }
}

enum keeper_state keeper_await(struct keeper *keeper, int cancel, struct error *error)
{
    enum keeper_state state;

    while ((state = keeper_read(keeper, error)) == KEEPER_BUSY) {
        struct pollfd fds[] = {{keeper->control, POLLIN}, {cancel, POLLRDHUP}};

        if (poll(fds, COUNT(fds), -1) < 0 && errno != EINTR)
            return error_set(error, "cannot wait for the plugins: %m"), KEEPER_FAILED;
        if (fds[1].revents)
            return error_set(error, INTERRUPTED), KEEPER_CANCELLED;
    }
    return state;
}

void keeper_kill(struct keeper *keeper)
{
    kill(keeper->pid, SIGKILL);
    waitpid(keeper->pid, NULL, 0);
    keeper->pid = 0;
    keeper->died = true;
}

void keeper_release(struct keeper *keeper)
{
    close_fd(&keeper->control);
    close_fd(&keeper->errors);
    buffer_free(&keeper->received);
    *keeper = (struct keeper)NO_KEEPER;
}
