#include "run/box.h"

#include "common/text.h"
#include "plugin/folder.h"
#include "plugin/load.h"
#include "plugin/step.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SECRET_MAX (64 * KIB)

/* Added to the guest's deadline until the box is open. The keeper bounds that wait itself. */
#define NOT_YET (SECOND * 365 * 24 * 3600)

int id_make(struct id *id, struct error *error)
{
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        return fail(error, "cannot make an id: %m");
    snprintf(id->text, sizeof id->text, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return 0;
}

static int add_secret(const char *entry, struct strings *environment, struct error *error)
{
    cleanup_buffer struct buffer secret = {0};
    const char *path = strchr(entry, '=') + 1;

    if (read_file(AT_FDCWD, path, SECRET_MAX, &secret) < 0)
        return fail(error,
                    "cannot read the secret %s (%m); it must be a file of at most 64K that "
                    "this user, or the broker, can read",
                    path);
    if (strlen(secret.data) < secret.size)
        return fail(error, "the secret %s holds a NUL byte; save it as UTF-8 text", path);

    /* Editors add these, and no secret means to have them. */
    buffer_drop(&secret, bom_size(secret.data, secret.size));
    while (secret.size > 0 && strchr("\r\n", secret.data[secret.size - 1]))
        secret.data[--secret.size] = '\0';
    strings_take(environment, format("%.*s%s", (int)(path - entry), entry, secret.data));
    return 0;
}

int box_environment(const struct tier *tier, const struct strings *extra,
                    struct strings *environment, struct error *error)
{
    size_t secret_bytes = 0;

    strings_extend(environment, strings_view(&tier->env));
    for (size_t i = 0; i < tier->secrets.count; i++) {
        if (add_secret(tier->secrets.items[i], environment, error) < 0)
            return -1;
        secret_bytes += strlen(environment->items[environment->count - 1]);
        if (secret_bytes > ENVIRONMENT_MAX)
            return fail(error, "a tier's secrets may hold at most 256K in all");
    }
    strings_extend(environment, strings_view(extra));
    return 0;
}

/* What the keeper is started with. */
struct keeper_args {
    const struct box *box;
    int stream;
};

static struct sbx_box describe(const struct keeper_args *keeper_args)
{
    const struct box *box = keeper_args->box;

    return (struct sbx_box){
        .size = sizeof(struct sbx_box),
        .id = box->id.text,
        .limits = &box->limits,
        .network = box->tier->network,
        .read_only = strings_view(&box->tier->read_only),
        .guest = format("%s/sbx-guest", plugin_folder()),
        .plugin_folder = plugin_folder(),
        .stream = keeper_args->stream,
        .idle_ms = box->idle_ms,
        .diagnosing = box->diagnosing,
    };
}

static struct plugin *load_backend(const struct box *box)
{
    struct error error;
    struct plugin *backend = plugin_load(box->policy, box->tier->backend, &error);

    if (backend && plugin_check_backend(backend, box->policy, box->tier, &box->limits, &error) == 0)
        return backend;
    step_send_text(FRAME_FAILED, error.text);
    return NULL;
}

static void keep(const void *context)
{
    const struct keeper_args *keeper_args = context;
    struct plugin *backend = load_backend(keeper_args->box);
    const struct sbx_box box = describe(keeper_args);
    struct frame frame;

    if (!backend)
        return;

    const struct sbx_plugin *calls = &backend->declared;
    if (keeper_args->box->unadmitted && !(calls->traits & SBX_OPEN_EARLY)) {
        if (!step_receive(&frame))
            return;
        step_begin(backend->self.name);
    }

    int status = calls->open(&backend->self, &box);
    if (status == 0)
        step_done(calls->traits);
    if (status == 0 && calls->relay) {
        if (keeper_args->box->unadmitted && calls->traits & SBX_OPEN_EARLY)
            step_receive(&frame);
        step_allow_until_hangup();
        status = calls->relay(&backend->self, &box);
    }
    if (status != 0)
        step_send_text(FRAME_FAILED, plugin_failure(backend));
    close(box.stream);
    while (status == 0 && step_receive(&frame))
        continue;

    step_begin(backend->self.name);
    spawn_end();
    step_done(0);
    if (calls->close)
        calls->close(&backend->self, &box);
}

static void sweep(const void *context)
{
    const struct keeper_args *keeper_args = context;
    struct plugin *backend = load_backend(keeper_args->box);
    const struct sbx_box box = describe(keeper_args);

    if (backend && backend->declared.close)
        backend->declared.close(&backend->self, &box);
}

int box_open(struct box *box, struct error *error)
{
    int ends[2];

    if (id_make(&box->id, error) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot make the box's stream: %m");
    box->stream = ends[0];

    cleanup_close int theirs = ends[1];
    return keeper_start(&box->keeper, keep, &(struct keeper_args){box, theirs}, theirs, error);
}

void box_admit(struct box *box)
{
    cleanup_buffer struct buffer word = {0};

    /* A keeper that has gone has left its reason, which the exchange will hear. */
    frame_add(&word, FRAME_GO, NULL, 0);
    send(box->keeper.control, word.data, word.size, MSG_NOSIGNAL);
}

void box_begin(struct box *box, struct exchange *exchange)
{
    if (box->set_up)
        return;
    box->set_up = true;

    size_t start = frame_begin(&exchange->out, FRAME_SETUP);
    put_number(&exchange->out, PROTOCOL_VERSION);
    put_limits(&exchange->out, &box->limits);
    put_number(&exchange->out, box->diagnosing);
    put_texts(&exchange->out, strings_view(&box->environment));
    frame_end(&exchange->out, start);
}

struct dealing {
    struct box *box;
    struct exchange *exchange;
    struct report *report;
    int64_t opening_since;
};

static void pass_note(void *sink, const struct frame *note)
{
    struct error ignored;

    ((struct sink *)sink)->take(sink, note, &ignored);
}

/* How long after `wall` the guest's account may take to begin. */
static int64_t grace(const struct box *box)
{
    return (box->traits & SBX_REMOTE ? 5 : 3) * SECOND;
}

static int hear_keeper(void *context, struct error *error)
{
    struct dealing *dealing = context;
    struct box *box = dealing->box;
    int state;

    while ((state = keeper_hear(&box->keeper, error)) == KEEPER_DONE) {
        box->opened = true;
        box->traits = box->keeper.answer;
        if (!dealing->report->started)
            dealing->exchange->deadline += now() - dealing->opening_since - NOT_YET;
    }
    if (!dealing->report->started)
        dealing->exchange->deadline = MAX(dealing->exchange->deadline, box->keeper.allowed_until);
    return state < 0 ? -1 : 0;
}

static int hear_guest(void *context, struct frame *frame, struct error *error)
{
    struct dealing *dealing = context;
    struct report *report = dealing->report;

    if (frame->type == FRAME_STARTED && !report->started)
        dealing->exchange->deadline =
            now() + (int64_t)report->limits->wall_ms * MILLISECOND + grace(dealing->box);
    return report_take(report, frame, error);
}

static int explain_break(struct box *box, struct error *error)
{
    int state = KEEPER_DONE;

    /* Hanging up makes the keeper answer once more, after the box's last words on stderr. */
    if (!box->opened)
        state = keeper_await(&box->keeper, -1, error);
    close_fd(&box->stream);
    shutdown(box->keeper.control, SHUT_WR);
    if (state != KEEPER_DONE || keeper_await(&box->keeper, -1, error) != KEEPER_DONE)
        return -1;
    error_set(error, "the box ended without a result; if this repeats, run `sbx doctor`");
    keeper_quote(&box->keeper, error);
    return -1;
}

int box_exchange(struct box *box, struct exchange *exchange, struct report *report,
                 struct error *error)
{
    struct dealing dealing = {box, exchange, report, now()};

    box->keeper.note = report->sink ? pass_note : NULL;
    box->keeper.note_context = report->sink;
    exchange->stream = box->stream;
    exchange->take = hear_guest;
    exchange->side = box->keeper.control;
    exchange->hear_side = hear_keeper;
    exchange->context = &dealing;
    exchange->deadline = now() + (report->warming ? WARMING_SECONDS : STEP_SECONDS) * SECOND +
                         (box->opened ? 0 : NOT_YET);

    switch (exchange_run(exchange, error)) {
    case EXCHANGE_COMPLETE:
        /* The guest can be quicker than the keeper, whose answer says how to close. */
        if (!box->opened && keeper_await(&box->keeper, exchange->cancel, error) != KEEPER_DONE)
            return -1;
        box->traits = box->keeper.answer;
        box->opened = true;
        return 0;
    case EXCHANGE_BROKE:
        return explain_break(box, error);
    case EXCHANGE_EXPIRED:
        keeper_abandon(&box->keeper);
        return fail(error, "the backend `%s` stopped answering %s; `sbx doctor` may show why",
                    box->tier->backend->name,
                    report->started ? "while the program ran" : "before the program started");
    default:
        return -1;
    }
}

void box_close(struct box *box)
{
    struct error ignored;
    pid_t pid = box->keeper.pid;
    bool died = box->keeper.died;

    close_fd(&box->stream);
    keeper_release(&box->keeper);
    if (died) {
        keeper_start(&box->keeper, sweep, &(struct keeper_args){box, -1}, -1, &ignored);
        keeper_release(&box->keeper);
    } else if (pid > 0 && box->traits & SBX_AWAIT_CLOSE) {
        waitpid(pid, NULL, 0);
    }
    strings_free(&box->environment);
    *box = (struct box)NO_BOX;
}
