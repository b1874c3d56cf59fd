/* The messages of `sbx mcp`. */
#include "cli/agent/mcp.h"
#include "dialect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mcp one = {{&mcp_dialect}}, other = one;

    fuzz_dialect(&one.server, &other.server, data, size);
    return 0;
}
