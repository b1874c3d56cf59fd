#include "audit/record.h"

#include "common/json.h"

#include <check.h>
#include <limits.h>

static const struct sbx_caller caller = {.uid = UINT_MAX, .gid = UINT_MAX, .pid = INT_MAX};
static const struct sbx_limits limits = {0,         INT64_MAX, INT64_MAX, INT64_MAX,
                                         INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
static const char *const no_args[] = {NULL};
static const struct sbx_run plain = {
    .id = "0", .caller = &caller, .limits = &limits, .args = no_args};

static json_object *parsed(const struct buffer *line)
{
    struct error error;

    for (size_t i = 0; i < line->size - 1; i++)
        if (line->data[i] < ' ' || line->data[i] > '~')
            ck_abort_msg("byte %zu is not printable", i);
    ck_assert_int_eq(line->data[line->size - 1], '\n');

    json_object *record = json_parse(line->data, line->size - 1, &error);
    ck_assert_msg(record, "%s", error.text);
    return record;
}

START_TEST(time_agrees_with_libc)
{
    /* The step is short of a day, so it meets every date, and 2100 is no leap year. */
    for (time_t second = 0; second < 4200000000; second += 86399) {
        cleanup_buffer struct buffer line = {0};
        char expected[64];

        strftime(expected, sizeof expected, "\"%Y-%m-%dT%H:%M:%S.000012Z\"", gmtime(&second));
        record_start(&line, &plain, (struct timespec){second, 12999}, false);
        if (!strstr(line.data, expected))
            ck_abort_msg("%s lacks %s", line.data, expected);
    }
}
END_TEST

START_TEST(every_size_of_character_comes_back)
{
    static const char code[] = "\0\t\n\r\"\\/\x1b\x7f\xc2\x85\xdf\xbf\xe0\xa0\x80\xe2\x80\xa8"
                               "\xef\xbf\xbf\xf0\x90\x80\x80\xf4\x8f\xbf\xbf";
    cleanup_buffer struct buffer line = {0};
    struct sbx_run run = plain;

    run.code = code;
    run.code_size = sizeof code - 1;
    record_start(&line, &run, (struct timespec){0}, true);

    cleanup_json json_object *record = parsed(&line);
    json_object *found = json_member(record, "code", json_type_string);
    ck_assert_int_eq(json_object_get_string_len(found), run.code_size);
    ck_assert_mem_eq(json_object_get_string(found), code, run.code_size);
}
END_TEST

START_TEST(the_longest_end_fits_its_room)
{
    static char junk[64 * KIB], name[64 * KIB];
    static const char *const hit[] = {"wall", "cpu_time", "memory", "processes",
                                      "disk", "output",   "cpus",   NULL};
    cleanup_buffer struct buffer line = {0};

    /* The policy's names need no escapes. The language and the message are the caller's doing. */
    memset(junk, 0xff, sizeof junk - 1);
    memset(name, 'n', sizeof name - 1);
    record_end(&line,
               &(struct sbx_run){0, name, &caller, name, name, &limits, junk, junk, SSIZE_MAX},
               (struct timespec){0},
               &(struct sbx_outcome){0, name, junk, name, INT_MAX, INT_MAX, hit, INT64_MAX,
                                     INT64_MAX, INT64_MAX});
    json_object_put(parsed(&line));
    ck_assert_uint_lt(line.size, END_RECORD_MAX);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("audit records");
    TCase *cases = tcase_create("all");
    SRunner *runner = srunner_create(suite);

    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, time_agrees_with_libc);
    tcase_add_test(cases, every_size_of_character_comes_back);
    tcase_add_test(cases, the_longest_end_fits_its_room);
    suite_add_tcase(suite, cases);
    srunner_run_all(runner, CK_NORMAL);

    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed > 0;
}
