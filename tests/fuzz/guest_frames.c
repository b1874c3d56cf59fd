/* Whatever a guest sends, the result keeps to the limits and is valid JSON. */
#include "cli/capture.h"
#include "run/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct sbx_limits limits = {.output_bytes = 64, .disk_bytes = 256, .files = 4};
    cleanup_capture struct capture capture = capture_new();
    cleanup_buffer struct buffer in = {0};
    struct report report = {.limits = &limits, .returns = RETURN_CONTENTS, .sink = &capture.sink};
    struct result result = NO_RESULT;
    struct frame frame;
    struct error error;
    int status = 0;

    buffer_add(&in, data, size);
    while (status == 0 && frame_next(&in, &frame) > 0)
        status = report_take(&report, &frame, &error);
    if (status > 0)
        result_judge(&result, &report.ending, &limits);
    else if (status < 0)
        result_fail(&result, &error);

    cleanup_json json_object *json = result_json(&result, &capture, NULL);
    const char *line = json_line(json);
    cleanup_json json_object *again = json_parse(line, strlen(line), &error);
    if (!again || capture_file(&capture, limits.files) ||
        capture.kept_bytes >
            limits.disk_bytes + 2 * (limits.output_bytes + strlen(TRUNCATION_MARK)) ||
        (result.exit_code == 0 && result.status != STATUS_EXITED))
        abort();
    return 0;
}
