#include "guest/process_tree.h"

#include "common/tree.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_FLAGS = 9,
    STAT_MINFLT = 10,
    STAT_UTIME = 14,
    STAT_CSTIME = 17,
    STAT_STARTTIME = 22
};
#define FORKED_WITHOUT_EXEC 0x40

static int procfs = -1;
static pid_t self; /* as that procfs numbers it */

int proc_open(pid_t pid, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof path, "%d/%s", pid, name);
    return openat(procfs, path, flags | O_CLOEXEC);
}

int proc_read(pid_t pid, const char *name, char *text, size_t size)
{
    cleanup_close int fd = proc_open(pid, name, O_RDONLY);

    return fd < 0 ? -1 : read_text(fd, text, size);
}

int process_tree_adopt(int proc, struct error *error)
{
    char number[16] = "";

    procfs = proc;
    if (readlinkat(proc, "self", number, sizeof number - 1) < 0)
        return fail(error, "the box needs a /proc that shows the guest: %m");
    self = (pid_t)strtol(number, NULL, 10);
    if (self != 1 && faccessat(proc, "thread-self/children", R_OK, 0) < 0)
        return fail(error, "this kernel lacks CONFIG_PROC_CHILDREN, which this box needs");
    if (getpid() != 1 && (self != getpid() || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0))
        return fail(error, "the guest cannot keep track of the program; mount this PID "
                           "namespace's own /proc");
    return 0;
}

pid_t process_tree_last_pid(void)
{
    static int load = -1;
    char text[128];

    if (load < 0)
        load = openat(procfs, "loadavg", O_RDONLY | O_CLOEXEC);
    if (read_text(load, text, sizeof text) < 0 || !strrchr(text, ' '))
        return -1;
    return (pid_t)strtol(strrchr(text, ' '), NULL, 10);
}

/* Visits the entries of an open folder that are numbers. Closes it. */
static void each_number(int folder, void (*visit)(void *context, pid_t number), void *context)
{
    cleanup_listing DIR *listing = listing_of(folder);

    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);

        if (number > 0 && number != self)
            visit(context, number);
    }
}

static void queue_children(void *queue, pid_t thread)
{
    char name[32];

    snprintf(name, sizeof name, "task/%d/children", thread);
    cleanup_close int fd = proc_open(thread, name, O_RDONLY);
    if (fd >= 0)
        buffer_read_all(queue, fd, SIZE_MAX);
}

void process_tree_each(void (*visit)(void *context, pid_t pid), void *context)
{
    cleanup_buffer struct buffer queue = {0};

    if (self == 1) {
        each_number(openat(procfs, ".", O_RDONLY | O_CLOEXEC), visit, context);
        return;
    }
    for (queue_children(&queue, self); queue.size > 0;) {
        char *rest;
        pid_t pid = (pid_t)strtol(queue.data, &rest, 10);

        buffer_drop(&queue, (size_t)(rest + 1 - queue.data));
        each_number(proc_open(pid, "task", O_RDONLY), queue_children, &queue);
        visit(context, pid);
    }
}

static bool read_stat(pid_t pid, int64_t fields[STAT_STARTTIME + 1])
{
    char text[1024];

    if (proc_read(pid, "stat", text, sizeof text) < 0)
        return false;

    /* The name may hold anything, so count from its last bracket, past the state's letter. */
    char *next = strrchr(text, ')');
    if (!next || strlen(next) < 3)
        return false;
    next += 3;
    for (int i = 4; i <= STAT_STARTTIME; i++)
        fields[i] = strtoll(next, &next, 10);
    return true;
}

/* A child of vfork() shows its parent's memory as its own until it execs. */
static bool borrows_memory(pid_t pid, pid_t parent)
{
    int64_t stat[STAT_STARTTIME + 1], hertz = sysconf(_SC_CLK_TCK);
    long order = self == getpid() ? syscall(SYS_kcmp, pid, parent, KCMP_VM, 0, 0) : -1;
    struct timespec uptime;

    if (order >= 0)
        return order == 0;

    /* Containers forbid kcmp. There a new child has a tenth of a second's grace. */
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    int64_t ticks = uptime.tv_sec * hertz + uptime.tv_nsec * hertz / 1000000000;
    return !read_stat(pid, stat) ||
           (stat[STAT_FLAGS] & FORKED_WITHOUT_EXEC && ticks - stat[STAT_STARTTIME] < hertz / 10);
}

static uint64_t bytes_after(const char *text, const char *key)
{
    int64_t kilobytes = number_after(text, key);

    return kilobytes < 0 ? 0 : (uint64_t)kilobytes * KIB;
}

static void remember(void *last, pid_t thread)
{
    *(pid_t *)last = thread;
}

struct counting {
    struct usage total;
    bool exact;
};

static void count(void *context, pid_t pid)
{
    struct counting *counting = context;
    char status[16 * KIB], rollup[2 * KIB];

    if (proc_read(pid, "status", status, sizeof status) < 0)
        return;

    int64_t threads = MAX(number_after(status, "Threads:"), 1);
    counting->total.tasks += (uint64_t)threads;

    /* Once the first thread has exited, only the others show the process's memory. */
    if (threads > 1 && number_after(status, "VmSize:") < 0) {
        each_number(proc_open(pid, "task", O_RDONLY), remember, &pid);
        if (proc_read(pid, "status", status, sizeof status) < 0)
            return;
    }
    if (counting->exact && borrows_memory(pid, (pid_t)number_after(status, "PPid:")))
        return;

    struct usage *total = &counting->total;
    total->private_bytes += bytes_after(status, "VmPTE:");
    if (counting->exact && proc_read(pid, "smaps_rollup", rollup, sizeof rollup) == 0 &&
        strstr(rollup, "\nPss_Anon:")) {
        total->private_bytes += bytes_after(rollup, "Pss_Anon:") + bytes_after(rollup, "SwapPss:");
        total->shared_bytes += bytes_after(rollup, "Pss_Shmem:");
    } else {
        /* gVisor gives only the sum. */
        const char *resident = strstr(status, "\nRssAnon:") ? "RssAnon:" : "VmRSS:";

        total->private_bytes += bytes_after(status, resident) + bytes_after(status, "VmSwap:");
        total->shared_bytes += bytes_after(status, "RssShmem:");
    }
}

struct usage process_tree_usage(bool exact)
{
    struct counting counting = {.exact = exact};

    process_tree_each(count, &counting);
    return counting.total;
}

void process_add_work(void *context, pid_t pid)
{
    struct work *work = context;
    int64_t stat[STAT_STARTTIME + 1];

    if (!read_stat(pid, stat))
        return;
    for (int i = STAT_MINFLT; i < STAT_UTIME; i++)
        work->page_faults += stat[i];
    for (int i = STAT_UTIME; i <= STAT_CSTIME; i++)
        work->cpu_microseconds += stat[i] * SECOND / sysconf(_SC_CLK_TCK);
}

struct work process_tree_work(void)
{
    struct rusage reaped;

    getrusage(RUSAGE_CHILDREN, &reaped);

    struct work work = {cpu_of(&reaped), reaped.ru_minflt + reaped.ru_majflt,
                        reaped.ru_maxrss * (int64_t)KIB};
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
        process_tree_each(process_add_work, &work);
    return work;
}

static void find_anonymous_mapping(void *found, pid_t pid)
{
    cleanup_buffer struct buffer maps = {0};

    if (*(bool *)found)
        return;
    each_number(proc_open(pid, "task", O_RDONLY), remember, &pid);

    cleanup_close int fd = proc_open(pid, "maps", O_RDONLY);

    /* A process that hides its maps is taken to have one. */
    if (fd < 0 ? errno == EACCES
               : buffer_read_all(&maps, fd, MIB) < 0 || strstr(maps.data, "/dev/zero (deleted)") ||
                     strstr(maps.data, "[anon_shmem:"))
        *(bool *)found = true;
}

bool process_tree_shares_anonymous_memory(void)
{
    bool found = false;

    process_tree_each(find_anonymous_mapping, &found);
    return found;
}

int process_kill(pid_t pid)
{
    if (self == getpid())
        return kill(pid, SIGKILL);

    /* The procfs is the host's, so its numbers are not those that kill() takes. */
    cleanup_close int process = proc_open(pid, ".", O_RDONLY);
    return (int)syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0);
}

static void kill_one(UNUSED void *context, pid_t pid)
{
    if (pid > 1)
        kill(pid, SIGKILL);
}

void process_tree_kill(void)
{
    /* Anywhere but at the top of its own PID namespace, -1 would reach other people's work. */
    if (getpid() == 1)
        kill(-1, SIGKILL);
    else
        process_tree_each(kill_one, NULL);
}
