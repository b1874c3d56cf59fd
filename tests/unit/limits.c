#include "unit.h"

#include "policy/limits.h"

static const struct {
    const char *name, *text;
    uint64_t value;
    const char *complaint;
} spellings[] = {
    {"memory", "256M", 256 * MIB},
    {"memory", "256m", 256 * MIB},
    {"memory", " 256 MB ", 256 * MIB},
    {"memory", "256MiB", 256 * MIB},
    {"memory", "1.5g", 1536 * MIB},
    {"wall", "500ms", 500},
    {"wall", "2 MIN", 120000},
    {"wall", "2m", 120000},
    {"wall", "2.5", 2500},
    {"cpus", "0.5", 500},
    {"processes", "128", 128},
    {"memory", "256", .complaint = "needs a unit"},
    {"memory", "0M", .complaint = "zero never means unlimited"},
    {"memory", "-1G", .complaint = "cannot be"},
    {"memory", "1,5G", .complaint = "cannot be"},
    {"memory", "256 M B", .complaint = "cannot be"},
    {"memory", "99999999999999999999G", .complaint = "must be from 8M to 16T"},
    {"wall", "0", .complaint = "zero never means unlimited"},
    {"wall", "1e3", .complaint = "cannot be"},
    {"wall", "0x10", .complaint = "cannot be"},
    {"wall", "inf", .complaint = "cannot be"},
    {"wall", "", .complaint = "cannot be"},
    {"processes", "1.5", .complaint = "cannot be"},
    {"memroy", "1G", .complaint = "did you mean `memory`?"},
};

START_TEST(spelling)
{
    struct sbx_limits limits = {0};
    struct error error;
    int status = limit_parse(&limits, spellings[_i].name, spellings[_i].text, &error);

    ck_assert_int_eq(status, spellings[_i].complaint ? -1 : 0);
    if (status < 0)
        assert_contains(error.text, spellings[_i].complaint);
    else
        ck_assert_uint_eq(limit_get(&limits, limit_find(spellings[_i].name, &error)),
                          spellings[_i].value);
}
END_TEST

START_TEST(what_is_printed_reads_back)
{
    uint64_t seed = 4;
    struct error error;

    for (int i = 0; i < 2000; i++) {
        struct sbx_limits read = {0},
                          limits = {
                              .wall_ms = 1 + next_random(&seed) % 1000000,
                              .cpu_time_ms = (uint64_t)1000 * (1 + next_random(&seed) % 8000),
                              .memory_bytes = 8 * MIB + next_random(&seed),
                              .processes = 1 + next_random(&seed) % 1000000,
                              .disk_bytes = MIB << next_random(&seed) % 24,
                              .output_bytes = 1 + next_random(&seed),
                              .millicpus = 10 + next_random(&seed) % 64000,
                          };

        for (int limit = 0; limit < LIMITS; limit++) {
            limit_parse(&read, limit_names[limit], limit_format(&limits, limit).text, &error);
            ck_assert_uint_eq(limit_get(&read, limit), limit_get(&limits, limit));
        }
    }
}
END_TEST

START_TEST(limits_only_go_down)
{
    struct sbx_limits limits = default_limits;
    struct error error;

    ck_assert_int_eq(
        limits_lower(&limits,
                     &(struct sbx_limits){.wall_ms = 5, .millicpus = 1000, .files = UINT64_MAX},
                     &error),
        0);
    ck_assert(limits.wall_ms == 5 && limits.millicpus == 1000 &&
              limits.files == default_limits.files);
    ck_assert_int_eq(limits_lower(&limits, &(struct sbx_limits){.wall_ms = 6}, &error), -1);
    ck_assert_int_eq(limits_lower(&limits, &(struct sbx_limits){.cpu_time_ms = UINT64_MAX}, &error),
                     -1);
}
END_TEST

void add_limits_tests(TCase *tests)
{
    tcase_add_loop_test(tests, spelling, 0, COUNT(spellings));
    tcase_add_test(tests, what_is_printed_reads_back);
    tcase_add_test(tests, limits_only_go_down);
}
