/* The e2b backend: a fresh Firecracker microVM for each run, with sbx-jail inside it. */
#include "common/text.h"
#include "e2b/jail.h"

struct state {
    struct settings settings;
    struct http_client client; /* one for both planes, so that their requests overlap */
    struct sandbox sandbox;
    struct jail jail;
};

/* The start of a secret counts too, since quotations are cut to length. */
static void blot_out(char *text, const char *secret)
{
    for (; secret && *text; text++) {
        size_t same = 0;

        while (secret[same] && text[same] == secret[same])
            same++;
        if (same >= MIN(strlen(secret), 8))
            memset(text, '*', same);
    }
}

/* Messages quote servers, which may repeat what they were sent. */
static int report(struct sbx_instance *self, struct error *error)
{
    const struct state *state = self->state;

    blot_out(error->text, state->settings.key);
    blot_out(error->text, state->sandbox.token);
    make_printable(error->text);
    return self->host->error(self, "%s", error->text);
}

/* Allows for this many exchanges that each take all of `patience`, and for finding out why. */
static void allow_for(struct sbx_instance *self, unsigned exchanges)
{
    const struct state *state = self->state;

    self->host->allow(self, exchanges * (unsigned)(state->settings.patience / SECOND) + 5);
}

static int prepare(struct sbx_instance *self, const struct sbx_box *box, struct error *error)
{
    struct state *state = self->state = must(calloc(1, sizeof *state));

    state->sandbox = (struct sandbox){
        .api = {.settings = &state->settings, .client = &state->client, .stream = box->stream},
        .box = box,
    };
    state->jail = (struct jail){.self = self, .sandbox = &state->sandbox};
    if (settings_read(self, &state->settings, error) < 0)
        return -1;
    state->client.ca_file = state->settings.ca_file;
    return settings_load_key(&state->settings, error);
}

static int bring_up(struct sbx_instance *self, const struct sbx_box *box, struct error *error)
{
    struct state *state = self->state;

    if (jail_load(&state->jail, error) < 0)
        return -1;

    /* Creating is seen through even if sbx goes away, as the reply names what must be deleted. */
    allow_for(self, 2);
    if (sandbox_create(&state->sandbox, error) < 0)
        return -1;
    state->client.abandon_on = &box->stream;

    allow_for(self, 2);
    jail_begin(&state->jail);
    if (sandbox_vet(&state->sandbox, error) < 0)
        return -1;
    return jail_await(&state->jail, error);
}

static void give_notes(struct sbx_instance *self, const struct sbx_box *box)
{
    self->host->note(self, "network",
                     box->network ? "open outward only, from a network namespace in the VM"
                                  : "E2B's firewall, and a network namespace in the VM");
}

static int e2b_check(struct sbx_instance *self)
{
    cleanup_settings struct settings settings = {0};
    struct error error;

    if (settings_read(self, &settings, &error) < 0)
        return self->host->error(self, "%s", error.text);
    return 0;
}

static int e2b_open(struct sbx_instance *self, const struct sbx_box *box)
{
    struct error error;

    if (prepare(self, box, &error) < 0 || bring_up(self, box, &error) < 0)
        return report(self, &error);
    if (box->diagnosing)
        give_notes(self, box);
    return 0;
}

static int e2b_relay(struct sbx_instance *self, const struct sbx_box *box UNUSED)
{
    struct state *state = self->state;
    struct error error;

    return jail_relay(&state->jail, &error) < 0 ? report(self, &error) : 0;
}

static void e2b_close(struct sbx_instance *self, const struct sbx_box *box)
{
    struct error unused;

    /* With no state, the process that opened the box was lost, perhaps while it was creating. */
    if (!self->state && prepare(self, box, &unused) == 0)
        api_doubt(&((struct state *)self->state)->sandbox.api);

    struct state *state = self->state;

    /* The stream has hung up by now, and that must no longer cut requests short. */
    state->client.abandon_on = NULL;
    state->sandbox.api.stream = -1;

    allow_for(self, 4);
    jail_free(&state->jail);
    sandbox_delete(&state->sandbox);
    sandbox_free(&state->sandbox);
    http_client_free(&state->client);
    settings_free(&state->settings);
    free(state);
    self->state = NULL;
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(SBX_BACKEND),
    .name = "e2b",
    .summary = "a fresh Firecracker microVM from E2B",
    .options = settings_options,
    .enforces = SBX_GUEST_LIMITS | SBX_DISK | SBX_NETWORK_NONE | SBX_NETWORK_OPEN,
    .traits = SBX_REMOTE,
    .check = e2b_check,
    .open = e2b_open,
    .relay = e2b_relay,
    .close = e2b_close,
};
