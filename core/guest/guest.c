#include "guest/guest.h"

#include "guest/files.h"
#include "guest/filter.h"
#include "guest/monitor.h"
#include "guest/output.h"
#include "guest/process_tree.h"
#include "guest/program.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* A program that writes faster than the host reads has to wait, beyond this much. */
#define BACKLOG_MAX (2 * FRAME_PIECE)

#define LINGER (120 * SECOND)

enum phase {
    AWAITING_SETUP,
    LOADING,
    RUNNING
};

struct guest {
    struct guest_box *box;
    enum phase phase;
    struct buffer in, out;
    int child_signals;
    struct strings environment;
    struct files files;
    struct program program;
    struct output outputs[2];
    struct monitor monitor;
    enum returns returns;
    bool ready;               /* a warm interpreter has said so */
    struct frame stdin_piece; /* what the program has not taken yet; points into `in` */
    bool stdin_widened;
    struct error error;
};

static int malformed(struct guest *guest)
{
    return fail(&guest->error, "the guest and sbx are of different versions; install both again");
}

static int take_setup(struct guest *guest, struct frame *frame)
{
    struct guest_box *box = guest->box;
    struct sbx_limits *limits = &guest->monitor.limits;
    cleanup_strings struct strings variables = {0};
    uint64_t version = take_number(frame);

    take_limits(frame, limits);
    bool explain = take_number(frame);
    take_texts(frame, &variables);
    if (version != PROTOCOL_VERSION || !frame_is_spent(frame))
        return malformed(guest);

    /* A guest that has to trace cannot be under the filter, and puts it on the program alone. */
    if (monitor_prepare(&guest->monitor, explain ? &guest->out : NULL, &guest->error) < 0 ||
        (!box->supervisor && filter_load(box, limits, &guest->error) < 0) ||
        (box->complete && box->complete(box, &guest->error) < 0) ||
        process_tree_adopt(box->proc, &guest->error) < 0 ||
        monitor_verify_disk(&guest->monitor, &guest->error) < 0 ||
        files_open(&guest->files, box->scratch, &guest->error) < 0)
        return -1;
    program_environment(&guest->environment, box, limits, &variables);
    guest->phase = LOADING;
    return 0;
}

static int start(struct guest *guest, const struct strings *command, bool interpreter, bool warm)
{
    struct program *program = &guest->program;

    if (program_start(program, &guest->monitor.limits, command, &guest->environment, warm,
                      &guest->error) < 0)
        return -1;
    guest->outputs[0].fd = program->output;
    guest->outputs[1].fd = program->errors;
    if (program->exec_errno && interpreter)
        return fail(&guest->error,
                    "cannot run the interpreter `%s` in the box (%s); install it where this tier "
                    "can see it, or change the language's `command` in the policy",
                    command->items[0], strerror(program->exec_errno));
    return 0;
}

static int take_warm(struct guest *guest, struct frame *frame)
{
    cleanup_strings struct strings command = {0};
    const char *variable = take_text(frame), *folder = take_text(frame);

    take_texts(frame, &command);
    if (!frame_is_spent(frame) || guest->program.pid)
        return malformed(guest);
    if (command.count == 0) {
        frame_add(&guest->out, FRAME_READY, NULL, 0);
        return 0;
    }

    char **old = variables_find(&guest->environment, variable);
    cleanup_free char *entry =
        format("%s=%s%s%s", variable, folder, old ? ":" : "", old ? strchr(*old, '=') + 1 : "");
    variables_set(&guest->environment, entry);
    if (files_seal(&guest->files, false, &guest->error) < 0)
        return -1;
    return start(guest, &command, true, true);
}

/* A warm interpreter is told the command that a cold start would have run. */
static int release_warm(struct guest *guest, const struct strings *command)
{
    cleanup_buffer struct buffer words = {0};

    for (size_t i = 0; i < command->count; i++)
        put_text(&words, command->items[i]);
    if (!guest->ready || write_all(guest->program.control, words.data, words.size) < 0)
        return fail(&guest->error, "the warm interpreter has gone; run the program again");
    close_fd(&guest->program.control);
    return 0;
}

static int take_start(struct guest *guest, struct frame *frame)
{
    cleanup_strings struct strings command = {0};
    struct program *program = &guest->program;

    take_limits(frame, &guest->monitor.limits);
    guest->returns = (enum returns)take_number(frame);
    bool interpreter = take_number(frame);
    take_texts(frame, &command);
    if (!frame_is_spent(frame) || command.count == 0)
        return malformed(guest);
    if (files_seal(&guest->files, guest->returns != RETURN_NOTHING, &guest->error) < 0)
        return -1;

    monitor_start(&guest->monitor, program->pid ? UINT64_MAX : guest->files.bytes);
    if (program->pid ? release_warm(guest, &command) : start(guest, &command, interpreter, false))
        return -1;
    guest->phase = RUNNING;
    frame_add(&guest->out, FRAME_STARTED, NULL, 0);
    for (size_t i = 0; i < COUNT(guest->outputs); i++)
        output_limit(&guest->outputs[i], guest->monitor.limits.output_bytes);
    if (program->exec_errno) {
        cleanup_free char *complaint =
            format("%.200s: %s\n", command.items[0], strerror(program->exec_errno));

        frame_add(&guest->out, FRAME_STDERR, complaint,
                  MIN(strlen(complaint), guest->monitor.limits.output_bytes));
    }
    return 0;
}

static void feed_program(struct guest *guest)
{
    struct frame *piece = &guest->stdin_piece;
    ssize_t written = write(guest->program.input, piece->data, piece->size);

    if (written >= 0) {
        piece->data += written;
        piece->size -= (size_t)written;
    } else if (errno != EAGAIN) {
        piece->size = 0; /* the program has closed its stdin */
    }

    /* Much input is on its way, and a pipe that takes a whole piece halves the switching. */
    if (piece->size > 0 && !guest->stdin_widened) {
        guest->stdin_widened = true;
        fcntl(guest->program.input, F_SETPIPE_SZ, 4 * FRAME_PIECE);
    }
}

static int take_frame(struct guest *guest, struct frame *frame)
{
    if (guest->phase == AWAITING_SETUP && frame->type == FRAME_SETUP)
        return take_setup(guest, frame);
    if (guest->phase == LOADING && (frame->type == FRAME_FILE || frame->type == FRAME_DATA))
        return files_receive(&guest->files, frame, &guest->monitor.limits, &guest->error);
    if (guest->phase == LOADING && frame->type == FRAME_WARM)
        return take_warm(guest, frame);
    if (guest->phase == LOADING && frame->type == FRAME_START)
        return take_start(guest, frame);
    if (guest->phase != RUNNING || frame->type != FRAME_STDIN)
        return malformed(guest);

    guest->stdin_piece = *frame;
    if (frame->size == 0)
        close_fd(&guest->program.input);
    else
        feed_program(guest);
    return 0;
}

static int take_frames(struct guest *guest)
{
    struct frame frame;
    int found = 0;

    while (guest->stdin_piece.size == 0 && (found = frame_next(&guest->in, &frame)) > 0)
        if (take_frame(guest, &frame) < 0)
            return -1;
    return found < 0 ? malformed(guest) : 0;
}

/* Reads what a warm interpreter has printed, which is no part of the program's output. */
static void drain_warm_up(struct guest *guest, struct buffer *printed)
{
    while (buffer_read(printed, guest->program.output, 4 * KIB) > 0 ||
           buffer_read(printed, guest->program.errors, 4 * KIB) > 0)
        buffer_drop(printed, printed->size - MIN(printed->size, 512));
}

static int hear_warm_interpreter(struct guest *guest)
{
    cleanup_buffer struct buffer printed = {0};
    char byte;

    guest->ready = !guest->ready && read(guest->program.control, &byte, 1) == 1;
    if (!guest->ready)
        program_end(&guest->program);
    drain_warm_up(guest, &printed);
    if (!guest->ready)
        return fail(&guest->error, "the warm interpreter ended; check the pool's `preload`: %s",
                    buffer_text(&printed));
    monitor_discount_cpu(&guest->monitor);
    frame_add(&guest->out, FRAME_READY, NULL, 0);
    return 0;
}

static int host_is_gone(struct guest *guest)
{
    return fail(&guest->error, "the guest lost its stream");
}

static int send_some(struct guest *guest)
{
    ssize_t sent = guest->out.size ? write(STDOUT_FILENO, guest->out.data, guest->out.size) : 0;

    if (sent < 0)
        return errno == EAGAIN ? 0 : host_is_gone(guest);
    buffer_drop(&guest->out, (size_t)sent);
    return 0;
}

/* Waits for something to happen, and deals with it. */
static int step(struct guest *guest)
{
    enum {
        FROM_HOST,
        TO_HOST,
        CHILDREN,
        STDIN,
        STDOUT,
        STDERR,
        WARM
    };
    struct program *program = &guest->program;
    struct monitor *monitor = &guest->monitor;
    bool running = guest->phase == RUNNING, feeding = guest->stdin_piece.size > 0;
    bool listening = running && guest->out.size < BACKLOG_MAX;
    struct pollfd fds[] = {
        [FROM_HOST] = {STDIN_FILENO, POLLRDHUP | (feeding ? 0 : POLLIN)},
        [TO_HOST] = {guest->out.size ? STDOUT_FILENO : -1, POLLOUT},
        [CHILDREN] = {guest->child_signals, POLLIN},
        [STDIN] = {feeding ? program->input : -1, POLLOUT},
        [STDOUT] = {listening ? guest->outputs[0].fd : -1, POLLIN},
        [STDERR] = {listening ? guest->outputs[1].fd : -1, POLLIN},
        [WARM] = {program->control, POLLIN},
    };
    struct signalfd_siginfo signal;

    if (poll(fds, COUNT(fds), running ? poll_timeout(monitor->next_check) : -1) < 0 &&
        errno != EINTR)
        return fail(&guest->error, "the guest cannot wait: %m");
    if (fds[FROM_HOST].revents & ~POLLIN)
        return host_is_gone(guest);
    if (fds[FROM_HOST].revents && buffer_read(&guest->in, STDIN_FILENO, 2 * FRAME_PIECE) <= 0)
        return host_is_gone(guest);
    if (fds[CHILDREN].revents && read(guest->child_signals, &signal, sizeof signal) > 0)
        program_reap(program);
    if (fds[STDIN].revents)
        feed_program(guest);
    if (fds[STDOUT].revents)
        output_read(&guest->outputs[0], &guest->out);
    if (fds[STDERR].revents)
        output_read(&guest->outputs[1], &guest->out);
    if (fds[WARM].revents && hear_warm_interpreter(guest) < 0)
        return -1;
    if (take_frames(guest) < 0)
        return -1;
    return program->exited ? 0 : send_some(guest);
}

static int report(struct guest *guest)
{
    struct ending *ending = &guest->monitor.ending;

    for (size_t i = 0; i < COUNT(guest->outputs); i++) {
        while (output_read(&guest->outputs[i], &guest->out))
            continue;
        output_finish(&guest->outputs[i], &guest->out);
        if (guest->outputs[i].truncated)
            ending->limits_hit |= SBX_OUTPUT;
    }
    monitor_finish(&guest->monitor);
    ending->wait_status = (uint64_t)guest->program.wait_status;
    if (files_return(&guest->files, guest->returns, &guest->monitor.limits, &guest->out,
                     &ending->files_left_behind) < 0)
        return fail(&guest->error, "cannot return the program's files: %m");
    send_ending(&guest->out, ending);
    return 0;
}

static int prepare(struct guest *guest)
{
    sigset_t signals;

    /* Not being dumpable keeps the program from tracing the guest or opening its descriptors. */
    sigfillset(&signals);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        sigprocmask(SIG_SETMASK, &signals, NULL) < 0 || set_nonblocking(STDOUT_FILENO) < 0)
        return fail(&guest->error, "the guest cannot protect itself: %m");
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    guest->child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (guest->child_signals < 0)
        return fail(&guest->error, "the guest cannot follow its children: %m");
    umask(022);
    return 0;
}

static int serve(struct guest *guest)
{
    if (prepare(guest) < 0)
        return -1;
    while (guest->phase != RUNNING ||
           !(guest->program.exited || monitor_check(&guest->monitor, guest->program.pid)))
        if (step(guest) < 0)
            return -1;
    if (guest->program.exited && program_reap(&guest->program))
        monitor_count_survivors(&guest->monitor);
    return 0;
}

/*
 * When PID 1 exits its box is torn down. So it waits for sbx to hang up: engines drop the output
 * that they still hold, and the teardown would compete with the result.
 */
static int send_last(const struct buffer *out)
{
    int status = write_all(STDOUT_FILENO, out->data, out->size);
    int64_t deadline = now() + LINGER;
    char unwanted[4 * KIB];

    while (getpid() == 1 && now() < deadline && wait_for(STDIN_FILENO, POLLIN, deadline) == 0 &&
           read(STDIN_FILENO, unwanted, sizeof unwanted) > 0)
        continue;
    return status;
}

int guest_refuse(const struct error *error)
{
    cleanup_buffer struct buffer out = {0};

    send_text(&out, FRAME_FAILED, error->text);
    send_last(&out);
    return EXIT_REFUSED;
}

int guest_main(struct guest_box *box)
{
    struct guest guest = {
        .box = box,
        .files = {.incoming = -1},
        .program = {.box = box, .control = -1},
        .outputs = {{.type = FRAME_STDOUT, .fd = -1}, {.type = FRAME_STDERR, .fd = -1}},
        .monitor = {.box = box},
    };
    int status = serve(&guest);

    program_end(&guest.program);
    if (status < 0 || report(&guest) < 0) {
        send_text(&guest.out, FRAME_FAILED, guest.error.text);
        status = -1;
    }
    return send_last(&guest.out) < 0 || status < 0 ? EXIT_REFUSED : 0;
}
