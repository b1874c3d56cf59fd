/* A container's life: created, verified, attached, started and removed. */
#include "shared/engine/engine.h"

#include <poll.h>

#define REMOVAL_PAUSE_MS 20

int container_create(struct engine *engine, json_object *body, bool native, struct error *error)
{
    const struct api_request create = {"create the container", "POST", native, .json = body};

    engine->created = true;
    return api_call(engine, &create, error, "/containers/create?name=%s", engine->container);
}

json_object *container_describe_idle(const struct engine *engine, const char *bind)
{
    json_object *body = must(json_object_new_object());

    json_put(body, "Image", json_text(engine->image));
    json_put(body, "Entrypoint", JSON_TEXTS("/never-started"));
    json_put(body, "User", json_text("0:0"));
    json_put(body, "Labels", sweep_labels(engine));
    json_object *host = json_put_object(body, "HostConfig");
    json_put(host, "Binds", JSON_TEXTS(bind));
    json_put(host, "NetworkMode", json_text("none"));
    return body;
}

int container_remove(struct engine *engine, struct error *error)
{
    int64_t deadline = now() + engine->timeout * SECOND;

    close_fd(&engine->attachment);

    /* The engine removes a container that exits by itself, and refuses while it is doing so. */
    while (engine->created && container_delete(engine, engine->container, error) < 0) {
        if (!engine->refusal || now() > deadline)
            return -1;
        poll(NULL, 0, REMOVAL_PAUSE_MS);
    }
    engine->created = false;
    return 0;
}
