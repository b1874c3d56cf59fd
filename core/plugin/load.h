/* Loading a plugin, in a keeper. Nothing is unloaded or freed: the process ends with the run. */
#pragma once

#include "policy/policy.h"

struct plugin {
    struct sbx_instance self;   /* first, so that the host's functions can find the rest */
    struct sbx_plugin declared; /* zero beyond what an older plugin knew of */
    char *path;
    enum trust trust;
    const config_setting_t *options; /* or NULL */
    struct error error;              /* from host->error() */
};

extern const struct sbx_host plugin_host;

/* Checks the file and its descriptor. */
struct plugin *plugin_open(const char *module, enum trust trust, struct error *error);

/* The same for an entry of the policy, and checks its options. */
struct plugin *plugin_load(const struct policy *policy, const struct instance *instance,
                           struct error *error);

/* Fails unless the plugin can be the tier's backend and hold `limits`, or be in its stack. */
int plugin_check_backend(const struct plugin *plugin, const struct policy *policy,
                         const struct tier *tier, const struct sbx_limits *limits,
                         struct error *error);
int plugin_check_stack(const struct plugin *plugin, const struct policy *policy,
                       const struct tier *tier, struct error *error);

/* Why a callback failed. */
const char *plugin_failure(const struct plugin *plugin);

/* Adds the names of what is in a set of SBX_WALL, SBX_READ_ONLY and the like. */
void enforcement_list(uint64_t set, struct strings *names);
