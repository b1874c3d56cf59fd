#include "e2b/settings.h"

#include "common/io.h"
#include "common/text.h"
#include "e2b/address.h"

#include <ctype.h>
#include <fcntl.h>

#define KEY_PREFIX "e2b_"
#define LONGEST_KEY (4 * KIB)
#define LONGEST_WAIT 3600

const struct sbx_option settings_options[] = {
    {"template", SBX_TEXT, .fallback = "base", .help = "the template's ID or alias"},
    {"api_key_file", SBX_TEXT, .help = "a file that holds the API key"},
    {"api_key_env", SBX_TEXT, .fallback = "E2B_API_KEY",
     .help = "the variable that holds the key, if api_key_file is unset"},
    {"domain", SBX_TEXT, .fallback = HOSTED_DOMAIN, .help = "the domain of the E2B installation"},
    {"api_url", SBX_TEXT, .help = "the control plane, in place of https://api.DOMAIN"},
    {"sandbox_url", SBX_TEXT, .help = "the proxy to sandboxes, in place of one under DOMAIN"},
    {"ca_file", SBX_TEXT, .help = "certificates to trust in place of the system's"},
    {"patience", SBX_NUMBER, .fallback = "60", .help = "seconds to wait for E2B to answer"},
    {"grace", SBX_NUMBER, .fallback = "20",
     .help = "seconds past `wall` at which E2B ends the sandbox by itself"},
    {NULL},
};

static int read_url(struct sbx_instance *self, const char *option, char **url, struct error *error)
{
    const char *text = self->host->text(self, option);

    if (text && !(*url = address_base(text, error)))
        return fail_within(error, "`%s` is refused", option);
    return 0;
}

static int read_addresses(struct sbx_instance *self, struct settings *settings, struct error *error)
{
    settings->domain = self->host->text(self, "domain");
    if (!address_is_domain(settings->domain))
        return fail(error, "`domain` must be a bare name such as " HOSTED_DOMAIN
                           "; a URL belongs in `api_url` and `sandbox_url`");
    if (read_url(self, "api_url", &settings->api_url, error) < 0 ||
        read_url(self, "sandbox_url", &settings->sandbox_url, error) < 0)
        return -1;

    cleanup_free char *usual = address_of_api(settings->domain);

    if (!settings->api_url)
        settings->api_url = must(strdup(usual));
    else if (!equal(settings->api_url, usual) && !settings->sandbox_url &&
             equal(settings->domain, HOSTED_DOMAIN))
        return fail(error, "`api_url` names your own E2B, but programs would go to the hosted "
                           "one; set `domain` or `sandbox_url` as well");
    return 0;
}

static int read_path(struct sbx_instance *self, const char *option, const char **path,
                     struct error *error)
{
    *path = self->host->text(self, option);
    if (*path && **path != '/')
        return fail(error, "`%s` must be an absolute path", option);
    return 0;
}

static int read_seconds(struct sbx_instance *self, const char *option, int64_t *time,
                        struct error *error)
{
    int64_t seconds = self->host->number(self, option);

    if (seconds < 2 || seconds > LONGEST_WAIT)
        return fail(error, "`%s` must be from 2 to %d seconds", option, LONGEST_WAIT);
    *time = seconds * SECOND;
    return 0;
}

/* A key pasted here would be printed by `sbx check`. */
static bool is_variable_name(const char *text)
{
    if (starts_with(text, KEY_PREFIX) && strspn(text + strlen(KEY_PREFIX), "0123456789abcdef") > 8)
        return false;
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    return *text != '\0';
}

int settings_read(struct sbx_instance *self, struct settings *settings, struct error *error)
{
    settings->template = self->host->text(self, "template");
    settings->key_variable = self->host->text(self, "api_key_env");
    if (*settings->template == '\0')
        return fail(error, "`template` is empty; name one, such as \"base\"");
    if (!is_variable_name(settings->key_variable))
        return fail(error, "`api_key_env` must be the name of a variable, not the key itself");
    if (read_addresses(self, settings, error) < 0 ||
        read_path(self, "api_key_file", &settings->key_file, error) < 0 ||
        read_path(self, "ca_file", &settings->ca_file, error) < 0 ||
        read_seconds(self, "patience", &settings->patience, error) < 0)
        return -1;
    return read_seconds(self, "grace", &settings->grace, error);
}

const char *settings_key_source(const struct settings *settings)
{
    return settings->key_file ? settings->key_file : settings->key_variable;
}

int settings_load_key(struct settings *settings, struct error *error)
{
    const char *source = settings_key_source(settings);
    cleanup_buffer struct buffer key = {0};

    if (!settings->key_file) {
        const char *value = getenv(source);

        buffer_printf(&key, "%s", value ? value : "");
    } else if (read_file(AT_FDCWD, source, LONGEST_KEY, &key) < 0) {
        return fail(error, "cannot read the E2B API key from %s: %m; check `api_key_file`", source);
    }

    buffer_drop(&key, bom_size(key.data, key.size));
    buffer_drop(&key, strspn(buffer_text(&key), " \t\r\n"));
    size_t length = key.size;
    while (length > 0 && isspace((unsigned char)key.data[length - 1]))
        length--;

    if (length == 0)
        return fail(error, "there is no E2B API key; put one in %s%s", source,
                    settings->key_file ? "" : ", or name a file with `api_key_file`");
    for (size_t i = 0; i < length; i++)
        if (!isgraph((unsigned char)key.data[i]))
            return fail(error, "%s must hold the E2B API key alone, as one word of ASCII", source);
    settings->key = must(strndup(key.data, length));
    return 0;
}

void settings_free(struct settings *settings)
{
    free(settings->api_url);
    free(settings->sandbox_url);
    free(settings->key);
    *settings = (struct settings){0};
}
