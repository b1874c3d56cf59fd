/*
 * Serves one client on stdin and stdout, for both `sbx batch` and `sbx mcp`. One thread does all
 * the reading and writing, and blocks on neither. Each run has a thread that shares only its task.
 */
#pragma once

#include "agent/task.h"
#include "front/command.h"

struct server;

struct dialect {
    /* Replies to a line, or submits or refuses a task. */
    void (*hear)(struct server *server, const struct line *line);

    /* The reply to a task that has its result. It may be called on any thread. */
    json_object *(*answer)(const struct task *task);

    /* Optional. Called whenever something may have changed. */
    void (*watch)(struct server *server);

    /*
     * The client may cancel, so its lines are read even while tasks wait their turn, and the end of
     * stdin means that it has gone.
     */
    bool interactive;
};

struct server {
    const struct dialect *dialect;
    struct session session;
    const struct tier *tier;
    size_t jobs; /* how many run at once */

    struct lines lines;
    struct buffer unsent;
    struct job *first_job; /* in the order that they came */
    size_t running, waiting;
    uint64_t bytes_in_flight;
    uint64_t answered, failed, not_run; /* those that did not run have failed too */
};

/* Applies -t, -j and --policy, and then serves until the client has finished or gone. */
int server_run(struct server *server, const struct options *options, struct error *error);

/* Passes lines to the dialect for as long as there is room. It starts nothing. */
void server_take_lines(struct server *server);

/* These take what they are given. */
void server_reply(struct server *server, json_object *reply);
void server_submit(struct server *server, struct task *task);
void server_refuse(struct server *server, struct task *task, const struct error *error);

/* Whether a task with this id is still to be answered. */
bool server_owes(const struct server *server, const char *id);

/* Ends the task with this id, or every task for NULL. It gets no reply. */
void server_cancel(struct server *server, const char *id);

void server_close(struct server *server);
