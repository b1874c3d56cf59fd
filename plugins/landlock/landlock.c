/* The landlock backend: a box from Landlock and seccomp alone, for hosts that allow no namespaces.
 */
#include "guest/landlock_ruleset.h"
#include "guest/launcher.h"
#include "landlock/scratch.h"

static const struct sbx_option options[] = {
    {"scratch", SBX_TEXT, .fallback = "/tmp", .help = "the folder that boxes' folders are made in"},
    {NULL},
};

static int check(struct sbx_instance *self)
{
    if (self->host->text(self, "scratch")[0] != '/')
        return self->host->error(self, "`scratch` must be an absolute path");
    return 0;
}

static char *folder_of(struct sbx_instance *self, const struct sbx_box *box)
{
    return format("%s/sbx-box-%s", self->host->text(self, "scratch"), box->id);
}

static void explain(struct sbx_instance *self, const struct sbx_box *box)
{
    const struct sbx_host *host = self->host;

    host->note(self, "processes", "the guest vets each fork");
    host->note(self, "disk", "the guest vets each new file, and counts them all; RLIMIT_FSIZE");
    host->note(self, "network",
               box->network ? "open: the host's own, loopback included"
                            : "no network socket can be made");
    host->note(self, "lacks",
               "a private /tmp (programs get $TMPDIR), /proc beyond its own entry, "
               "terminals, inotify, extended attributes and System V IPC");
    host->note(self, "lacks", "a way to hide that a host path exists, or its size and times");
    if (!box->network)
        host->note(self, "lacks", "a private loopback");
    if (landlock_abi() < ABI_SOCKET_PATHS)
        host->note(self, "lacks", "unix sockets but for socketpair(), which need Landlock ABI %d",
                   ABI_SOCKET_PATHS);
}

static int open_box(struct sbx_instance *self, const struct sbx_box *box)
{
    cleanup_strings struct strings arguments = {0};

    if (box->diagnosing)
        explain(self, box);
    strings_add(&arguments, "--scratch");
    strings_take(&arguments, folder_of(self, box));
    return launcher_spawn(self, box, "sbx-landlock", &arguments);
}

/* The launcher removes the folder itself, unless it was killed. */
static void close_box(struct sbx_instance *self, const struct sbx_box *box)
{
    cleanup_free char *folder = folder_of(self, box);

    scratch_remove(folder);
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(SBX_BACKEND),
    .name = "landlock",
    .summary = "Landlock and seccomp alone; no namespaces, cgroups or privileges",
    .options = options,
    .enforces = SBX_GUEST_LIMITS | SBX_DISK | SBX_NETWORK_NONE | SBX_NETWORK_OPEN | SBX_READ_ONLY,

    /* This tier's home is a container, whose PID 1 often reaps no orphans. */
    .traits = SBX_OPEN_EARLY | SBX_AWAIT_CLOSE,
    .check = check,
    .open = open_box,
    .close = close_box,
};
