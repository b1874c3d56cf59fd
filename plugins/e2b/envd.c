#include "e2b/envd.h"

#include "common/text.h"
#include "e2b/address.h"
#include "e2b/events.h"
#include "e2b/reply.h"

#include <inttypes.h>

#define AS_ROOT "Authorization: Basic cm9vdDo=" /* "root:" */
#define CONNECT_VERSION "Connect-Protocol-Version: 1"
#define HEALTH_TIMEOUT (2 * SECOND)

/* Completes `request` with the address, the token and the body. */
static void begin(struct sandbox *sandbox, const char *path, struct http_request request,
                  struct envd_call *call)
{
    cleanup_free char *url = format("%s%s", sandbox->envd_url, path);
    cleanup_strings struct strings headers = {0};

    strings_take(&headers, format("E2b-Sandbox-Id: %s", sandbox->id));
    strings_add(&headers, "E2b-Sandbox-Port: " ENVD_PORT);
    strings_take(&headers, format("X-Access-Token: %s", sandbox->token));
    if (request.headers)
        strings_extend(&headers, request.headers);

    request.method = call->body.size > 0 ? "POST" : "GET";
    request.url = url;
    request.headers = strings_view(&headers);
    request.body = call->body.data;
    request.body_size = call->body.size;
    http_begin(sandbox->api.client, &request, &call->http);
}

/* As a form, since a template keeps the envd that it was built with, and raw bodies are recent. */
void envd_upload(struct sandbox *sandbox, const char *path, const struct buffer *contents,
                 struct envd_call *call)
{
    cleanup_free char *target = format("/files?path=%s&username=root", path);
    const struct http_request request = {
        .form_file = path,
        .patience = sandbox->api.settings->patience,
    };

    envd_call_free(call);
    buffer_add(&call->body, contents->data, contents->size);
    begin(sandbox, target, request, call);
}

void envd_start(struct sandbox *sandbox, const char *const *argv, envd_receiver *receive,
                void *context, struct envd_call *call)
{
    int64_t patience = sandbox->api.settings->patience;
    cleanup_free char *keepalive =
        format("Keepalive-Ping-Interval: %" PRId64, MAX(patience / 4 / SECOND, 1));
    cleanup_json json_object *start = must(json_object_new_object());
    json_object *process = json_put_object(start, "process");
    const struct http_request request = {
        .headers = (const char *[]){"Content-Type: application/connect+json", CONNECT_VERSION,
                                    AS_ROOT, keepalive, NULL},
        .patience = patience,
        .receive = receive,
        .context = context,
    };

    json_put(process, "cmd", json_text(argv[0]));
    json_put(process, "args", json_texts(argv + 1));
    json_put(process, "cwd", json_text("/"));
    json_put_flag(start, "stdin", true);

    envd_call_free(call);
    events_add_frame(&call->body, json_line(start));
    begin(sandbox, "/process.Process/Start", request, call);
}

/* With no time limit: the reply waits until the process has read it all. */
void envd_send_input(struct sandbox *sandbox, uint32_t pid, const struct buffer *input,
                     struct envd_call *call)
{
    const struct http_request request = {
        .headers =
            (const char *[]){"Content-Type: application/json", CONNECT_VERSION, AS_ROOT, NULL},
    };

    envd_call_free(call);
    buffer_printf(&call->body, "{\"process\":{\"pid\":%" PRIu32 "},\"input\":{\"stdin\":\"", pid);
    add_base64(&call->body, input->data, input->size);
    buffer_printf(&call->body, "\"}}");
    begin(sandbox, "/process.Process/SendInput", request, call);
}

static bool says_gone(const struct http_call *call)
{
    return reply_says(call, 502, "sandbox was not found");
}

/* When a sandbox dies its connections just break or fall silent. Only a new request learns why. */
static bool is_gone(struct sandbox *sandbox, const struct http_call *failed)
{
    CLEANUP(envd_call_free) struct envd_call health = {0};
    struct error unused;

    if (failed->state != HTTP_BROKEN && failed->state != HTTP_TIMED_OUT)
        return says_gone(failed);
    begin(sandbox, "/health", (struct http_request){.timeout = HEALTH_TIMEOUT}, &health);
    http_finish(&health.http, &unused);
    return says_gone(&health.http);
}

int envd_fail(struct sandbox *sandbox, const struct envd_call *call, const char *doing,
              struct error *error)
{
    const struct http_call *http = &call->http;
    const char *fix = NULL;

    if (is_gone(sandbox, http))
        return fail(error,
                    "cannot %s: the sandbox is gone, as it was killed or has expired; try "
                    "again, and raise `grace` if the link to E2B is slow",
                    doing);
    if (http->state == HTTP_REJECTED)
        return fail(error, "cannot %s: %s; try again later", doing, http->error.text);
    if (reply_says(http, 502, "port is not open"))
        fix = "envd is not answering in the VM, so try again, or rebuild the template";
    else if (reply_says(http, 507, ""))
        fix = "use a template with more free disk";
    return reply_fail(http, doing, sandbox->envd_url, fix, error);
}

void envd_call_free(struct envd_call *call)
{
    http_call_free(&call->http);
    buffer_free(&call->body);
}
