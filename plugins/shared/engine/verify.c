/*
 * Engines drop what they cannot do, and say little. This reads back a container before it starts,
 * which catches what the engine admits to. The guest then checks what the kernel really holds.
 */
#include "shared/engine/engine.h"

#include <inttypes.h>

/* An engine that cannot hold a limit makes the container anyway, with the limit changed. */
static int verify_limits(const struct engine *engine, const struct plan *plan, json_object *host,
                         struct error *error)
{
    /* A machine with no swap needs no limit on it. The guest can tell, if it shares the kernel. */
    int64_t with_swap = runtime_has_own_kernel(engine->runtime) ? plan->memory : 0;
    const struct {
        const char *key;
        int64_t wanted; /* 0 for anything */
        const char *limit;
        const char *need;
    } settings[] = {
        {"Memory", plan->memory, "memory", "the memory controller"},
        {"MemorySwap", with_swap, "memory", "swap accounting (boot with swapaccount=1)"},
        {"PidsLimit", plan->pids, "processes", "the pids controller"},
        {"CpuQuota", plan->cpu_quota, "cpus", "the cpu controller"},
        {"CpuPeriod", plan->cpu_period, "cpus", "the cpu controller"},
    };

    for (size_t i = 0; i < COUNT(settings); i++) {
        int64_t held = json_object_get_int64(json_member(host, settings[i].key, json_type_int));

        if (settings[i].wanted != 0 && held != settings[i].wanted)
            return fail(error,
                        "%s dropped the `%s` limit (%s is %" PRId64 ", not %" PRId64 "); its "
                        "cgroups need %s, which a rootless engine gets only from cgroup v2",
                        engine->dialect->name, settings[i].limit, settings[i].key, held,
                        settings[i].wanted, settings[i].need);
    }
    return 0;
}

static int verify_runtime(const struct engine *engine, const char *used, struct error *error)
{
    const char *name = engine->dialect->name;

    if (engine->runtime && !equal(basename(used), basename(engine->runtime)))
        return fail(error, "%s would use the runtime `%s` in place of `%s`; %s", name, used,
                    engine->runtime, engine->dialect->how_to_add_runtime);
    if (!engine->runtime && runtime_has_own_kernel(used))
        return fail(error,
                    "%s's default runtime has a kernel of its own; set the plugin's "
                    "`runtime` to \"%s\"",
                    name, used);
    return 0;
}

static bool is_true(json_object *object, const char *key)
{
    return json_object_get_boolean(json_member(object, key, json_type_boolean));
}

/* The engine's configuration can add to every container. */
static int verify_isolation(const struct engine *engine, json_object *host, json_object *mounts,
                            struct error *error)
{
    const char *network = json_member_text(host, "NetworkMode") ?: "";
    const char *breach = NULL;

    if (!is_true(host, "ReadonlyRootfs"))
        breach = "its root";
    for (size_t i = 0; i < json_count(mounts); i++) {
        json_object *mount = json_object_array_get_idx(mounts, i);

        if (is_true(mount, "RW"))
            breach = json_member_text(mount, "Destination") ?: "a mount";
    }
    if (breach)
        return fail(error,
                    "%s made the container with %s writable and unbounded; take that out "
                    "of the engine's configuration",
                    engine->dialect->name, breach);
    if (!engine->box->network && !equal(network, "none"))
        return fail(error,
                    "%s gave the container the network `%s`; take that out of the "
                    "engine's configuration",
                    engine->dialect->name, network);
    return 0;
}

/* What the container has that it must not, or NULL. Podman alone gives BoundingCaps. */
static const char *find_privilege(json_object *made, json_object *host)
{
    static const struct {
        const char *key, *meaning;
    } namespaces[] = {
        {"PidMode", "the host's PID namespace"},
        {"IpcMode", "the host's IPC namespace"},
        {"UTSMode", "the host's UTS namespace"},
        {"NetworkMode", "the host's network namespace"},
        {"CgroupnsMode", "the host's cgroup namespace"},
        {"CgroupMode", "the host's cgroup namespace"}, /* Podman's name for it */
    };

    if (is_true(host, "Privileged"))
        return "privileged mode";
    if (json_count(json_member_any(host, "CapAdd")) ||
        json_count(json_member_any(made, "BoundingCaps")))
        return "capabilities";
    if (json_count(json_member_any(host, "Devices")))
        return "devices of the host";
    for (size_t i = 0; i < COUNT(namespaces); i++)
        if (equal(json_member_text(host, namespaces[i].key) ?: "", "host"))
            return namespaces[i].meaning;
    return NULL;
}

static int verify_privileges(const struct engine *engine, json_object *made, json_object *host,
                             struct error *error)
{
    const char *privilege = find_privilege(made, host);

    if (privilege)
        return fail(error, "%s gave the container %s; take that out of the engine's configuration",
                    engine->dialect->name, privilege);
    return 0;
}

/* Rootless Docker without cgroups shows limits that it will strip, and this guest cannot look. */
static int verify_cgroups(struct engine *engine, struct error *error)
{
    cleanup_json json_object *info = NULL;
    const struct api_request request = {"describe itself", "GET", .reply = &info};

    if (api_call(engine, &request, error, "/info") < 0)
        return -1;
    if (equal(json_member_text(info, "CgroupDriver") ?: "none", "none"))
        return fail(error,
                    "%s uses no cgroups, so no limit would hold; a rootless engine needs "
                    "cgroup v2 and systemd",
                    engine->dialect->name);
    return 0;
}

int container_verify(struct engine *engine, const struct plan *plan, struct error *error)
{
    cleanup_json json_object *made = NULL;
    const struct api_request inspect = {"inspect the container", "GET", true, .reply = &made};

    if (api_call(engine, &inspect, error, "/containers/%s/json", engine->container) < 0)
        return -1;

    json_object *host = json_member(made, "HostConfig", json_type_object);
    const char *runtime = json_member_text(made, "OCIRuntime") ?: json_member_text(host, "Runtime");
    if (!host || !runtime)
        return api_malformed(engine, "it does not describe a container", error);
    if (verify_limits(engine, plan, host, error) < 0 || verify_runtime(engine, runtime, error) < 0)
        return -1;
    if (runtime_has_own_kernel(runtime) && verify_cgroups(engine, error) < 0)
        return -1;
    if (verify_isolation(engine, host, json_member(made, "Mounts", json_type_array), error) < 0)
        return -1;
    return verify_privileges(engine, made, host, error);
}
