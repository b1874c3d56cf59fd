#include "guest/monitor.h"

#include "common/protocol.h"
#include "guest/process_tree.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <time.h>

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
    if (box->cgroup.version)
        return cgroup_verify(&box->cgroup, &box->limits, error);
    return box->limits.millicpus ? pin(box->limits.millicpus, error) : 0;
}

int64_t tally(struct tally *tally, int64_t seen)
{
    tally->total += MAX(seen - tally->last_seen, 0);
    tally->last_seen = seen;
    return tally->total;
}

int64_t monitor_cpu(struct monitor *monitor)
{
    int64_t counted = cgroup_cpu_microseconds(&monitor->box->cgroup);

    return tally(&monitor->cpu, counted >= 0 ? counted : process_tree_work().cpu_microseconds);
}

struct counters monitor_counters(struct monitor *monitor)
{
    const struct guest_box *box = monitor->box;
    struct counters counters = {monitor_cpu(monitor), cgroup_oom_kills(&box->cgroup)};

    box->enforcer->count_refusals(box, &counters);
    counters.forks_refused += monitor->times_crowded;
    return counters;
}

int64_t monitor_peak_memory(const struct monitor *monitor)
{
    int64_t peak = cgroup_peak_memory(&monitor->box->cgroup);

    if (peak >= 0)
        return peak;
    peak = process_tree_work().peak_resident_bytes;
    return MAX(peak, monitor->peak_memory_bytes);
}

static uint64_t shared_on_machine(void)
{
    struct sysinfo machine = {0};

    sysinfo(&machine);
    return machine.sharedram * machine.mem_unit;
}

/* Sampling /proc is slow, so wait until the box could have reached its memory limit. */
static void plan_next_check(struct monitor *monitor)
{
    monitor->next_check =
        now() + CHECK_INTERVAL + MIN(monitor->time_to_fill / monitor->cores, 10 * CHECK_INTERVAL);
}

static void note_room(struct monitor *monitor, uint64_t memory)
{
    uint64_t limit = monitor->box->limits.memory_bytes;

    monitor->time_to_fill = (int64_t)((limit - MIN(memory, limit)) / FILL_RATE);
}

void monitor_start(struct monitor *monitor, pid_t program, uint64_t memory)
{
    if (monitor->first_program) {
        monitor->has_forked = true;
        monitor->next_check = MIN(monitor->next_check, now() + CHECK_INTERVAL);
        return;
    }
    monitor->first_program = program;
    monitor->least_shared = shared_on_machine();
    monitor->cores = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    note_room(monitor, memory);
    plan_next_check(monitor);
}

/* A program that has started nothing can have taken no more memory than its CPU time allows. */
static bool cannot_have_filled(struct monitor *monitor)
{
    struct timespec used;
    clockid_t clock;

    monitor->has_forked |= monitor->box->enforcer->has_forked(monitor->first_program);
    if (monitor->has_forked || clock_getcpuclockid(monitor->first_program, &clock) != 0 ||
        clock_gettime(clock, &used) < 0)
        return false;

    int64_t cpu = used.tv_sec * SECOND + used.tv_nsec / 1000;
    if (cpu - monitor->cpu_when_measured < monitor->time_to_fill)
        return true;
    monitor->cpu_when_measured = cpu;
    return false;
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

static uint64_t measure_processes(struct monitor *monitor, uint64_t in_files)
{
    const struct sbx_limits *limits = &monitor->box->limits;
    struct usage usage = process_tree_usage(false);
    uint64_t memory = memory_of(usage, in_files);

    /* Processes that come and go while they are counted inflate it, so believe only three in a row.
     */
    for (int i = 0; i < 3 && memory > limits->memory_bytes; i++)
        memory = memory_of(usage = process_tree_usage(true), in_files);
    monitor->peak_memory_bytes = MAX(monitor->peak_memory_bytes, (int64_t)memory);
    monitor->times_crowded += usage.tasks >= limits->processes && limits->processes > 1;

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

static uint64_t limit_reached(struct monitor *monitor)
{
    const struct guest_box *box = monitor->box;
    uint64_t in_files = 0;

    if (!box->cgroup.version && cannot_have_filled(monitor))
        return 0;
    if (box->enforcer->measure_files(box, &in_files))
        return SBX_DISK;
    if (!box->cgroup.version)
        return measure_processes(monitor, in_files);

    int64_t before = monitor->oom_kills;
    monitor->oom_kills = cgroup_oom_kills(&box->cgroup);
    return monitor->oom_kills > before ? SBX_MEMORY : 0;
}

uint64_t monitor_check(struct monitor *monitor)
{
    if (now() < monitor->next_check)
        return 0;

    uint64_t limit = limit_reached(monitor);
    plan_next_check(monitor);
    return limit;
}

void monitor_count_survivors(struct monitor *monitor)
{
    const struct guest_box *box = monitor->box;

    monitor->times_crowded +=
        !box->cgroup.version && process_tree_usage(false).tasks + 1 >= box->limits.processes;
}
