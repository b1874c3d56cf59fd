#include "broker/worker.h"

#include "broker/message.h"
#include "run/run.h"
#include "run/warm.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define REQUEST_SECONDS 10

/* How long a client may leave its output unread. It holds a place meanwhile. */
#define STALL_SECONDS 60

struct relay {
    struct sink sink;
    int client;
    struct buffer out;
};

static int flush(struct relay *relay, struct error *error)
{
    while (relay->out.size > 0) {
        ssize_t sent = send(relay->client, relay->out.data, relay->out.size, MSG_NOSIGNAL);

        if (sent >= 0)
            buffer_drop(&relay->out, (size_t)sent);
        else if (errno != EAGAIN)
            return fail(error, INTERRUPTED);
        else if (wait_for(relay->client, POLLOUT, now() + STALL_SECONDS * SECOND) < 0) {
            shutdown(relay->client, SHUT_RDWR);
            return fail(error, "the caller stopped reading the output");
        }
    }
    return 0;
}

static int pass_on(struct sink *sink, const struct frame *frame, struct error *error)
{
    struct relay *relay = (struct relay *)sink;

    frame_add(&relay->out, frame->type, frame->data, frame->size);
    return flush(relay, error);
}

void refuse_client(int client, const struct error *error)
{
    cleanup_buffer struct buffer out = {0};
    struct result result = NO_RESULT;

    result_fail(&result, error);
    send_result(&out, &result);
    send(client, out.data, out.size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int read_request(int client, struct arrival *arrival, struct error *error)
{
    int64_t deadline = now() + REQUEST_SECONDS * SECOND;

    while (arrival_take(arrival, error) == 0) {
        if (arrival->complete)
            return 0;
        if (now() > deadline + time_to_move(arrival->job.code.size) ||
            wait_for(client, POLLIN, deadline + time_to_move(arrival->job.code.size)) < 0 ||
            buffer_read(&arrival->in, client, 2 * FRAME_PIECE) <= 0)
            return fail(error, "the request did not arrive in time");
    }
    return -1;
}

/* Adds the groups to `groups`, which `caller` then points into. */
static int identify(int client, struct sbx_caller *caller, struct buffer *groups,
                    struct error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer, groups_size = 0;

    /* Asked with no room, the kernel says how much is needed. */
    getsockopt(client, SOL_SOCKET, SO_PEERGROUPS, NULL, &groups_size);
    if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        getsockopt(client, SOL_SOCKET, SO_PEERGROUPS, buffer_reserve(groups, groups_size),
                   &groups_size) < 0)
        return fail(error, "the broker cannot tell who is calling: %m");
    *caller = (struct sbx_caller){sizeof *caller,
                                  peer.uid,
                                  peer.gid,
                                  peer.pid,
                                  (gid_t *)groups->data,
                                  groups_size / sizeof(gid_t)};
    return 0;
}

static void answer(const struct policy *policy, int client, struct arrival *arrival,
                   struct box *waiting)
{
    struct relay relay = {.sink = {pass_on}, .client = client};
    const struct call call = {&arrival->job, &arrival->feed, &relay.sink, client};
    cleanup_buffer struct buffer groups = {0};
    struct sbx_caller caller;
    struct result result;
    struct error error;

    if (identify(client, &caller, &groups, &error) < 0 ||
        read_request(client, arrival, &error) < 0) {
        refuse_client(client, &error);
        return;
    }
    arrival_feed(arrival, client);
    sbx_run(policy, &caller, &call, waiting, &result);
    send_result(&relay.out, &result);
    flush(&relay, &error);
    buffer_free(&relay.out);
}

static void tell(int link, char news, const char *message)
{
    cleanup_free char *text = format("%c%s", news, message);

    send(link, text, strlen(text), MSG_NOSIGNAL);
}

/* Lingering lets the broker know when no box is left, so that it can drain. */
static void linger(void)
{
    while (wait(NULL) > 0)
        continue;
}

void worker_serve(const struct policy *policy, int link, int client, const struct buffer *route)
{
    cleanup_arrival struct arrival arrival = {0};

    buffer_add(&arrival.in, route->data, route->size);
    answer(policy, client, &arrival, NULL);
    close(client);
    tell(link, WORKER_FINISHED, "");
    linger();
}

void worker_wait(const struct policy *policy, int link, const struct tier *tier)
{
    cleanup_arrival struct arrival arrival = {0};
    struct box box = NO_BOX;
    struct error error;

    if (warm_open(&box, policy, tier, link, &error) < 0) {
        tell(link, WORKER_SPOILED, error.text);
    } else {
        struct pollfd fds[] = {{link, POLLIN}, {box.stream, POLLIN}};

        tell(link, box.traits & SBX_REMOTE ? WORKER_READY_REMOTE : WORKER_READY, "");
        if (poll(fds, COUNT(fds), -1) > 0 && !fds[0].revents)
            tell(link, WORKER_SPOILED, "a waiting box died");

        /* A client may already be on its way. If the box has died, it gets a cold one. */
        int client = receive_descriptor(link, &arrival.in);
        if (client >= 0) {
            answer(policy, client, &arrival, &box);
            close(client);
            tell(link, WORKER_FINISHED, "");
        }
    }
    box_close(&box);
    linger();
}
