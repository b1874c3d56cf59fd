/* The guest's descendants: finding them, weighing them and ending them. */
#pragma once

#include "base/io.h"

#include <sys/wait.h>

/* Call before anything is started. Fails if descendants could not be found through `proc`. */
int family_adopt(int proc, struct error *error);

/* Visits each descendant, by its number in that procfs. */
void family_each(void (*visit)(void *context, pid_t pid), void *context);

/* Reads /proc/PID/NAME, or opens it. */
int family_read(pid_t pid, const char *name, char *text, size_t size);
int family_open(pid_t pid, const char *name, int flags);

/* The last number that this PID namespace gave to a process or thread, or -1. */
pid_t family_last_pid(void);

struct census {
    uint64_t tasks;
    uint64_t private_bytes; /* anonymous memory, swap and page tables */
    uint64_t shared_bytes;  /* shared memory that is mapped */
};

/* A quick census counts a page once for each process that maps it. An exact one, once. */
struct census family_census(bool exact);

/* Done by the living, and by the dead that someone waited for. */
struct work {
    int64_t cpu_microseconds, page_faults;
    int64_t peak_resident_bytes; /* of the largest that the guest has waited for */
};
struct work family_work(void);

/* Whether any has a mapping made with MAP_SHARED | MAP_ANONYMOUS. */
bool family_shares_anonymous_memory(void);

/* The opposite of WIFSTOPPED(), which in musl overflows on exit codes from 128. */
static inline bool has_ended(int wait_status)
{
    return WIFEXITED(wait_status) || WIFSIGNALED(wait_status);
}

/* Sends SIGKILL to every descendant, and to nothing else. */
void family_kill(void);
