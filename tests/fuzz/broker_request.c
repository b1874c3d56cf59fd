/* Whatever a client sends, no limit rises, and only files and stdin reach the guest. */
#include "broker/connection.h"
#include "run/job.h"
#include "run/result.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void pass_on_the_rest(struct source *source)
{
    cleanup_buffer struct buffer out = {0};
    enum source_state state;
    struct frame frame;
    struct error error;

    do
        state = source->fill(source, &out, &error);
    while (state == SOURCE_MORE || state == SOURCE_FILES_ENDED);
    while (frame_next(&out, &frame) > 0) {
        struct file_header file;

        if (frame.type == FRAME_FILE)
            take_file_header(&frame, &file);
        else if (frame.type != FRAME_DATA && frame.type != FRAME_STDIN)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_connection struct connection connection = connection_new(-1, NEVER);
    struct sbx_limits limits = default_limits;
    struct route route;
    struct error error;

    /* The same bytes, as a client would read them from a broker. */
    take_result(&(struct frame){FRAME_RESULT, (const char *)data, size}, &(struct result)NO_RESULT);

    buffer_add(&connection.in, data, size);

    int routed = peek_route(&connection.in, &route);
    if (connection_take_job(&connection, &error) <= 0)
        return 0;

    /* The broker counts the run against the tier that the worker then uses. */
    if (routed != 1 || !equal(route.tier, connection.job.tier ?: ""))
        abort();
    job_check(&connection.job, &error);
    job_clean_code(&connection.job, &error);
    limits_lower(&limits, &connection.job.limits, &error);
    for (int limit = 0; limit < LIMITS; limit++)
        if (limit_get(&default_limits, limit) &&
            limit_get(&limits, limit) - 1 >= limit_get(&default_limits, limit))
            abort();
    pass_on_the_rest(&connection.source);
    return 0;
}
