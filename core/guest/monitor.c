#include "guest/monitor.h"

#include "guest/process_tree.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <time.h>

/* The time between two looks, for a program that is close to `memory`. */
#define INTERVAL (10 * MILLISECOND)

/* The most memory that one core can take in a microsecond, which is with huge pages. */
#define FILL_RATE 10000

/* Keeps the guest, and so the program, to `cpus` cores. Starting from this one spreads the runs. */
static int pin(uint64_t millicpus, struct error *error)
{
    cpu_set_t allowed, chosen;
    int first = MAX(sched_getcpu(), 0);

    if (millicpus % 1000 != 0)
        return fail(error, "a fraction of a core in `cpus` needs a cgroup, and this box has none; "
                           "use a whole number");
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return fail(error, "cannot hold `cpus`: %m");
    CPU_ZERO(&chosen);
    for (int i = 0; i < CPU_SETSIZE && millicpus > 0; i++) {
        int cpu = (first + i) % CPU_SETSIZE;

        if (CPU_ISSET(cpu, &allowed)) {
            CPU_SET(cpu, &chosen);
            millicpus -= 1000;
        }
    }
    if (sched_setaffinity(0, sizeof chosen, &chosen) < 0)
        return fail(error, "cannot hold `cpus`: %m");
    return 0;
}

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

int monitor_verify_disk(const struct monitor *monitor, struct error *error)
{
    struct statfs fs;

    if (monitor->box->supervisor)
        return 0;
    if (statfs(monitor->box->scratch, &fs) < 0)
        return fail(error, "the box needs a writable %s: %m", monitor->box->scratch);
    if (fs.f_blocks == 0 || (fs.f_blocks - 1) * (uint64_t)fs.f_bsize >= monitor->limits.disk_bytes)
        return fail(error,
                    "the box does not hold `disk`; its %s must be a file system of that size",
                    monitor->box->scratch);
    return 0;
}

static void explain(const struct guest_box *box, struct buffer *notes)
{
    const char *cgroup = box->cgroup.version == 2   ? "cgroup v2"
                         : box->cgroup.version == 1 ? "cgroup v1"
                                                    : NULL;
    const char *counted = "the guest counts it";

    send_note(notes, "wall", "the guest's timer, and sbx's own");
    send_note(notes, "cpu_time", cgroup ?: counted);
    send_note(notes, "memory", cgroup ?: counted);
    send_note(notes, "processes", cgroup ?: "RLIMIT_NPROC");
    send_note(notes, "disk", "a file system of that size");
    send_note(notes, "output", "the guest cuts it, and sbx checks");
    send_note(notes, "cpus", cgroup ?: "CPU affinity, locked by seccomp");
}

int monitor_prepare(struct monitor *monitor, struct buffer *notes, struct error *error)
{
    const struct guest_box *box = monitor->box;

    if (notes)
        explain(box, notes);
    if (box->cgroup.version) {
        monitor->cpu_at_start = MAX(cgroup_cpu_microseconds(&box->cgroup), 0);
        return cgroup_verify(&box->cgroup, &monitor->limits, error);
    }
    if (monitor->limits.millicpus && pin(monitor->limits.millicpus, error) < 0)
        return -1;
    return box->supervisor ? 0 : cap_processes(monitor->limits.processes, error);
}

static int64_t tally(struct tally *tally, int64_t seen)
{
    tally->total += MAX(seen - tally->last_seen, 0);
    tally->last_seen = seen;
    return tally->total;
}

static int64_t count_cpu(struct monitor *monitor)
{
    int64_t counted = cgroup_cpu_microseconds(&monitor->box->cgroup);

    return tally(&monitor->cpu, counted >= 0 ? counted : process_tree_work().cpu_microseconds) -
           monitor->cpu_at_start;
}

static uint64_t shared_on_machine(void)
{
    struct sysinfo machine = {0};

    sysinfo(&machine);
    return machine.sharedram * machine.mem_unit;
}

/* Looking is dear, so it waits for as long as all the cores would need to use up the room. */
static void plan_next_check(struct monitor *monitor)
{
    int64_t leeway = monitor->limits.cpu_time_ms ? 0 : monitor->time_to_fill / monitor->cores;

    monitor->next_check = MIN(now() + INTERVAL + MIN(leeway, 10 * INTERVAL), monitor->deadline);
}

static void note_room(struct monitor *monitor, uint64_t memory)
{
    monitor->time_to_fill =
        (int64_t)((monitor->limits.memory_bytes - MIN(memory, monitor->limits.memory_bytes)) /
                  FILL_RATE);
}

void monitor_start(struct monitor *monitor, uint64_t memory)
{
    monitor->deadline = now() + (int64_t)monitor->limits.wall_ms * MILLISECOND;
    monitor->least_shared = shared_on_machine();
    monitor->cores = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    note_room(monitor, memory);
    plan_next_check(monitor);
}

/* A program that has started nothing can have taken no more memory than its CPU time allows. */
static bool cannot_have_filled(struct monitor *monitor, pid_t program)
{
    const struct supervisor *supervisor = monitor->box->supervisor;
    struct timespec used;
    clockid_t clock;

    monitor->has_forked |=
        supervisor ? supervisor->has_forked() : process_tree_last_pid() != program;
    if (monitor->has_forked || clock_getcpuclockid(program, &clock) != 0 ||
        clock_gettime(clock, &used) < 0)
        return false;

    int64_t cpu = used.tv_sec * SECOND + used.tv_nsec / 1000;
    if (cpu - monitor->cpu_when_weighed < monitor->time_to_fill)
        return true;
    monitor->cpu_when_weighed = cpu;
    return false;
}

static uint64_t bytes_used(const struct statfs *fs)
{
    /* Each file costs the kernel about 1K besides its contents. */
    return (fs->f_blocks - fs->f_bfree) * (uint64_t)fs->f_bsize + (fs->f_files - fs->f_ffree) * KIB;
}

/* Adds up the memory that belongs to the box but to no process. True if it is past `disk`. */
static bool weigh_files(const struct monitor *monitor, uint64_t *memory)
{
    struct statfs scratch = {0}, shared;
    struct shm_info segments = {0};

    if (monitor->box->supervisor)
        return monitor->box->supervisor->over_disk(memory);
    if (statfs(monitor->box->scratch, &scratch) == 0)
        *memory += bytes_used(&scratch);
    if (!monitor->box->cgroup.version) {
        if (statfs("/dev/shm", &shared) == 0)
            *memory += bytes_used(&shared);
        if (shmctl(0, SHM_INFO, (void *)&segments) >= 0)
            *memory += (segments.shm_rss + segments.shm_swp) * (uint64_t)getpagesize();
    }
    return scratch.f_files - scratch.f_ffree > monitor->limits.files;
}

/* Mapped shared memory is mostly the same pages as the files and segments, so take the larger. */
static uint64_t memory_of(struct usage usage, uint64_t in_files)
{
    return usage.private_bytes + MAX(usage.shared_bytes, in_files);
}

/*
 * Pages of a shared anonymous mapping live on when they are unmapped, and /proc shows them nowhere.
 * They can be no more than the machine has gained, and no more than the program has touched.
 */
static bool hides_more_than(struct monitor *monitor, uint64_t room, uint64_t private_bytes)
{
    uint64_t shared = shared_on_machine();

    monitor->least_shared = MIN(monitor->least_shared, shared);
    monitor->shared_gain = shared - monitor->least_shared;
    if (monitor->shared_gain <= room)
        return false;

    int64_t touched = tally(&monitor->page_faults, process_tree_work().page_faults) * getpagesize();
    return (uint64_t)touched > room + private_bytes && process_tree_shares_anonymous_memory();
}

static uint64_t count_by_hand(struct monitor *monitor, uint64_t in_files)
{
    const struct sbx_limits *limits = &monitor->limits;
    struct usage usage = process_tree_usage(false);
    uint64_t memory = memory_of(usage, in_files);

    /* Processes that come and go during a census inflate it, so believe only three in a row. */
    for (int i = 0; i < 3 && memory > limits->memory_bytes; i++)
        memory = memory_of(usage = process_tree_usage(true), in_files);
    monitor->ending.peak_memory_bytes = MAX(monitor->ending.peak_memory_bytes, (int64_t)memory);
    if (usage.tasks >= limits->processes && limits->processes > 1)
        monitor->ending.limits_hit |= SBX_PROCESSES;

    /* Forks should have failed long before this. */
    if (usage.tasks > 2 * limits->processes + 8)
        return SBX_PROCESSES;
    if (memory > limits->memory_bytes ||
        hides_more_than(monitor, limits->memory_bytes - usage.private_bytes, usage.private_bytes))
        return SBX_MEMORY;

    /* What may be hidden takes up room too. */
    note_room(monitor, memory + monitor->shared_gain);
    return 0;
}

static uint64_t limit_reached(struct monitor *monitor, pid_t program)
{
    const struct cgroup *cgroup = &monitor->box->cgroup;
    uint64_t in_files = 0;

    if (now() >= monitor->deadline)
        return SBX_WALL;
    if (monitor->limits.cpu_time_ms &&
        count_cpu(monitor) >= (int64_t)monitor->limits.cpu_time_ms * MILLISECOND)
        return SBX_CPU_TIME;
    if (!cgroup->version && cannot_have_filled(monitor, program))
        return 0;
    if (weigh_files(monitor, &in_files))
        return SBX_DISK;
    if (cgroup->version)
        return cgroup_ran_out_of_memory(cgroup) ? SBX_MEMORY : 0;
    return count_by_hand(monitor, in_files);
}

bool monitor_check(struct monitor *monitor, pid_t program)
{
    if (now() < monitor->next_check)
        return false;
    monitor->ending.killed_by = limit_reached(monitor, program);
    plan_next_check(monitor);
    return monitor->ending.killed_by != 0;
}

void monitor_discount_cpu(struct monitor *monitor)
{
    monitor->cpu_at_start += count_cpu(monitor);
}

void monitor_count_survivors(struct monitor *monitor)
{
    if (!monitor->box->cgroup.version &&
        process_tree_usage(false).tasks + 1 >= monitor->limits.processes)
        monitor->ending.limits_hit |= SBX_PROCESSES;
}

void monitor_finish(struct monitor *monitor)
{
    const struct cgroup *cgroup = &monitor->box->cgroup;
    struct ending *ending = &monitor->ending;
    struct statfs fs;

    /* The kernel kills one process, but the verdict is on the whole run. */
    if (cgroup_ran_out_of_memory(cgroup))
        ending->killed_by = SBX_MEMORY;
    if (cgroup_refused_a_fork(cgroup))
        ending->limits_hit |= SBX_PROCESSES;
    if (monitor->box->supervisor)
        ending->limits_hit |= monitor->box->supervisor->limits_hit();
    else if (statfs(monitor->box->scratch, &fs) == 0 &&
             (fs.f_bavail == 0 || (fs.f_files > 0 && fs.f_ffree == 0)))
        ending->limits_hit |= SBX_DISK;
    ending->limits_hit |= ending->killed_by;

    int64_t peak = cgroup_peak_memory(cgroup);
    ending->cpu_microseconds = count_cpu(monitor);
    ending->peak_memory_bytes =
        peak >= 0 ? peak : MAX(ending->peak_memory_bytes, process_tree_work().peak_resident_bytes);
}
