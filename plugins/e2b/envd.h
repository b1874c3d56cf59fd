/*
 * Requests to envd, the agent in the VM. Each acts as root, and is only begun here. As in the
 * official SDK none is ever repeated: a second Start or SendInput would act a second time.
 */
#pragma once

#include "e2b/sandbox.h"

/* A request that owns its body. Starts zeroed, and may be used again once it has ended. */
struct envd_call {
    struct http_call http;
    struct buffer body;
};

typedef int envd_receiver(void *context, const char *data, size_t size, struct error *error);

/* `path` must need no escaping. */
void envd_upload(struct sandbox *sandbox, const char *path, const struct buffer *contents,
                 struct envd_call *call);

/* Starts argv[0] with an open stdin. `receive` gets the stream that events.h parses. */
void envd_start(struct sandbox *sandbox, const char *const *argv, envd_receiver *receive,
                void *context, struct envd_call *call);

void envd_send_input(struct sandbox *sandbox, uint32_t pid, const struct buffer *input,
                     struct envd_call *call);

/* Fails with why a call went wrong, first asking whether the sandbox is still there. */
int envd_fail(struct sandbox *sandbox, const struct envd_call *call, const char *doing,
              struct error *error);

void envd_call_free(struct envd_call *call);
