#include "agent/server.h"

#include "agent/reply.h"
#include "front/terminal.h"

#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* With this much unread by the client, nothing more is begun. */
#define UNSENT_MAX (4 * MIB)

struct job {
    struct job *next;
    const struct server *server;
    struct task *task;
    struct buffer reply;
    bool started, cancelled;
    pthread_t thread;

    /* Two ends of a socket. We hang up ours to cancel the run, and the thread its own when done. */
    int ours, threads;
};

void server_reply(struct server *server, json_object *reply)
{
    add_json_line(&server->unsent, reply);
}

static void count(struct server *server, const struct result *result)
{
    server->answered++;
    server->failed += result->exit_code != 0;
    server->not_run += !result_ran(result);
}

void server_refuse(struct server *server, struct task *task, const struct error *error)
{
    result_fail(&task->result, error);
    count(server, &task->result);
    server_reply(server, server->dialect->answer(task));
    task_free(task);
}

void server_submit(struct server *server, struct task *task)
{
    struct job **end = &server->first_job;

    while (*end)
        end = &(*end)->next;
    *end = must(malloc(sizeof **end));
    **end = (struct job){.server = server, .task = task, .ours = -1, .threads = -1};
    server->waiting++;
    server->bytes_in_flight += task->size;
}

/* A reply may be hundreds of megabytes, so it is copied only if it has to be. */
static void move_onto(struct buffer *to, struct buffer *from)
{
    struct buffer old = *to;

    if (old.size > 0) {
        buffer_add(to, from->data, from->size);
    } else {
        *to = *from;
        *from = old;
    }
}

/* Removes a job, waiting for its thread if it has one. Gives back its task. */
static struct task *retire(struct server *server, struct job **link)
{
    cleanup_free struct job *job = *link;

    if (job->started)
        pthread_join(job->thread, NULL);
    if (job->started && !job->cancelled) {
        count(server, &job->task->result);
        move_onto(&server->unsent, &job->reply);
    }
    server->running -= job->started;
    server->waiting -= !job->started;
    server->bytes_in_flight -= job->task->size;
    *link = job->next;
    buffer_free(&job->reply);
    close_fd(&job->ours);
    close_fd(&job->threads);
    return job->task;
}

static bool is_owed(const struct job *job, const char *id)
{
    return !job->cancelled && (!id || equal(job->task->id ?: "", id));
}

bool server_owes(const struct server *server, const char *id)
{
    for (const struct job *job = server->first_job; job; job = job->next)
        if (is_owed(job, id))
            return true;
    return false;
}

void server_cancel(struct server *server, const char *id)
{
    for (struct job **link = &server->first_job, *job; (job = *link);) {
        if (is_owed(job, id) && !job->started) {
            task_free(retire(server, link));
            continue;
        }
        if (is_owed(job, id)) {
            job->cancelled = true;
            shutdown(job->ours, SHUT_WR);
        }
        link = &job->next;
    }
}

static void *work(void *context)
{
    struct job *job = context;
    struct task *task = job->task;

    session_run(&job->server->session, &task->request, &task->inputs, &task->capture, job->threads,
                &task->result);
    add_json_line(&job->reply, job->server->dialect->answer(task));
    shutdown(job->threads, SHUT_WR);
    return NULL;
}

static int start(struct server *server, struct job *job, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        job->ours = ends[0];
        job->threads = ends[1];
        errno = pthread_create(&job->thread, NULL, work, job);
        job->started = errno == 0;
    }
    if (!job->started)
        return fail(error, "cannot start another run (%m); lower -j");
    server->waiting--;
    server->running++;
    return 0;
}

static bool is_backed_up(const struct server *server)
{
    return server->unsent.size >= UNSENT_MAX;
}

/* Gives whether any task stopped waiting. */
static bool start_waiting(struct server *server)
{
    size_t waiting = server->waiting;
    struct error error;

    for (struct job **link = &server->first_job;
         *link && server->running < server->jobs && !is_backed_up(server);) {
        if ((*link)->started || start(server, *link, &error) == 0)
            link = &(*link)->next;
        else
            server_refuse(server, retire(server, link), &error);
    }
    return server->waiting < waiting;
}

static bool wants_lines(const struct server *server)
{
    return !is_backed_up(server) && (server->dialect->interactive || server->waiting == 0);
}

void server_take_lines(struct server *server)
{
    while (wants_lines(server)) {
        CLEANUP(line_free) struct line line = {0};

        if (!lines_next(&server->lines, &line))
            return;
        server->dialect->hear(server, &line);
    }
}

/*
 * Writes to a stdout that poll() has found ready. Others may share it, so it is not for sbx to make
 * it nonblocking. Where the kernel cannot be told not to wait, it is sure to take PIPE_BUF bytes.
 */
static ssize_t write_without_waiting(const struct buffer *bytes)
{
    struct stat file;

    if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode))
        return write(STDOUT_FILENO, bytes->data, bytes->size);

    const struct iovec all = {bytes->data, bytes->size};
    ssize_t written = pwritev2(STDOUT_FILENO, &all, 1, -1, RWF_NOWAIT);
    return written >= 0 ? written : write(STDOUT_FILENO, bytes->data, MIN(bytes->size, PIPE_BUF));
}

static int send_some(struct buffer *unsent, struct error *error)
{
    if (isatty(STDOUT_FILENO))
        progress_clear();

    ssize_t written = write_without_waiting(unsent);
    if (written < 0)
        return errno == EAGAIN ? 0 : fail(error, "cannot write to stdout: %m");
    buffer_drop(unsent, (size_t)written);
    if (unsent->size == 0)
        buffer_free(unsent);
    return 0;
}

static bool is_idle(const struct server *server)
{
    return !server->first_job && server->unsent.size == 0;
}

/* Waits for something to happen, and deals with it. */
static int step(struct server *server, struct error *error)
{
    cleanup_free struct pollfd *fds = must(calloc(2 + server->running, sizeof *fds));
    struct pollfd *in = fds, *out = fds + 1, *next = fds + 2;

    /* What a client wrote before it hung up is little, so that is read even with no room. */
    *in = (struct pollfd){server->lines.ended ? -1 : STDIN_FILENO,
                          wants_lines(server) ? POLLIN : POLLRDHUP};
    *out = (struct pollfd){STDOUT_FILENO, server->unsent.size > 0 ? POLLOUT : 0};
    for (const struct job *job = server->first_job; job; job = job->next)
        if (job->started)
            *next++ = (struct pollfd){job->ours, POLLIN};
    if (poll(fds, 2 + server->running, -1) < 0 && errno != EINTR)
        return fail(error, "cannot wait for the runs: %m");

    bool reader_left = out->revents & ~POLLOUT;
    if (reader_left && !is_idle(server))
        return fail(error, "stdout was closed, so the runs were ended");
    server->lines.ended |= reader_left && !in->revents;
    if (out->revents == POLLOUT && send_some(&server->unsent, error) < 0)
        return -1;
    next = fds + 2;
    for (struct job **link = &server->first_job; *link;) {
        if ((*link)->started && next++->revents)
            task_free(retire(server, link));
        else
            link = &(*link)->next;
    }
    return in->revents ? lines_read(&server->lines, STDIN_FILENO, error) : 0;
}

static int serve(struct server *server, struct error *error)
{
    for (;;) {
        do {
            server_take_lines(server);
            if (server->lines.ended && server->dialect->interactive)
                server_cancel(server, NULL);
        } while (start_waiting(server));
        if (server->dialect->watch)
            server->dialect->watch(server);
        if (server->lines.ended && is_idle(server))
            return 0;
        if (step(server, error) < 0)
            return -1;
    }
}

/* Past the limit on descriptors, requests would fail that need only have waited. */
static size_t jobs_that_fit(size_t jobs)
{
    const size_t for_each_run = 4, spare = 16;
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return jobs;
    return MIN(jobs, (MAX(files.rlim_max, spare + for_each_run) - spare) / for_each_run);
}

int server_run(struct server *server, const struct options *options, struct error *error)
{
    /* The threads mostly sleep, and an arena for each would only keep freed memory apart. */
    mallopt(M_ARENA_MAX, 1);
    if (session_open(&server->session, options->policy, error) < 0 ||
        !(server->tier = policy_tier(server->session.policy, chosen_tier(options), error)) ||
        session_share(&server->session, server->tier, error) < 0)
        return -1;
    if (options->jobs)
        server->jobs = (size_t)options->jobs;
    server->jobs = jobs_that_fit(server->jobs);
    return serve(server, error);
}

void server_close(struct server *server)
{
    server_cancel(server, NULL);
    while (server->first_job)
        task_free(retire(server, &server->first_job));
    buffer_free(&server->lines.held);
    buffer_free(&server->unsent);
    session_close(&server->session);
}
