#include "broker/worker.h"

#include "broker/connection.h"
#include "broker/pass_fd.h"
#include "run/run.h"
#include "run/warm.h"

#include <sys/socket.h>
#include <sys/wait.h>

/* How long a client may send no files, or leave its output unread. It holds a place meanwhile. */
#define CLIENT_ALLOWANCE (60 * SECOND)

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

static void serve(const struct policy *policy, struct connection *connection, struct box *waiting)
{
    const struct job_io io = {&connection->source, &connection->sink, connection->fd,
                              &connection->timer};
    cleanup_buffer struct buffer groups = {0};
    struct result result = NO_RESULT;
    struct sbx_caller caller;
    struct error error;

    if (identify(connection->fd, &caller, &groups, &error) < 0 ||
        connection_read_job(connection, &error) < 0)
        result_fail(&result, &error);
    else
        sbx_run(policy, &caller, &connection->job, &io, waiting, &result);
    connection_finish(connection, &result);
}

static void tell(int link, enum worker_news news, const char *message)
{
    cleanup_free char *text = format("%c%s", news, message);

    send(link, text, strlen(text), MSG_NOSIGNAL);
}

/* Gives the client, or -1 if there will be none. */
static int await_client(const struct worker_args *args, struct box *box, struct buffer *route)
{
    struct error error;

    if (warm_open(box, args->policy, args->tier, args->link, &error) < 0) {
        tell(args->link, WORKER_FAILED, error.text);
        return -1;
    }
    tell(args->link, WORKER_READY, "");

    enum warm_end end = warm_idle(box, args->link);
    if (end == WARM_EXPIRED) {
        tell(args->link, WORKER_EXPIRED, "");
    } else if (end == WARM_DIED) {
        error_prefix(&box->error, "a waiting box died");
        tell(args->link, WORKER_FAILED, box->error.text);
    }

    /* A client may already be on its way. If the box has gone, it gets a cold one. */
    return receive_descriptor(args->link, route);
}

void worker_main(const struct worker_args *args)
{
    struct buffer route = args->route;
    struct box box = NO_BOX;
    int client = args->client >= 0 ? args->client : await_client(args, &box, &route);

    if (client >= 0) {
        /* A private broker's client is its owner, and keeps nobody else waiting. */
        struct connection connection =
            connection_new(client, args->is_private ? NEVER : CLIENT_ALLOWANCE);

        connection.in = route;
        serve(args->policy, &connection, box.tier ? &box : NULL);
        connection_free(&connection);
        tell(args->link, WORKER_FINISHED, "");
    }
    box_close(&box);

    /* The link stays open until the keepers are done, so the broker knows when it has drained. */
    while (wait(NULL) > 0)
        continue;
}
