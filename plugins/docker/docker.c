/* sbx_docker.so: the engine client, speaking Docker's dialect. */
#include "shared/engine/engine.h"

const struct sbx_plugin sbx_plugin = {
    ENGINE_BACKEND,
    .name = "docker",
    .summary = "a hardened Docker container for each run",
};
