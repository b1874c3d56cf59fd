/* HTTP requests over libcurl, alone or side by side, on connections that are kept for reuse. */
#pragma once

#include "common/io.h"

#include <curl/curl.h>

/* Zero it, and set what applies before the first request. */
struct http_client {
    const char *unix_socket; /* connect here, whatever host a URL names; or NULL */
    const char *ca_file;     /* trust these certificates in place of the system's; or NULL */
    const int *abandon_on;   /* http_finish() gives up when this socket hangs up; or NULL */

    CURLM *multi;
};

/* Redirects are not followed, no proxy is used, and a body is never sent twice. */
struct http_request {
    const char *method;
    const char *url;
    const char *const *headers; /* "Name: value"; NULL ends; may be NULL */
    const void *body;           /* not copied: it must outlive the call */
    size_t body_size;
    const char *form_file; /* send the body as a form's one file, with this name; or NULL */
    int64_t timeout;       /* microseconds for the whole call; 0 for no limit */
    int64_t patience;      /* microseconds for which no byte need move; 0 for no limit */
    size_t limit;          /* on the reply's body, where it is kept; 0 means 1 MiB */

    /* Optional. Takes the body of a 2xx reply as it arrives, which is then not kept. */
    int (*receive)(void *context, const char *data, size_t size, struct error *error);
    void *context;
};

enum http_state {
    HTTP_IDLE,
    HTTP_PENDING,
    HTTP_ANSWERED,  /* a whole reply, of any status */
    HTTP_UNREACHED, /* no connection was made, so the server saw nothing */
    HTTP_UNTRUSTED, /* the same, because of its certificate */
    HTTP_TIMED_OUT, /* from here on, the server may have acted */
    HTTP_BROKEN,
    HTTP_REJECTED,  /* by us: the reply was too large, or receive() failed */
    HTTP_ABANDONED, /* see abandon_on */
};

/* One request and its reply. Starts zeroed, may be used again, and must not move while pending. */
struct http_call {
    enum http_state state;
    long status; /* 0 until the reply begins */
    struct buffer body;
    struct error error; /* why it was not answered; names no URL */
    int os_error;       /* errno of a connection that failed, or 0 */

    struct http_client *client;
    struct http_request request;
    struct curl_slist *sent_headers;
    curl_mime *form;
    struct strings headers;
    CURL *easy;
    size_t given;
    int64_t last_moved;
    curl_off_t moved;
    char detail[CURL_ERROR_SIZE];
};

/* Makes a request and waits. Gives 0 for a reply of any status, and -1 for none. */
int http_send(struct http_client *client, const struct http_request *request,
              struct http_call *call, struct error *error);

/* The same in two halves. Every pending call of a client moves while any is waited for. */
void http_begin(struct http_client *client, const struct http_request *request,
                struct http_call *call);
int http_finish(struct http_call *call, struct error *error);

/*
 * Moves the pending calls on, waiting a little for them, for `events` on `fd` (which may be -1) or
 * for the deadline. Gives the events that `fd` has, as poll() does. Call it in a loop.
 */
short http_step(struct http_client *client, int fd, short events, int64_t deadline);

/* The value of a reply's header, or NULL. */
const char *http_header(const struct http_call *call, const char *name);

/* An allocated copy of `text` that is safe as one part of a path or a query. */
char *http_escape(const char *text);

/* Ends the call if it is pending. Free a client's calls before the client. */
void http_call_free(struct http_call *call);
void http_client_free(struct http_client *client);
#define cleanup_call CLEANUP(http_call_free)
#define cleanup_client CLEANUP(http_client_free)
