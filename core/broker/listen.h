#pragma once

#include "common/base.h"

/* The broker's listening socket: the one that systemd passed, or a new one at `path`. */
int broker_listen(const char *path, struct error *error);
