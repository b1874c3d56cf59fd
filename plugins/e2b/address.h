/* Where requests may go. Nothing here makes a connection. */
#pragma once

#include "common/base.h"

#define HOSTED_DOMAIN "e2b.app"
#define ENVD_PORT "49983"

/*
 * A base URL as libcurl understands it, allocated, with no final slash. NULL unless it is HTTPS, or
 * HTTP to loopback. The error does not repeat the URL, which may hold a password.
 */
char *address_base(const char *url, struct error *error);

/* Whether the text is safe in a URL as a host (with or without a port), or as one label of one. */
bool address_is_domain(const char *text);
bool address_is_label(const char *text);

/* Allocated base URLs: of a domain's control plane, and of envd in one of its sandboxes. */
char *address_of_api(const char *domain);
char *address_of_envd(const char *domain, const char *sandbox_id);
