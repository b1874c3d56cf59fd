#include "landlock/targets.h"

#include "guest/process_tree.h"

#include <sys/resource.h>
#include <sys/syscall.h>

static bool is_descendant(pid_t pid)
{
    char status[KIB];

    while (pid > 1 && proc_read(pid, "status", status, sizeof status) == 0) {
        pid = (pid_t)number_after(status, "PPid:");
        if (pid == getpid())
            return true;
    }
    return false;
}

struct search {
    pid_t group;
    bool found;
};

static void look_for_group(void *context, pid_t pid)
{
    struct search *search = context;

    search->found |= getpgid(pid) == search->group;
}

/* The program began a session, so a group with one of its processes has no others. */
static bool is_own_group(pid_t group)
{
    struct search search = {group};

    process_tree_each(look_for_group, &search);
    return search.found;
}

/* As kill() and F_SETOWN read it. Zero is the caller's own group, or nobody. */
static bool is_own(int id)
{
    if (id < 0)
        return id != -1 && id != INT32_MIN && is_own_group(-id);
    return id == 0 || is_descendant(id);
}

bool aims_within_the_box(const struct syscall *call)
{
    int first = (int)call->args[0], second = (int)call->args[1];

    switch (call->number) {
    case SYS_kill:
        return is_own(first);
    case SYS_fcntl:
        return is_own((int)call->args[2]);
    case SYS_setpriority:
        return second >= 0 && (first == PRIO_PGRP ? is_own(-second) : is_own(second));
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_pidfd_open:
    case SYS_prlimit64:
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return first >= 0 && is_own(first);
    default:
        return false;
    }
}
