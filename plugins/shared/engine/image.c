/* The image: its name, whether the engine has it, and pulling it. */
#include "shared/engine/engine.h"

#include <ctype.h>
#include <stdio.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@[]"

/* Podman says nothing while it unpacks a layer, and layers can be huge. */
#define PULL_PATIENCE_SECONDS 300
#define PROGRESS_INTERVAL (500 * MILLISECOND)

struct pull {
    struct engine *engine;
    struct pull_report report;
    int64_t next_note;
};

int image_check_name(const char *name, struct error *error)
{
    /* An engine would take dots and doubled slashes for steps in the request's path. */
    if (!*name || name[strspn(name, NAME_CHARACTERS)] || ispunct((unsigned char)name[0]) ||
        strstr(name, "/.") || strstr(name, "//"))
        return fail(error, "`image` is not an image's name; write one like \"python:3.12-slim\"");
    return 0;
}

int image_inspect(struct engine *engine, json_object **image, struct error *error)
{
    const struct api_request request = {"look up the image", "GET", .native = true, .reply = image};
    cleanup_free char *name = http_escape(engine->image);

    return api_call(engine, &request, error, "/images/%s/json", name);
}

static int take_report(void *context, const char *data, size_t size, struct error *error)
{
    struct pull *pull = context;
    struct sbx_instance *self = pull->engine->self;

    if (decode_pull(&pull->report, data, size, error) < 0)
        return -1;
    if (now() >= pull->next_note) {
        pull->next_note = now() + PROGRESS_INTERVAL;
        self->host->allow(self, PULL_PATIENCE_SECONDS + 2);
        self->host->note(self, "progress", "pulling %s: %s", pull->engine->image,
                         pull->report.status);
    }
    return 0;
}

static int download(struct pull *pull, struct error *error)
{
    struct engine *engine = pull->engine;
    const char *last_part = strrchr(engine->image, '/') ?: engine->image;
    cleanup_call struct http_call call = {0};
    cleanup_free char *name = http_escape(engine->image);
    /* Given no tag, an engine pulls every one. */
    cleanup_free char *url = format("http://engine%s/images/create?fromImage=%s%s", engine->api,
                                    name, strpbrk(last_part, ":@") ? "" : "&tag=latest");
    const struct http_request request = {
        .method = "POST",
        .url = url,
        .patience = PULL_PATIENCE_SECONDS * SECOND,
        .receive = take_report,
        .context = pull,
    };

    if (http_send(&engine->http, &request, &call, error) < 0)
        return -1;
    if (call.status / 100 != 2) {
        cleanup_free char *cause = decode_refusal(&call.body);
        return fail(error, "%s", cause);
    }
    return decode_pull(&pull->report, "\n", 1, error); /* the last line may lack its end */
}

int image_pull(struct engine *engine, struct error *error)
{
    struct sbx_instance *self = engine->self;
    const char *command = engine->dialect->command;
    struct pull pull = {engine};
    struct error cause;

    if (!self->host->flag(self, "pull"))
        return fail(error, "%s has no image %s; run `%s pull %s`, or set the plugin's `pull`",
                    engine->dialect->name, engine->image, command, engine->image);
    if (engine->box->diagnosing)
        return fail(error, "%s has no image %s yet; the first run pulls it, or run `%s pull %s`",
                    engine->dialect->name, engine->image, command, engine->image);

    self->host->allow(self, PULL_PATIENCE_SECONDS + 2);
    self->host->note(self, "progress", "pulling %s", engine->image);

    /* Only a pull is given up with the run. Any other request might act after the clean-up. */
    engine->http.abandon_on = &engine->box->stream;
    int result = download(&pull, &cause);
    engine->http.abandon_on = NULL;
    buffer_free(&pull.report.line);

    if (result < 0)
        return fail(error,
                    "%s could not pull %s: %s; check the plugin's `image`, or fetch it with "
                    "`%s pull`, which can use your registry login",
                    engine->dialect->name, engine->image, cause.text, command);
    return 0;
}
