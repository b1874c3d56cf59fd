/*
 * A container goes when its stdin closes, even if this process is killed. That leaves one that was
 * never started, and one that an engine kept running over its own restart. Each run, once it is
 * over, removes those of earlier runs.
 */
#include "shared/engine/engine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

#define OWNER_LABEL "sbx.owner"
#define START_BY_LABEL "sbx.start-by"
#define HAS_BOX_LABEL "\"label\":[\"" BOX_LABEL "\"]"

/* More requests than lie between a container's plan and its start. */
#define REQUESTS_TO_START 10

/* Where our process ids mean something: this boot and PID namespace. Allocated; NULL if unknown. */
static char *pid_scope(void)
{
    struct stat namespace;
    char boot[64];

    if (read_text_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot) < 0 ||
        stat("/proc/self/ns/pid", &namespace) < 0)
        return NULL;
    return format("%.36s/%ju/", boot, (uintmax_t) namespace.st_ino);
}

json_object *sweep_labels(const struct engine *engine)
{
    json_object *labels = must(json_object_new_object());
    cleanup_free char *scope = pid_scope();
    cleanup_free char *owner = format("%s%d", scope ?: "", getpid());
    cleanup_free char *start_by =
        format("%jd", (intmax_t)time(NULL) + (intmax_t)REQUESTS_TO_START * engine->timeout);

    json_put(labels, BOX_LABEL, json_text(engine->box->id));
    json_put(labels, OWNER_LABEL, json_text(owner));
    json_put(labels, START_BY_LABEL, json_text(start_by));
    return labels;
}

int container_delete(struct engine *engine, const char *name, struct error *error)
{
    const struct api_request request = {"remove the container", "DELETE"};
    cleanup_free char *escaped = http_escape(name);

    if (api_call(engine, &request, error, "/containers/%s?force=1&v=1", escaped) < 0)
        return engine->refusal == 404 ? 0 : -1;
    return 0;
}

static bool owner_is_dead(const char *owner)
{
    cleanup_free char *scope = pid_scope();

    if (!owner || !scope || !starts_with(owner, scope))
        return false;

    pid_t pid = (pid_t)strtol(owner + strlen(scope), NULL, 10);
    return pid > 0 && kill(pid, 0) < 0 && errno == ESRCH;
}

/* Age alone condemns no running container: a box may wait in a pool for any length of time. */
static bool is_abandoned(json_object *container, json_object *labels)
{
    static const char *const idle[] = {"created", "initialized", "exited", "stopped", "dead"};
    const char *state = json_member_text(container, "State") ?: "";
    const char *start_by = json_member_text(labels, START_BY_LABEL);

    for (size_t i = 0; start_by && i < COUNT(idle); i++)
        if (equal(state, idle[i]) && strtoll(start_by, NULL, 10) < time(NULL))
            return true;
    return owner_is_dead(json_member_text(labels, OWNER_LABEL));
}

static void sweep_containers(struct engine *engine)
{
    cleanup_json json_object *found = NULL;
    const struct api_request list = {"list containers", "GET", true, .reply = &found};
    cleanup_free char *filters = http_escape("{" HAS_BOX_LABEL "}");
    struct error ignored;

    api_call(engine, &list, &ignored, "/containers/json?all=1&filters=%s", filters);
    for (size_t i = 0; !engine->lost && i < json_count(found); i++) {
        json_object *container = json_object_array_get_idx(found, i);
        json_object *labels = json_member(container, "Labels", json_type_object);
        /* By name, since an image that was committed from a box passes the labels on. */
        cleanup_free char *name =
            format(BOX_PREFIX "%s", json_member_text(labels, BOX_LABEL) ?: "");

        if (is_abandoned(container, labels))
            container_delete(engine, name, &ignored);
    }
}

/* Docker's stand-ins for an image's volumes have names, so they do not go with their container. */
static void sweep_volumes(struct engine *engine)
{
    cleanup_json json_object *reply = NULL;
    const struct api_request list = {"list volumes", "GET", .reply = &reply};
    const struct api_request delete = {"remove a volume", "DELETE"};
    cleanup_free char *filters = http_escape("{" HAS_BOX_LABEL ",\"dangling\":[\"true\"]}");
    struct error ignored;

    api_call(engine, &list, &ignored, "/volumes?filters=%s", filters);

    json_object *found = json_member(reply, "Volumes", json_type_array);
    for (size_t i = 0; !engine->lost && i < json_count(found); i++) {
        const char *name = json_member_text(json_object_array_get_idx(found, i), "Name") ?: "";
        cleanup_free char *escaped = http_escape(name);

        if (starts_with(name, BOX_PREFIX))
            api_call(engine, &delete, &ignored, "/volumes/%s", escaped);
    }
}

void sweep(struct engine *engine)
{
    sweep_containers(engine);
    if (!engine->lost && !engine->dialect->libpod)
        sweep_volumes(engine);
}
