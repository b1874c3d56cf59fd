/*
 * Podman adds to a container as it sets it up, from mounts.conf and containers.conf, and inspect
 * leaves much of that out. So this checks the config.json that Podman gives to the OCI runtime.
 */
#include "shared/engine/engine.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <tar.h>

#define LARGEST_CONFIG (4 * MIB)
#define READER_FOLDER "/.sbx-config"

/* What Podman mounts by itself. A copy for mounts.conf has "userdata" and then its whole target. */
static const struct {
    const char *target;
    const char *source; /* a pattern */
} usual_mounts[] = {
    {"/proc", "proc"},
    {"/sys", "sysfs"},
    {"/sys/fs/cgroup", "cgroup"},
    {"/dev", "tmpfs"},
    {"/dev/pts", "devpts"},
    {"/dev/mqueue", "mqueue"},
    {SECRETS_FOLDER, "tmpfs"},
    {"/run/.containerenv", "*/userdata/.containerenv"},
    {"/etc/hostname", "*/userdata/hostname"},
    {"/etc/localtime", "*/userdata/localtime"},
    {"/etc/resolv.conf", "*/userdata/resolv.conf"},
    /* On a host in FIPS mode. These are the image's own files, or the word "FIPS". */
    {"/etc/crypto-policies/back-ends", "*/usr/share/crypto-policies/back-ends/FIPS"},
    {"/etc/crypto-policies/config", "*/usr/share/crypto-policies/default-fips-config"},
    {"/etc/crypto-policies/config", "*/userdata/fips-config"},
};

static bool is_expected(const struct plan *plan, const char *source, const char *target)
{
    for (size_t i = 0; i < plan->mount_count; i++)
        if (equal(target, plan->mounts[i].target))
            return true; /* Podman puts nothing where the request has a mount */
    for (size_t i = 0; i < COUNT(usual_mounts); i++)
        if (equal(target, usual_mounts[i].target) && !fnmatch(usual_mounts[i].source, source, 0))
            return true;
    return false;
}

static int verify_mounts(const struct plan *plan, json_object *mounts, struct error *error)
{
    for (size_t i = 0; i < json_count(mounts); i++) {
        json_object *mount = json_object_array_get_idx(mounts, i);
        const char *target = json_member_text(mount, "destination") ?: "";

        if (!is_expected(plan, json_member_text(mount, "source") ?: "", target))
            return fail(error,
                        "Podman would mount something at %s that the tier does not list; take it "
                        "out of Podman's mounts.conf or containers.conf",
                        target);
    }
    return 0;
}

/* Inspect shows no seccomp profile from containers.conf, and only the devices that it can name. */
static int verify_kernel_access(json_object *settings, struct error *error)
{
    if (!json_member(settings, "seccomp", json_type_object))
        return fail(error, "Podman gave the container no seccomp filter; take `seccomp_profile` "
                           "out of its containers.conf");
    if (json_count(json_member_any(settings, "devices")))
        return fail(error, "Podman gave the container devices of the host; take `devices` out of "
                           "its containers.conf");
    return 0;
}

/* Drops an archive's start, up to the contents of its first file. Gives their size, or 0. */
static size_t find_first_file(struct buffer *tar)
{
    while (tar->size >= TAR_BLOCK) {
        const struct tar_header *header = (const struct tar_header *)tar->data;
        cleanup_free char *digits = format("%.*s", (int)sizeof header->size, header->size);
        size_t size = strtoul(digits, NULL, 8);
        bool is_file = header->type == REGTYPE;

        buffer_drop(tar, TAR_BLOCK);
        if (size > tar->size)
            break;
        if (is_file)
            return size;
        buffer_drop(tar, MIN(size + -size % TAR_BLOCK, tar->size));
    }
    return 0;
}

/* An engine gives out files only from a container. This one is never started. */
static int download(struct engine *engine, const char *path, struct buffer *tar,
                    struct error *error)
{
    const char *file = strrchr(path, '/');
    cleanup_free char *bind = format("%.*s:" READER_FOLDER ":ro", (int)(file - path), path);
    cleanup_free char *id = format("%s-config", engine->box->id);
    cleanup_free char *name = format(BOX_PREFIX "%s", id);
    cleanup_free char *escaped = http_escape(file);
    cleanup_json json_object *body = container_describe_idle(engine, bind);
    const struct api_request create = {"create a container", "POST", .json = body};
    const struct api_request get = {"show the container's configuration", "GET", .raw = tar};
    struct error ignored; /* a later sweep tries again */

    json_put(json_member(body, "Labels", json_type_object), BOX_LABEL, json_text(id));
    if (api_call(engine, &create, error, "/containers/create?name=%s", name) < 0)
        return -1;

    int status = api_call(engine, &get, error, "/containers/%s/archive?path=" READER_FOLDER "%s",
                          name, escaped);
    if (!engine->lost)
        container_delete(engine, name, &ignored);
    return status;
}

static int read_config(struct engine *engine, json_object **config, struct error *error)
{
    cleanup_json json_object *made = NULL;
    const struct api_request inspect = {"inspect the container", "GET", true, .reply = &made};
    cleanup_buffer struct buffer file = {0}, tar = {0};
    struct error cause;

    if (api_call(engine, &inspect, error, "/containers/%s/json", engine->container) < 0)
        return -1;

    const char *path = json_member_text(made, "OCIConfigPath");
    if (!path || *path != '/')
        return api_malformed(engine, "a container has no OCIConfigPath", error);

    /* The path has the container's id in it, so a file that we find there is the engine's. */
    if (read_file(AT_FDCWD, path, LARGEST_CONFIG, &file) == 0) {
        *config = json_parse(buffer_text(&file), file.size, &cause);
    } else {
        if (download(engine, path, &tar, error) < 0)
            return -1;

        size_t size = find_first_file(&tar);
        *config = json_parse(buffer_text(&tar), size, &cause);
    }
    return *config ? 0 : api_malformed(engine, cause.text, error);
}

int oci_config_verify(struct engine *engine, const struct plan *plan, struct error *error)
{
    cleanup_json json_object *config = NULL;

    if (read_config(engine, &config, error) < 0)
        return -1;

    json_object *mounts = json_member(config, "mounts", json_type_array);
    if (!mounts)
        return api_malformed(engine, "a container's configuration has no mounts", error);
    if (verify_mounts(plan, mounts, error) < 0)
        return -1;
    return verify_kernel_access(json_member(config, "linux", json_type_object), error);
}
