/* Whatever a client sends, no limit rises, and only files and stdin reach the guest. */
#include "broker/message.h"
#include "run/result.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void pass_on_the_rest(struct arrival *arrival)
{
    cleanup_buffer struct buffer out = {0};
    struct frame frame;
    struct error error;
    int state;

    arrival_feed(arrival, -1);
    do
        state = arrival->feed.fill(&arrival->feed, &out, &error);
    while (state == FEED_MORE || state == FEED_FILES_ENDED);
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
    cleanup_arrival struct arrival arrival = {0};
    struct sbx_limits limits = default_limits;
    struct error error;

    /* The same bytes, as a client would read them from a broker. */
    take_result(&(struct frame){FRAME_RESULT, (const char *)data, size}, &(struct result)NO_RESULT);

    buffer_add(&arrival.in, data, size);
    if (arrival_take(&arrival, &error) < 0 || !arrival.complete)
        return 0;
    job_check(&arrival.job, &error);
    job_clean_code(&arrival.job, &error);
    limits_lower(&limits, &arrival.job.limits, &error);
    for (int limit = 0; limit < LIMITS; limit++)
        if (limit_get(&default_limits, limit) &&
            limit_get(&limits, limit) - 1 >= limit_get(&default_limits, limit))
            abort();
    pass_on_the_rest(&arrival);
    return 0;
}
