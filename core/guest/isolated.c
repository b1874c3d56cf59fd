#include "guest/isolated.h"

#include "guest/filter.h"
#include "guest/process_tree.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statfs.h>

static int cap_processes(uint64_t processes, struct error *error)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NPROC, &limit) < 0)
        return fail(error, "cannot hold `processes`: %m");
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, processes + 1);
    if (setrlimit(RLIMIT_NPROC, &limit) < 0)
        return fail(error, "cannot hold `processes`: %m");
    return 0;
}

int isolated_restrict(const struct guest_box *box, struct error *error)
{
    if (!box->cgroup.version && cap_processes(box->limits.processes, error) < 0)
        return -1;
    return filter_load(box, error);
}

int isolated_verify(const struct guest_box *box, struct error *error)
{
    struct statfs fs;

    if (statfs(box->scratch, &fs) < 0)
        return fail(error, "the box needs a writable %s: %m", box->scratch);
    if (fs.f_blocks == 0 || (fs.f_blocks - 1) * (uint64_t)fs.f_bsize >= box->limits.disk_bytes)
        return fail(error,
                    "the box does not hold `disk`; its %s must be a file system of that size",
                    box->scratch);
    return 0;
}

static int prepare(struct guest_box *box, struct error *error)
{
    return isolated_restrict(box, error) < 0 ? -1 : isolated_verify(box, error);
}

/* When memory runs out, the kernel should pick the program and spare the guest. */
static void offer_to_oom_killer(UNUSED void *context, pid_t pid)
{
    cleanup_close int score = -1;

    /* The file is root's until the exec, which is already past its point of no return, is done. */
    for (int tries = 0; tries < 200; tries++) {
        score = proc_open(pid, "oom_score_adj", O_WRONLY);
        if (score >= 0 || errno != EACCES)
            break;
        usleep(50);
    }
    write_all(score, "1000", 4);
}

static int started(const struct guest_box *box, UNUSED pid_t program, UNUSED struct error *error)
{
    if (box->cgroup.version)
        process_tree_each(offer_to_oom_killer, NULL);
    return 0;
}

static bool has_forked(pid_t program)
{
    return process_tree_last_pid() != program;
}

static uint64_t bytes_used(const struct statfs *fs)
{
    /* Each file costs the kernel about 1K besides its contents. */
    return (fs->f_blocks - fs->f_bfree) * (uint64_t)fs->f_bsize + (fs->f_files - fs->f_ffree) * KIB;
}

static bool measure_files(const struct guest_box *box, uint64_t *memory)
{
    struct statfs scratch = {0}, shared;
    struct shm_info segments = {0};

    if (statfs(box->scratch, &scratch) == 0)
        *memory += bytes_used(&scratch);
    if (!box->cgroup.version) {
        if (statfs("/dev/shm", &shared) == 0)
            *memory += bytes_used(&shared);
        if (shmctl(0, SHM_INFO, (void *)&segments) >= 0)
            *memory += (segments.shm_rss + segments.shm_swp) * (uint64_t)getpagesize();
    }
    return scratch.f_files - scratch.f_ffree > box->limits.files;
}

/* A file system does not count the writes that it refuses, so being found full counts as one. */
static void count_refusals(const struct guest_box *box, struct counters *counters)
{
    static int64_t times_full;
    struct statfs fs;

    times_full +=
        statfs(box->scratch, &fs) == 0 && (fs.f_bavail == 0 || (fs.f_files > 0 && fs.f_ffree == 0));
    counters->writes_refused = times_full;
    counters->forks_refused = cgroup_forks_refused(&box->cgroup);
}

const struct enforcer isolated_enforcer = {
    .prepare = prepare,
    .started = started,
    .has_forked = has_forked,
    .measure_files = measure_files,
    .count_refusals = count_refusals,
};
