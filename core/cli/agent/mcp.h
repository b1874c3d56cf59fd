/* The dialect of `sbx mcp`: the Model Context Protocol, with a handshake or stateless. */
#pragma once

#include "cli/agent/server.h"

struct mcp {
    struct server server;
    bool shook_hands;
};

/* For the server within a struct mcp. */
extern const struct dialect mcp_dialect;
