#include "shared/http.h"

#include <ctype.h>
#include <poll.h>
#include <strings.h>

#define CONNECT_TIMEOUT_MS 10000L
#define MOST_HEADERS 256

/* How often silence is measured, and a hang-up looked for: libcurl cannot wait for one alone. */
#define SILENCE_STEP SECOND
#define HANGUP_STEP (50 * MILLISECOND)

static void detach(struct http_call *call)
{
    if (call->easy) {
        curl_multi_remove_handle(call->client->multi, call->easy);
        curl_easy_cleanup(call->easy);
        call->easy = NULL;
    }
}

static size_t take_header(char *data, size_t one UNUSED, size_t size, void *context)
{
    struct http_call *call = context;
    size_t length = size;

    while (length > 0 && isspace((unsigned char)data[length - 1]))
        length--;
    if (length > 0 && call->headers.count < MOST_HEADERS)
        strings_take(&call->headers, must(strndup(data, length)));
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &call->status);
    call->last_moved = now();
    return size;
}

static int keep_body(struct http_call *call, const char *data, size_t size)
{
    size_t limit = call->request.limit ? call->request.limit : MIB;

    if (size > limit - call->body.size)
        return fail(&call->error, "the reply is larger than %zu bytes", limit);
    buffer_add(&call->body, data, size);
    return 0;
}

static size_t take_body(char *data, size_t one UNUSED, size_t size, void *context)
{
    struct http_call *call = context;
    const struct http_request *request = &call->request;
    int taken = request->receive && call->status / 100 == 2
                    ? request->receive(request->context, data, size, &call->error)
                    : keep_body(call, data, size);

    /* Afterwards, since the time that receive() took is not the server's silence. */
    call->last_moved = now();
    if (taken < 0)
        call->state = HTTP_REJECTED;
    return taken < 0 ? 0 : size;
}

static size_t give_body(char *room, size_t one UNUSED, size_t size, void *context)
{
    struct http_call *call = context;

    size = MIN(size, call->request.body_size - call->given);
    if (size > 0)
        memcpy(room, (const char *)call->request.body + call->given, size);
    call->given += size;
    return size;
}

/* Unasked, libcurl repeats a request whose reused connection broke. That could act twice. */
static int refuse_resending(void *context, curl_off_t offset UNUSED, int origin UNUSED)
{
    const struct http_call *call = context;

    return call->given == 0 ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static int watch_silence(void *context, curl_off_t to_get UNUSED, curl_off_t got,
                         curl_off_t to_send UNUSED, curl_off_t sent)
{
    struct http_call *call = context;

    if (got + sent != call->moved) {
        call->moved = got + sent;
        call->last_moved = now();
    }
    return now() - call->last_moved > call->request.patience;
}

static enum http_state state_after(const struct http_call *call, CURLcode code)
{
    long request_size = 0;

    curl_easy_getinfo(call->easy, CURLINFO_REQUEST_SIZE, &request_size);
    if (code == CURLE_OK)
        return HTTP_ANSWERED;
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return HTTP_UNTRUSTED;
    if (request_size == 0 && call->given == 0 && code != CURLE_SEND_ERROR)
        return HTTP_UNREACHED;
    if (code == CURLE_OPERATION_TIMEDOUT || code == CURLE_ABORTED_BY_CALLBACK)
        return HTTP_TIMED_OUT;
    return HTTP_BROKEN;
}

static void conclude(struct http_call *call, CURLcode code)
{
    long os_error = 0;

    curl_easy_getinfo(call->easy, CURLINFO_OS_ERRNO, &os_error);
    call->os_error = (int)os_error;
    if (call->state == HTTP_PENDING) {
        call->state = state_after(call, code);
        if (code == CURLE_ABORTED_BY_CALLBACK)
            error_set(&call->error, "nothing came for %d seconds",
                      (int)(call->request.patience / SECOND));
        else if (code == CURLE_SEND_FAIL_REWIND)
            error_set(&call->error, "the connection closed before any reply");
        else if (code == CURLE_COULDNT_CONNECT && os_error)
            error_set(&call->error, "%s", strerror(call->os_error));
        else if (code != CURLE_OK)
            error_set(&call->error, "%s", *call->detail ? call->detail : curl_easy_strerror(code));
    }
    detach(call);
}

static void add_header(struct http_call *call, const char *header)
{
    call->sent_headers = must(curl_slist_append(call->sent_headers, header));
}

static void set_route(CURL *easy, const struct http_client *client, const char *url)
{
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* overrides http_proxy and its kin */
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, client->unix_socket);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    if (client->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, client->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

static void set_request(CURL *easy, const struct http_request *request)
{
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)equal(request->method, "HEAD"));
    if (request->body || equal(request->method, "POST") || equal(request->method, "PUT")) {
        curl_easy_setopt(easy, CURLOPT_POST, 1L);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
    }
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long)((request->timeout + MILLISECOND - 1) / MILLISECOND));
}

static void set_callbacks(CURL *easy, struct http_call *call)
{
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->detail);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, call);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, refuse_resending);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, watch_silence);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, (long)(call->request.patience == 0));
}

static void set_form(CURL *easy, struct http_call *call)
{
    call->form = must(curl_mime_init(easy));

    curl_mimepart *part = must(curl_mime_addpart(call->form));
    curl_mime_name(part, "file");
    curl_mime_filename(part, call->request.form_file);
    curl_mime_data_cb(part, (curl_off_t)call->request.body_size, give_body, refuse_resending, NULL,
                      call);
    curl_easy_setopt(easy, CURLOPT_MIMEPOST, call->form);
}

void http_begin(struct http_client *client, const struct http_request *request,
                struct http_call *call)
{
    http_call_free(call);
    *call = (struct http_call){
        .state = HTTP_PENDING, .client = client, .request = *request, .last_moved = now()};

    add_header(call, "Expect:"); /* asking leave to send a body costs a round trip */
    for (const char *const *header = request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n")) {
            error_set(&call->error, "a header holds a line break");
            call->state = HTTP_REJECTED;
            return;
        }
        add_header(call, *header);
    }

    if (!client->multi) {
        unsetenv("SSLKEYLOGFILE"); /* libcurl would write the session keys there */
        client->multi = must(curl_multi_init());
    }
    call->easy = must(curl_easy_init());
    curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->sent_headers);
    set_route(call->easy, client, request->url);
    set_request(call->easy, request);
    set_callbacks(call->easy, call);
    if (request->form_file)
        set_form(call->easy, call);
    if (curl_multi_add_handle(client->multi, call->easy) != CURLM_OK)
        must(NULL);
}

short http_step(struct http_client *client, int fd, short events, int64_t deadline)
{
    struct curl_waitfd readable = {.fd = fd, .events = CURL_WAIT_POLLIN};
    struct pollfd entry = {.fd = fd, .events = events};
    bool reading = fd >= 0 && (events & POLLIN);
    int64_t step = fd >= 0 && !reading ? HANGUP_STEP : SILENCE_STEP;
    const CURLMsg *message;
    int count;

    curl_multi_poll(client->multi, &readable, reading, poll_timeout(MIN(deadline, now() + step)),
                    NULL);
    curl_multi_perform(client->multi, &count);
    while ((message = curl_multi_info_read(client->multi, &count))) {
        char *call = NULL;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        conclude((struct http_call *)call, message->data.result);
    }
    poll(&entry, 1, 0);
    return entry.revents;
}

int http_finish(struct http_call *call, struct error *error)
{
    int fd = call->client->abandon_on ? *call->client->abandon_on : -1;

    while (call->state == HTTP_PENDING) {
        if (http_step(call->client, fd, POLLRDHUP, NEVER) && call->state == HTTP_PENDING) {
            error_set(&call->error, "the run was given up");
            call->state = HTTP_ABANDONED;
            detach(call);
        }
    }
    return call->state == HTTP_ANSWERED ? 0 : fail(error, "%s", call->error.text);
}

int http_send(struct http_client *client, const struct http_request *request,
              struct http_call *call, struct error *error)
{
    http_begin(client, request, call);
    return http_finish(call, error);
}

const char *http_header(const struct http_call *call, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < call->headers.count; i++) {
        const char *header = call->headers.items[i];

        if (strncasecmp(header, name, length) == 0 && header[length] == ':')
            return header + length + 1 + strspn(header + length + 1, " \t");
    }
    return NULL;
}

char *http_escape(const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0)), *copy = must(strdup(escaped));

    curl_free(escaped);
    return copy;
}

void http_call_free(struct http_call *call)
{
    detach(call);
    curl_mime_free(call->form);
    curl_slist_free_all(call->sent_headers);
    strings_free(&call->headers);
    buffer_free(&call->body);
    *call = (struct http_call){0};
}

void http_client_free(struct http_client *client)
{
    curl_multi_cleanup(client->multi);
    client->multi = NULL;
}
