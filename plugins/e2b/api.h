/* Requests to E2B's control plane. The API key is sent from here, and from nowhere else. */
#pragma once

#include "e2b/settings.h"
#include "shared/http.h"

struct api {
    const struct settings *settings;
    struct http_client *client;
    int stream; /* once this hangs up, nothing is tried again; or -1 */

    /* Until when a sandbox may turn up that a failed request made; 0 if none can. */
    int64_t doubtful_until;
};

/* Starts one attempt. `json` may be NULL, and must outlive the call. */
void api_begin(struct api *api, const char *method, const char *path, const char *json,
               struct http_call *call);

/* Makes a request, with retries, in at most `patience`. `call` holds the last attempt. */
void api_send(struct api *api, const char *method, const char *path, const char *json,
              struct http_call *call);

/* Notes that a request to create may have made a sandbox whose ID we were not told. */
void api_doubt(struct api *api);

/* Waits, while other calls go on. Gives -1 as soon as the stream hangs up. */
int api_pause(struct api *api, int64_t until);

/* Fails with what a call's reply means, and the fix. */
int api_fail(const struct api *api, const struct http_call *call, const char *doing,
             struct error *error);
