/* Reading the replies of E2B, and of the gateways in front of it. */
#pragma once

#include "common/json.h"
#include "shared/http.h"

/* A whole reply, with a status of 2xx. */
bool reply_is_good(const struct http_call *call);

/* The body if it is JSON of this type, else NULL. The caller releases it. */
json_object *reply_json(const struct http_call *call, json_type type);

/* Whether the reply has this status, and these words in its body. */
bool reply_says(const struct http_call *call, long status, const char *words);

/*
 * Fails with "cannot DOING: what went wrong; the fix". A NULL `fix` gives one that suits the kind
 * of failure. `url` is the base URL that the call went to.
 */
int reply_fail(const struct http_call *call, const char *doing, const char *url, const char *fix,
               struct error *error);
