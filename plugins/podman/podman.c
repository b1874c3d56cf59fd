/* sbx_podman.so: the engine client, speaking Podman's dialect. */
#include "shared/engine/engine.h"

const struct sbx_plugin sbx_plugin = {
    ENGINE_BACKEND,
    .name = "podman",
    .summary = "a hardened Podman container for each run",
};
