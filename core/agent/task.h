/* One request from a client, from its line until its reply. */
#pragma once

#include "agent/lines.h"
#include "front/session.h"

struct task {
    char *id;          /* as JSON, or NULL */
    size_t line, size; /* where it was in the input, and how long */
    bool stateless;    /* MCP: the style that it was asked in */

    char *tier, *language; /* which `request` may point to */
    struct request request;
    struct inputs inputs;
    struct capture capture;
    struct result result;
};

/* A task that has yet to be read from the line. It has its id, if that can be echoed. */
struct task *task_new(const struct line *line);
void task_free(struct task *task);

/* Reads a request of `sbx batch`. */
int task_read_request(struct task *task, json_object *json, struct error *error);

/* Reads a tool's arguments, which have no say in the tier or the limits. They may be NULL. */
int task_read_arguments(struct task *task, json_object *arguments, struct error *error);
