#include "unit.h"

#include "broker/message.h"
#include "run/report.h"

static const struct sbx_limits limits = {.output_bytes = 4, .disk_bytes = 10, .files = 2};

/* Gives what the last frame gave. */
static int hear(struct buffer *frames)
{
    struct report report = {.limits = &limits, .returns = RETURN_CONTENTS};
    struct frame frame;
    struct error error;
    int status = 0;

    while (status == 0 && frame_next(frames, &frame) > 0)
        status = report_take(&report, &frame, &error);
    buffer_free(frames);
    return status;
}

static const struct {
    struct file_header file;
    size_t data;
    int files, verdict;
} returns[] = {
    {{FILE_PLAIN, 5, "a/b"}, 5, 2, 1},
    {{FILE_PLAIN, 6, "a/b"}, 6, 2, -1},
    {{FILE_PLAIN, 0, "a"}, 0, 3, -1},
    {{FILE_PLAIN, 5, "a"}, 4, 1, -1},
    {{FILE_PLAIN, 5, "a"}, 6, 1, -1},
    {{FILE_PLAIN, UINT64_MAX, "a"}, 0, 1, -1},
    {{FILE_PLAIN, 0, "../a"}, 0, 1, -1},
    {{FILE_PLAIN, 0, "/a"}, 0, 1, -1},
    {{FILE_LINK, 0, "a", "/etc/passwd"}, 0, 1, -1},
};

START_TEST(returned_files_are_checked)
{
    struct buffer frames = {0};

    frame_add(&frames, FRAME_STARTED, NULL, 0);
    for (int i = 0; i < returns[_i].files; i++) {
        send_file_header(&frames, &returns[_i].file);
        if (returns[_i].data)
            frame_add(&frames, FRAME_DATA, "123456", returns[_i].data);
    }
    send_ending(&frames, &(struct ending){0});
    ck_assert_int_eq(hear(&frames), returns[_i].verdict);
}
END_TEST

START_TEST(a_guest_cannot_flood_or_restart_its_clock)
{
    struct buffer frames = {0};

    frame_add(&frames, FRAME_STARTED, NULL, 0);
    frame_add(&frames, FRAME_STARTED, NULL, 0);
    ck_assert_int_eq(hear(&frames), -1);

    frame_add(&frames, FRAME_STARTED, NULL, 0);
    for (int i = 0; i < 7; i++)
        frame_add(&frames, FRAME_STDOUT, "1234", 4);
    ck_assert_int_eq(hear(&frames), -1);

    send_ending(&frames, &(struct ending){0});
    ck_assert_int_eq(hear(&frames), -1);
}
END_TEST

START_TEST(a_request_survives_being_split_at_every_byte)
{
    cleanup_job struct job sent = {.tier = "t", .name = "a.py", .limits.wall_ms = 7};
    cleanup_arrival struct arrival arrival = {0};
    cleanup_buffer struct buffer frames = {0};
    struct error error;

    buffer_add(&sent.code, "a\0b", 3);
    strings_extend(&sent.args, (const char *[]){"", "two words", NULL});
    strings_add(&sent.env, "A=1");
    send_request(&frames, &sent);
    for (size_t i = 0; i < frames.size; i++) {
        ck_assert(!arrival.complete);
        buffer_add(&arrival.in, frames.data + i, 1);
        ck_assert_int_eq(arrival_take(&arrival, &error), 0);
    }
    ck_assert(arrival.complete && !arrival.job.language && arrival.job.limits.wall_ms == 7);
    ck_assert_mem_eq(arrival.job.code.data, "a\0b", 4);
    ck_assert_str_eq(arrival.job.args.items[1], "two words");
    ck_assert_str_eq(arrival.job.env.items[0], "A=1");
}
END_TEST

START_TEST(a_client_cannot_speak_to_the_guest)
{
    cleanup_arrival struct arrival arrival = {0};
    cleanup_buffer struct buffer out = {0};
    struct error error;

    arrival_feed(&arrival, -1);
    frame_add(&arrival.in, FRAME_START, "x", 1);
    ck_assert_int_eq(arrival.feed.fill(&arrival.feed, &out, &error), -1);
    ck_assert_uint_eq(out.size, 0);
}
END_TEST

void add_wire_tests(TCase *tests)
{
    tcase_add_loop_test(tests, returned_files_are_checked, 0, COUNT(returns));
    tcase_add_test(tests, a_guest_cannot_flood_or_restart_its_clock);
    tcase_add_test(tests, a_request_survives_being_split_at_every_byte);
    tcase_add_test(tests, a_client_cannot_speak_to_the_guest);
}
