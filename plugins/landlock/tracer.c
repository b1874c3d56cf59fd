#include "landlock/tracer.h"

#include "common/buffer.h"
#include "guest/landlock_ruleset.h"
#include "guest/process_tree.h"
#include "landlock/metadata.h"
#include "landlock/targets.h"
#include "landlock/usage.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define OPTIONS                                                                                    \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |      \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

#define SHARED_MEMORY "/dev/shm/"

/* The verdict that lets the kernel make the call. Any other is the call's result. */
#define PROCEED 1

struct task {
    pid_t id;
    bool forking;          /* it may fork, and has not been heard from since */
    uint64_t displaced[4]; /* path arguments to put back when its call returns */
};

static struct {
    const char *scratch;
    const struct sbx_limits *limits;
    bool network, unix_sockets, has_forked;
    struct buffer tasks;
    uint64_t next_tidy;
    int64_t forks_refused, writes_refused;
} tracer;

static struct task *task_at(size_t index)
{
    return index < tracer.tasks.size / sizeof(struct task)
               ? (struct task *)tracer.tasks.data + index
               : NULL;
}

/* Adds it if it is new: a child can be heard from before its parent has announced it. */
static struct task *task_with(pid_t id)
{
    size_t i = 0;

    while (task_at(i) && task_at(i)->id != id)
        i++;
    if (!task_at(i))
        buffer_add(&tracer.tasks, &(struct task){id}, sizeof(struct task));
    return must(task_at(i));
}

/* As with the kernel's own limits, a process counts until its parent has waited for it. */
static void forget_the_gone(void)
{
    size_t kept = 0;

    for (size_t i = 0; task_at(i); i++)
        if (kill(task_at(i)->id, 0) == 0)
            *task_at(kept++) = *task_at(i);
    tracer.tasks.size = kept * sizeof(struct task);
    tracer.next_tidy = 2 * kept + 16;
}

static uint64_t count_tasks(void)
{
    uint64_t count = 0;

    for (size_t i = 0; task_at(i); i++)
        count += 1U + task_at(i)->forking;
    return count;
}

static long judge_fork(pid_t parent)
{
    if (count_tasks() >= MIN(tracer.limits->processes, tracer.next_tidy))
        forget_the_gone();
    if (count_tasks() >= tracer.limits->processes) {
        tracer.forks_refused++;
        return -EAGAIN;
    }
    task_with(parent)->forking = tracer.has_forked = true;
    return PROCEED;
}

/* A socket that can name an address can reach the host's, unless Landlock is new enough to look. */
static long judge_socket(const struct syscall *call)
{
    int type = (int)call->args[1] & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);

    if ((int)call->args[0] != AF_UNIX)
        return tracer.network ? PROCEED : -EACCES;
    if (call->number == SYS_socketpair && (type == SOCK_STREAM || type == SOCK_SEQPACKET))
        return PROCEED;
    return tracer.unix_sockets ? PROCEED : -EACCES;
}

/*
 * Named semaphores, and so Python's multiprocessing, live in /dev/shm, which the host shares. This
 * only offers another path. Landlock judges it as it would any other.
 * Gives whether the path names some other device.
 */
static bool redirect(struct syscall *call, int index, int slot)
{
    char path[PLANTED_MAX];

    if (syscall_read_text(call, call->args[index], path, sizeof path) < 0 ||
        !starts_with(path, "/dev/"))
        return false;
    if (!starts_with(path, SHARED_MEMORY))
        return true;

    cleanup_free char *inside = format("%s/.shm-%s", tracer.scratch, path + strlen(SHARED_MEMORY));
    uint64_t address = syscall_plant_text(call, slot, inside);
    if (address && syscall_set_argument(call, index, address) == 0)
        task_with(call->task)->displaced[index] = call->args[index];
    return false;
}

static void put_back_paths(struct task *task)
{
    struct syscall call;

    for (int i = 0; i < (int)COUNT(task->displaced); i++) {
        if (task->displaced[i] && syscall_fetch(&call, task->id) == 0)
            syscall_set_argument(&call, i, task->displaced[i]);
        task->displaced[i] = 0;
    }
}

static long judge_new_file(void)
{
    if (usage_admits_a_file())
        return PROCEED;
    tracer.writes_refused++;
    return -ENOSPC;
}

static long judge_open(struct syscall *call, int path, int flags)
{
    /* A shell opens /dev/null with O_CREAT, and must still be able to when the box is full. */
    if (redirect(call, path, 0) || (!(flags & O_CREAT) && (flags & O_TMPFILE) != O_TMPFILE))
        return PROCEED;
    return judge_new_file();
}

static long judge(struct syscall *call)
{
    long result;

    switch (call->number) {
#ifdef SYS_open
    case SYS_open:
        return judge_open(call, 0, (int)call->args[1]);
    case SYS_link:
        redirect(call, 0, 0);
        redirect(call, 1, 1);
        return judge_new_file();
    case SYS_unlink:
        redirect(call, 0, 0);
        return PROCEED;
    case SYS_creat:
    case SYS_mkdir:
    case SYS_mknod:
    case SYS_symlink:
        return judge_new_file();
    case SYS_fork:
    case SYS_vfork:
#endif
    case SYS_clone:
        return judge_fork(call->task);
    case SYS_openat:
        return judge_open(call, 1, (int)call->args[2]);
    case SYS_linkat:
        redirect(call, 1, 0);
        redirect(call, 3, 1);
        return judge_new_file();
    case SYS_unlinkat:
        redirect(call, 1, 0);
        return PROCEED;
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_symlinkat:
        return judge_new_file();
    case SYS_socket:
    case SYS_socketpair:
        return judge_socket(call);
    default:
        if (metadata_change(call, tracer.scratch, tracer.limits, &result))
            return result;

        /* To the program, a process outside the box does not exist. */
        return aims_within_the_box(call) ? PROCEED : -ESRCH;
    }
}

static void handle_call(pid_t id)
{
    static const uint64_t none[COUNT(((struct task){0}).displaced)];
    struct syscall call;

    if (syscall_fetch(&call, id) == 0) {
        long verdict = judge(&call);
        bool displaced = memcmp(task_with(id)->displaced, none, sizeof none) != 0;

        if ((verdict == PROCEED || syscall_answer(&call, verdict) == 0) &&
            ptrace(displaced ? PTRACE_SYSCALL : PTRACE_CONT, id, 0, 0) == 0)
            return;
    }

    /* A call that could not be judged must not be made. */
    kill(id, SIGKILL);
}

void tracer_handle(pid_t id, int status)
{
    struct task *task = task_with(id);
    int event = status >> 16;
    long signal = WSTOPSIG(status);
    unsigned long child;

    task->forking = false;
    if (has_ended(status))
        return;
    if (event == PTRACE_EVENT_SECCOMP) {
        handle_call(id);
    } else if (event == PTRACE_EVENT_STOP) {
        /* SIGTRAP means that it is new or has been continued. Anything else has stopped it. */
        ptrace(signal == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, id, 0, 0);
    } else if (event) {
        if (ptrace(PTRACE_GETEVENTMSG, id, 0, &child) == 0)
            task_with((pid_t)child);
        ptrace(PTRACE_CONT, id, 0, 0);
    } else if (signal == (SIGTRAP | 0x80)) {
        put_back_paths(task);
        ptrace(PTRACE_CONT, id, 0, 0);
    } else {
        tracer.writes_refused += signal == SIGXFSZ;
        ptrace(PTRACE_CONT, id, 0, signal);
    }
}

/*
 * The program asked to be traced, and so has stopped before its first instruction. Only a task that
 * is seized can be left stopped by SIGSTOP, so it is let go, still stopped, and taken again.
 */
int tracer_attach(UNUSED const struct guest_box *box, pid_t program, struct error *error)
{
    int status;

    if (waitpid(program, &status, 0) < 0 || ptrace(PTRACE_DETACH, program, 0, (long)SIGSTOP) < 0 ||
        waitpid(program, &status, WUNTRACED) < 0 || has_ended(status) ||
        ptrace(PTRACE_SEIZE, program, 0, (long)OPTIONS) < 0 || kill(program, SIGCONT) < 0)
        return fail(error, "cannot trace the program (%m); it must be readable, and "
                           "kernel.yama.ptrace_scope must be 0 or 1");
    return 0;
}

bool tracer_has_forked(UNUSED pid_t program)
{
    return tracer.has_forked;
}

void tracer_count_refusals(UNUSED const struct guest_box *box, struct counters *counters)
{
    counters->forks_refused = tracer.forks_refused;
    counters->writes_refused = tracer.writes_refused;
}

void tracer_allow_network(bool network)
{
    tracer.network = network;
}

int tracer_prepare(struct guest_box *box, UNUSED struct error *error)
{
    tracer.scratch = box->scratch;
    tracer.limits = &box->limits;
    tracer.unix_sockets = landlock_abi() >= ABI_SOCKET_PATHS;
    usage_begin(box->scratch, &box->limits);
    return 0;
}
