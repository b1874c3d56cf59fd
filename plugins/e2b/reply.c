#include "e2b/reply.h"

bool reply_is_good(const struct http_call *call)
{
    return call->state == HTTP_ANSWERED && call->status / 100 == 2;
}

json_object *reply_json(const struct http_call *call, json_type type)
{
    struct error unused;
    json_object *body = json_parse(call->body.data, call->body.size, &unused);

    if (call->state == HTTP_ANSWERED && json_object_is_type(body, type))
        return body;
    json_object_put(body);
    return NULL;
}

bool reply_says(const struct http_call *call, long status, const char *words)
{
    return call->state == HTTP_ANSWERED && call->status == status &&
           strcasestr(buffer_text(&call->body), words);
}

static const char *usual_fix(const struct http_call *call)
{
    if (call->state == HTTP_UNTRUSTED)
        return "if a private authority signed its certificate, name it with `ca_file`";
    if (call->state == HTTP_UNREACHED)
        return "check the network, and the plugin's `domain` and URLs";
    if (call->state == HTTP_ANSWERED && call->status < 500 && call->status != 429)
        return "check that the plugin's `domain` and URLs lead to E2B";
    return "try again later";
}

int reply_fail(const struct http_call *call, const char *doing, const char *url, const char *fix,
               struct error *error)
{
    cleanup_json json_object *body = reply_json(call, json_type_object);
    const char *message = json_member_text(body, "message");

    if (call->state != HTTP_ANSWERED)
        error_set(error, "no reply from %s (%s)", url, call->error.text);
    else if (message)
        error_set(error, "E2B answered %ld (%.400s)", call->status, message);
    else
        error_set(error, "%s answered %ld, but not with E2B's JSON", url, call->status);
    return fail(error, "cannot %s: %s; %s", doing, error->text, fix ? fix : usual_fix(call));
}
