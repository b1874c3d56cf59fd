/* The guest's descendants: finding them, measuring them and killing them. */
#pragma once

#include "common/io.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* Call before anything is started. Fails if descendants could not be found through `proc`. */
int process_tree_adopt(int proc, struct error *error);

/* Visits each descendant, by its number in that procfs. */
void process_tree_each(void (*visit)(void *context, pid_t pid), void *context);

/* Reads /proc/PID/NAME, or opens it. */
int proc_read(pid_t pid, const char *name, char *text, size_t size);
int proc_open(pid_t pid, const char *name, int flags);

/* The last number that this PID namespace gave to a process or thread, or -1. */
pid_t process_tree_last_pid(void);

struct usage {
    uint64_t tasks;
    uint64_t private_bytes; /* anonymous memory, swap and page tables */
    uint64_t shared_bytes;  /* shared memory that is mapped */
};

/* A quick count takes a page once for each process that maps it. An exact one, once. */
struct usage process_tree_usage(bool exact);

/* Done by the living, and by the dead that someone waited for. */
struct work {
    int64_t cpu_microseconds, page_faults;
    int64_t peak_resident_bytes; /* of the largest that the guest has waited for */
};
struct work process_tree_work(void);
void process_add_work(void *work, pid_t pid);

/* Whether any has a mapping made with MAP_SHARED | MAP_ANONYMOUS. */
bool process_tree_shares_anonymous_memory(void);

static inline int64_t cpu_of(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SECOND + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

/* The opposite of WIFSTOPPED(), which in musl overflows on exit codes from 128. */
static inline bool has_ended(int wait_status)
{
    return WIFEXITED(wait_status) || WIFSIGNALED(wait_status);
}

/* Sends SIGKILL to one descendant, by its number in the procfs. */
int process_kill(pid_t pid);

/* Sends SIGKILL to every descendant, and to nothing else. */
void process_tree_kill(void);
