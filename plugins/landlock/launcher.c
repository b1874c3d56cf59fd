/* sbx-landlock: becomes the guest, and keeps the program to one folder with Landlock. */
#include "guest/launcher.h"
#include "common/io.h"
#include "common/tree.h"
#include "guest/filter.h"
#include "guest/guest.h"
#include "guest/landlock_ruleset.h"
#include "landlock/scratch.h"
#include "landlock/tracer.h"
#include "landlock/usage.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static const struct sock_fprog filters[] = {
#include "landlock_filter.h"
};

static struct landlock_ruleset ruleset;

static int allow_reading(void *error, const char *path)
{
    return ruleset_allow(&ruleset, path, ALLOW_READ, error);
}

/* Landlock cannot take a part out of a folder, so one that has a private part is listed instead. */
static int allow_all_but_private(const char *path, struct error *error)
{
    bool has_private_part = false;

    for (const char *const *private = private_folders; *private; private ++) {
        if (equal(*private, path))
            return 0;
        has_private_part |= starts_with(*private, path) && (*private)[strlen(path)] == '/';
    }
    if (!has_private_part)
        return allow_reading(error, path);

    cleanup_listing DIR *listing = opendir(path);
    int status = listing ? 0 : fail(error, "cannot list %s: %m", path);
    for (struct dirent *entry; status == 0 && (entry = readdir(listing));) {
        cleanup_free char *inner = format("%s/%s", path, entry->d_name);

        /* A link could lead anywhere. If it leads into the system, that has a rule of its own. */
        if (entry->d_name[0] != '.' && entry->d_type != DT_LNK)
            status = allow_all_but_private(inner, error);
    }
    return status;
}

/* The namespace backend leaves these out or makes its own. Here they exist, and must be readable.
 */
static int allow_host_settings(struct error *error)
{
    static const char *const settings[] = {"/etc/passwd",        "/etc/group",
                                           "/etc/nsswitch.conf", "/etc/perl",
                                           "/etc/mime.types",    "/sys/devices/system/cpu"};

    for (size_t i = 0; i < COUNT(settings); i++)
        if (allow_reading(error, settings[i]) < 0)
            return -1;

    /* Debian's Pythons read /etc/python3.N. Trying each is quicker than listing /etc. */
    for (int minor = 8; minor <= 24; minor++) {
        cleanup_free char *path = format("/etc/python3.%d", minor);

        if (allow_reading(error, path) < 0)
            return -1;
    }
    return 0;
}

static int build_ruleset(const struct launch_options *options, const char *scratch,
                         struct error *error)
{
    if (ruleset_create(&ruleset, error) < 0 || allow_host_settings(error) < 0 ||
        each_system_setting(options->network, allow_reading, error) < 0)
        return -1;
    for (const char *const *path = system_folders; *path; path++)
        if (allow_all_but_private(*path, error) < 0)
            return -1;
    for (const char *const *path = system_devices; *path; path++)
        if (ruleset_allow(&ruleset, *path, ALLOW_DEVICE, error) < 0)
            return -1;
    for (const char *const *path = strings_view(&options->read_only); *path; path++) {
        if (access(*path, F_OK) < 0)
            return fail(error, "cannot show the `read_only` path %s: %m", *path);
        if (allow_reading(error, *path) < 0)
            return -1;
    }
    return ruleset_allow(&ruleset, scratch, ALLOW_WRITE, error);
}

static int confine(const struct guest_box *box, struct error *error)
{
    struct rlimit size;

    if (ruleset_allow_own_proc(&ruleset, error) < 0 || ruleset_apply(&ruleset, error) < 0)
        return -1;

    /* With its signal ignored, a write past the limit fails as it would on a full disk. */
    if (getrlimit(RLIMIT_FSIZE, &size) < 0)
        return fail(error, "cannot hold `disk`: %m");
    size.rlim_cur = size.rlim_max = MIN(size.rlim_max, box->limits.disk_bytes);
    if (setrlimit(RLIMIT_FSIZE, &size) < 0 || signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
        return fail(error, "cannot hold `disk`: %m");
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || ptrace(PTRACE_TRACEME, 0, 0, 0) < 0)
        return fail(error, "this tier needs to trace the program (%m); kernel.yama.ptrace_scope "
                           "must be 0 or 1, and sbx must not itself be traced");
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filters) < 0)
        return fail(error, "cannot load the system call filter: %m");

    /* The guest has to trace, so it is not under its own filter as in other boxes. */
    return filter_load(box, error);
}

static const struct enforcer enforcer = {
    .prepare = tracer_prepare,
    .confine = confine,
    .started = tracer_attach,
    .waited = tracer_handle,
    .has_forked = tracer_has_forked,
    .measure_files = usage_is_far_over,
    .count_refusals = tracer_count_refusals,
};

static int leave_root(struct error *error)
{
    if (geteuid() != 0)
        return launcher_drop_capabilities(error);
    if (setgroups(0, NULL) < 0)
        return fail(error, "cannot leave root's groups (%m); start sbx as an ordinary user");
    return launcher_become(NOBODY, error) < 0 ? -1 : launcher_drop_capabilities(error);
}

static int check_kernel(struct error *error)
{
    int abi = landlock_abi();

    if (abi >= ABI_RENAME)
        return 0;
    if (abi > 0)
        return fail(error,
                    "this kernel has Landlock ABI 1, under which programs cannot move files; "
                    "use Linux 5.19 or later, or another tier");
    return fail(error, "Landlock is not available here (%m); use Linux 5.19 or later with landlock "
                       "in its lsm= list, or another tier");
}

int main(int argc, char **argv)
{
    struct launch_options options = {0};
    struct error error;
    char *scratch = NULL;

    close_others(NULL, 0);
    if (launcher_parse(argc, argv, &options, &error) < 0 || check_kernel(&error) < 0 ||
        !(scratch = scratch_make(options.scratch ?: "", geteuid() ?: NOBODY, &error)))
        return guest_refuse(&error);

    struct guest_box box = {
        .scratch = scratch,
        .proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .cgroup = NO_CGROUP,
        .enforcer = &enforcer,
    };
    tracer_allow_network(options.network);

    int status = build_ruleset(&options, scratch, &error) < 0 || leave_root(&error) < 0
                     ? guest_refuse(&error)
                     : guest_main(&box);
    scratch_remove(scratch);
    return status;
}
