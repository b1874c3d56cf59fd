#include "front/session.h"

#include "broker/broker.h"
#include "broker/client.h"

#include <sys/wait.h>

int session_open(struct session *session, const char *chosen, struct error *error)
{
    session->policy = policy_load(chosen, error);
    return session->policy ? 0 : -1;
}

int session_share(struct session *session, const struct tier *tier, struct error *error)
{
    if (session->policy->broker.socket)
        return 0;
    session->door = broker_start_private(session->policy, tier, error);
    return session->door < 0 ? -1 : 0;
}

static int run_here(const struct policy *policy, const struct call *call, struct result *result,
                    struct error *error)
{
    int count = getgroups(0, NULL);
    cleanup_free gid_t *groups = must(calloc((size_t)MAX(count, 1), sizeof *groups));

    if (count < 0 || getgroups(count, groups) != count)
        return fail(error, "cannot tell who is calling: %m");

    /* The keepers of earlier runs were left to finish by themselves. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;

    const struct sbx_caller caller = {sizeof caller, getuid(), getgid(),
                                      getpid(),      groups,   (size_t)count};
    sbx_run(policy, &caller, call, NULL, result);
    return 0;
}

static int run_in_broker(const struct session *session, const struct call *call,
                         struct result *result, struct error *error)
{
    const char *socket = session->policy->broker.socket;
    cleanup_close int connection =
        socket ? client_connect(socket, error) : client_connect_private(session->door, error);

    return connection < 0 ? -1 : client_run(connection, call, result, error);
}

void session_run(const struct session *session, struct request *request, struct inputs *inputs,
                 struct capture *capture, int cancel, struct result *result)
{
    const struct call call = {request, &inputs->feed, &capture->sink, cancel};
    bool brokered = session->policy->broker.socket || session->door >= 0;
    struct error error;

    *result = (struct result)NO_RESULT;
    inputs_announce(inputs, session->policy, request);
    if (request_clean_code(request, &error) < 0 ||
        (brokered ? run_in_broker(session, &call, result, &error)
                  : run_here(session->policy, &call, result, &error)) < 0)
        result_fail(result, &error);
}

void session_close(struct session *session)
{
    close_fd(&session->door);
    policy_free(&session->policy);
}
