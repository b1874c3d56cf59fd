#include "broker/client.h"

#include "broker/message.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

int client_connect(const char *path, struct error *error)
{
    cleanup_close int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) < 0)
        return fail(error, "cannot reach the broker at %s (%m); ask the admin to start `sbx serve`",
                    path);
    return steal_fd(&connection);
}

int client_connect_private(int private_broker, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot start a run: %m");

    cleanup_close int ours = ends[0], theirs = ends[1];
    if (send_descriptor(private_broker, theirs, "", 1) < 0)
        return fail(error, "cannot start a run (%m); start sbx again");
    return steal_fd(&ours);
}

struct listening {
    struct sink *sink;
    struct result *result;
};

static int hear_broker(void *context, struct frame *frame, struct error *error)
{
    struct listening *listening = context;

    if (frame->type != FRAME_RESULT)
        return listening->sink->take(listening->sink, frame, error);
    if (!take_result(frame, listening->result))
        return fail(error, "cannot read the broker's result; restart it if sbx has been upgraded");
    return 1;
}

int client_run(int connection, const struct call *call, struct result *result, struct error *error)
{
    cleanup_exchange struct exchange exchange = {
        .stream = connection,
        .cancel = call->cancel,
        .feed = call->feed,
        .deadline = NEVER, /* the broker bounds the run, and the wait before it is the queue's */
        .take = hear_broker,
        .context = &(struct listening){call->sink, result},
    };

    if (job_check(call->job, error) < 0)
        return -1;
    send_request(&exchange.out, call->job);
    frame_add(&exchange.after_files, FRAME_GO, NULL, 0);

    int ending = exchange_run(&exchange, error);
    if (ending > EXCHANGE_COMPLETE)
        return fail(error, "the broker went away during the run; see its log");
    return ending;
}
