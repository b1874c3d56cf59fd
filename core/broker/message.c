#include "broker/message.h"

#include <sys/socket.h>

/* Longer than any name in a policy, so a name that is cut here is still unknown there. */
static void put_name(struct buffer *out, const char *name)
{
    cleanup_free char *cut = format("%.*s", 2 * NAME_LENGTH_MAX, name ?: "");

    put_text(out, cut);
}

void send_request(struct buffer *out, const struct job *job)
{
    size_t start = frame_begin(out, FRAME_ROUTE);

    put_number(out, PROTOCOL_VERSION);
    put_name(out, job->tier);
    put_name(out, job->language);
    put_number(out, job->exec);
    put_number(out, job->diagnosing);
    put_number(out, job->env.count > 0);
    put_limits(out, &job->limits);
    frame_end(out, start);

    frame_add(out, FRAME_CODE, job->code.data, job->code.size);

    start = frame_begin(out, FRAME_REQUEST);
    put_text(out, job->name);
    put_number(out, job->returns);
    put_number(out, job->input_bytes);
    put_texts(out, strings_view(&job->args));
    put_texts(out, strings_view(&job->env));
    frame_end(out, start);
}

/* Keeps a text of the frame in *copy. An empty one stands for NULL. */
static const char *keep_text(struct frame *frame, char **copy)
{
    *copy = must(strdup(take_text(frame)));
    return **copy ? *copy : NULL;
}

static bool take_route(struct arrival *arrival, struct frame *frame)
{
    struct job *job = &arrival->job;

    if (take_number(frame) != PROTOCOL_VERSION)
        return false;
    job->tier = keep_text(frame, &arrival->tier);
    job->language = keep_text(frame, &arrival->language);
    job->exec = take_number(frame);
    job->diagnosing = take_number(frame);

    /* To choose a box it is enough to know that there are variables. They follow later. */
    if (take_number(frame))
        strings_add(&job->env, "");
    take_limits(frame, &job->limits);
    arrival->routed = true;
    return frame_is_spent(frame);
}

static bool take_rest(struct arrival *arrival, struct frame *frame)
{
    struct job *job = &arrival->job;

    job->name = keep_text(frame, &arrival->name);
    uint64_t returns = take_number(frame);
    job->returns = (enum returns)returns;
    job->input_bytes = take_number(frame);
    strings_free(&job->env);
    take_texts(frame, &job->args);
    take_texts(frame, &job->env);
    arrival->complete = true;
    return frame_is_spent(frame) && returns <= RETURN_CONTENTS;
}

static int malformed(struct error *error)
{
    return fail(error, "the broker cannot read this request; restart it if sbx has been upgraded");
}

static bool take_frame(struct arrival *arrival, struct frame *frame)
{
    if (!arrival->routed)
        return frame->type == FRAME_ROUTE && take_route(arrival, frame);
    if (frame->type != FRAME_CODE)
        return frame->type == FRAME_REQUEST && take_rest(arrival, frame);
    buffer_add(&arrival->job.code, frame->data, frame->size);
    return arrival->job.code.size <= CODE_MAX;
}

int arrival_take(struct arrival *arrival, struct error *error)
{
    struct frame frame;
    int found = 0;

    while (!arrival->complete && (found = frame_next(&arrival->in, &frame)) > 0)
        if (!take_frame(arrival, &frame))
            return malformed(error);
    return found < 0 ? malformed(error) : 0;
}

/* Only files and stdin get through. A client has no way to speak to the guest itself. */
static int fill(struct feed *feed, struct buffer *out, struct error *error)
{
    struct arrival *arrival = (void *)((char *)feed - offsetof(struct arrival, feed));
    struct frame frame;
    int found = frame_next(&arrival->in, &frame);

    if (found == 0) {
        if (buffer_read(&arrival->in, feed->fd, 2 * FRAME_PIECE) > 0)
            return FEED_MORE;

        /* A client that has gone is noticed as a cancellation. */
        return FEED_WAITING;
    }
    if (found > 0 && !arrival->files_ended && frame.type == FRAME_GO) {
        arrival->files_ended = true;
        return FEED_FILES_ENDED;
    }

    bool is_file = found > 0 && (frame.type == FRAME_FILE || frame.type == FRAME_DATA);
    if (found < 0 || frame.size > FRAME_PIECE ||
        (arrival->files_ended ? frame.type != FRAME_STDIN : !is_file || frame.size == 0))
        return malformed(error);
    frame_add(out, frame.type, frame.data, frame.size);
    return frame.size == 0 ? FEED_ENDED : FEED_MORE;
}

void arrival_feed(struct arrival *arrival, int fd)
{
    arrival->feed = (struct feed){fill, fd};
}

void arrival_free(struct arrival *arrival)
{
    job_free(&arrival->job);
    buffer_free(&arrival->in);
    free(arrival->tier);
    free(arrival->language);
    free(arrival->name);
}

struct fd_message {
    struct msghdr message;
    struct iovec bytes;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *wrap(struct fd_message *fd_message, const void *data, size_t size)
{
    *fd_message = (struct fd_message){
        .message = {.msg_iov = &fd_message->bytes,
                    .msg_iovlen = 1,
                    .msg_control = fd_message->control,
                    .msg_controllen = sizeof fd_message->control},
        .bytes = {(void *)data, size},
    };
    return (struct cmsghdr *)fd_message->control;
}

int send_descriptor(int socket, int fd, const void *data, size_t size)
{
    struct fd_message fd_message;
    struct cmsghdr *rights = wrap(&fd_message, data, size);

    rights->cmsg_len = CMSG_LEN(sizeof fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    return sendmsg(socket, &fd_message.message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

int receive_descriptor(int socket, struct buffer *data)
{
    struct fd_message fd_message;
    struct cmsghdr *rights = wrap(&fd_message, buffer_reserve(data, ROUTE_MAX), ROUTE_MAX);
    ssize_t got = recvmsg(socket, &fd_message.message, MSG_CMSG_CLOEXEC);
    int fd = -1;

    buffer_commit(data, (size_t)MAX(got, 0));
    if (got > 0 && rights->cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}
