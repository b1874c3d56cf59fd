/*
 * The engine may not see our files, and the image may have no shell. So the guest, and the files of
 * /etc that a box needs, are uploaded once to a volume that is named after their contents:
 *
 *     BOX_ID/sbx-guest, BOX_ID/hosts          a copy, from the run that uploaded it
 *     BOX_ID/passwd/UID, BOX_ID/group/UID     for each uid that a box may have
 *     current -> BOX_ID
 *
 * The link comes last in the archive, so it never leads to half a copy, and no file is ever written
 * twice. Runs that find no link each upload and use a copy of their own, and need no lock.
 */
#include "shared/engine/engine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <tar.h>

#define LARGEST_GUEST (16 * MIB)
#define LINK "current"

static const char hosts[] = "127.0.0.1 localhost " BOX_HOSTNAME "\n::1 localhost\n";

static void pad(struct buffer *tar, size_t size)
{
    memset(buffer_reserve(tar, size), 0, size);
    buffer_commit(tar, size);
}

static void add_header(struct buffer *tar, const char *name, char type, size_t size,
                       const char *link)
{
    struct tar_header header = {
        .mode = "755", .checksum = "        ", .type = type, .magic = TMAGIC, .version = TVERSION};
    unsigned sum = 0;

    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.link, sizeof header.link, "%s", link);
    snprintf(header.size, sizeof header.size, "%o", (unsigned)size);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    buffer_add(tar, &header, sizeof header);
}

static void add_file(struct buffer *tar, const char *folder, const char *name, const char *data,
                     size_t size)
{
    cleanup_free char *path = format("%s/%s", folder, name);

    add_header(tar, path, REGTYPE, size, "");
    buffer_add(tar, data, size);
    pad(tar, -size % TAR_BLOCK);
}

/* One file for all users would not do, since a look-up by name finds only the first. */
static void add_users(struct buffer *tar, const char *folder, unsigned step)
{
    cleanup_free char *users = format("%s/passwd", folder), *groups = format("%s/group", folder);

    add_header(tar, users, DIRTYPE, 0, "");
    add_header(tar, groups, DIRTYPE, 0, "");
    for (unsigned id = FIRST_BOX_USER; id <= LAST_BOX_USER; id += step) {
        cleanup_free char *name = format("%u", id);
        cleanup_free char *passwd =
            format("root:x:0:0::/root:/bin/sh\nsandbox:x:%u:%u::/tmp:/bin/sh\n", id, id);
        cleanup_free char *group = format("root:x:0:\nsandbox:x:%u:\n", id);

        add_file(tar, users, name, passwd, strlen(passwd));
        add_file(tar, groups, name, group, strlen(group));
    }
}

static void pack(struct buffer *tar, const struct guest_volume *volume, const char *folder,
                 unsigned user_step)
{
    add_header(tar, folder, DIRTYPE, 0, "");
    add_file(tar, folder, GUEST_NAME, volume->guest.data, volume->guest.size);
    add_file(tar, folder, "hosts", hosts, strlen(hosts));
    add_users(tar, folder, user_step);
    add_header(tar, LINK, SYMTYPE, 0, folder);
    pad(tar, 2 * TAR_BLOCK);
}

/* FNV-1a. It only tells builds of sbx apart: whoever can write to a volume commands the engine. */
static uint64_t fingerprint(const struct guest_volume *volume)
{
    cleanup_buffer struct buffer tar = {0};
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    /* Every run does this, and the first and last users determine the others. */
    pack(&tar, volume, "any", LAST_BOX_USER - FIRST_BOX_USER);
    for (size_t i = 0; i < tar.size; i++)
        hash = (hash ^ (unsigned char)tar.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static int find_volume(struct engine *engine, json_object **reply, struct error *error)
{
    cleanup_json json_object *body = must(json_object_new_object());
    const struct api_request find = {"find the guest's volume", "GET", .reply = reply};
    const struct api_request make = {"make a volume for the guest", "POST", .json = body,
                                     .reply = reply};
    struct error ignored;

    if (api_call(engine, &find, error, "/volumes/%s", engine->volume_name) == 0)
        return 0;
    if (engine->refusal != 404)
        return -1;
    json_put(body, "Name", json_text(engine->volume_name));
    if (api_call(engine, &make, error, "/volumes/create") == 0)
        return 0;
    /* Podman refuses if another run has just made it. */
    return engine->refusal ? api_call(engine, &find, &ignored, "/volumes/%s", engine->volume_name)
                           : -1;
}

int guest_volume_find(struct engine *engine, struct guest_volume *volume, struct error *error)
{
    cleanup_json json_object *reply = NULL;

    if (read_file(AT_FDCWD, engine->box->guest, LARGEST_GUEST, &volume->guest) < 0)
        return fail(error, "cannot read %s: %m; install sbx again", engine->box->guest);
    snprintf(engine->volume_name, sizeof engine->volume_name, "sbx-guest-%016" PRIx64,
             fingerprint(volume));
    if (find_volume(engine, &reply, error) < 0)
        return -1;

    const char *path = json_member_text(reply, "Mountpoint");
    if (!path || *path != '/')
        return api_malformed(engine, "a volume has no mount point", error);
    volume->path = format("%s", path);
    volume->copy = LINK;
    return 0;
}

/* Engines take files only for a container. This one is never started. */
static int create_upload_container(struct engine *engine, struct error *error)
{
    /* Without nocopy, an image could put a guest of its own in the volume. */
    cleanup_free char *bind = format("%s:%s:nocopy", engine->volume_name, GUEST_FOLDER);
    cleanup_json json_object *body = container_describe_idle(engine, bind);

    return container_create(engine, body, false, error);
}

int guest_volume_upload(struct engine *engine, struct guest_volume *volume, struct error *error)
{
    cleanup_buffer struct buffer tar = {0};
    const struct api_request upload = {"store the guest", "PUT", .tar = &tar};

    volume->copy = engine->box->id;
    pack(&tar, volume, volume->copy, 1);
    if (create_upload_container(engine, error) < 0)
        return -1;

    /* Two uploads can collide on the link. Nobody uses this copy yet, so it can be sent again. */
    for (int tries = 3; api_call(engine, &upload, error, "/containers/%s/archive?path=%s",
                                 engine->container, GUEST_FOLDER) < 0;)
        if (!engine->refusal || --tries == 0)
            return -1;
    return container_remove(engine, error);
}

void guest_volume_free(struct guest_volume *volume)
{
    buffer_free(&volume->guest);
    free(volume->path);
}
