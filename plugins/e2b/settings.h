/* The plugin's options, judged, and the API key that they lead to. */
#pragma once

#include "common/base.h"

#include <sbx/plugin.h>

struct settings {
    const char *template;
    const char *domain;
    const char *ca_file;  /* or NULL */
    const char *key_file; /* or NULL, and then the key is in key_variable */
    const char *key_variable;
    char *api_url;
    char *sandbox_url; /* or NULL, and then it follows from the domain */
    int64_t patience;  /* both in microseconds */
    int64_t grace;
    char *key; /* NULL until settings_load_key() */
};

extern const struct sbx_option settings_options[];

int settings_read(struct sbx_instance *self, struct settings *settings, struct error *error);
int settings_load_key(struct settings *settings, struct error *error);

/* The name of the file or the variable that holds the key. */
const char *settings_key_source(const struct settings *settings);

void settings_free(struct settings *settings);
#define cleanup_settings CLEANUP(settings_free)
