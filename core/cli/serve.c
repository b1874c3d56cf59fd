/* sbx serve */
#include "broker/broker.h"
#include "broker/listen.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "plugin/describe.h"

static int serve(const char *chosen, struct error *error)
{
    cleanup_policy struct policy *policy = policy_load(chosen, error);

    if (!policy)
        return -1;
    if (!policy->broker.socket)
        return fail(error, "%s names no broker; add broker = { socket = \"/run/sbx/sbx.sock\"; };",
                    policy->file);

    cleanup_json json_object *plugins = describe_instances(policy, error);
    int listener = plugins ? broker_listen(policy->broker.socket, error) : -1;
    if (listener < 0)
        return -1;
    return broker_serve(&policy, chosen, listener, error);
}

static int serve_main(const struct options *options)
{
    struct error error;

    return serve(options->policy, &error) < 0 ? complain(&error) : 0;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Be the broker, which runs programs for other users",
    .usage = "Usage: sbx serve [OPTION...]",
    .options = "",
    .main = serve_main,
};
