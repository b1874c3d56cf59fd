/* The lines of `sbx batch`. */
#include "cli/agent/batch.h"
#include "dialect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct server one = {&batch_dialect}, other = one;

    fuzz_dialect(&one, &other, data, size);
    return 0;
}
