/* Addresses are tested here, where no connection can be made. */
#include "e2b/address.h"

#include <check.h>

static const struct {
    const char *url, *base;
} accepted[] = {
    {"https://api.example.test", "https://api.example.test"},
    {"HTTPS://api.example.test:8443/e2b//", "https://api.example.test:8443/e2b"},
    {"http://127.0.0.1:3000/", "http://127.0.0.1:3000"},
    {"http://127.8.9.10", "http://127.8.9.10"},
    {"http://localhost:3000", "http://localhost:3000"},
    {"http://[::1]:3000", "http://[::1]:3000"},
};

static const struct {
    const char *url, *reason;
} refused[] = {
    {"", "not a URL"},
    {"api.example.test", "not a URL"},
    {"https://api.example.test/\r\nHost: other", "not a URL"},
    {"ftp://127.0.0.1", "https://"},
    {"file:///etc/hosts", "https://"},
    {"http://example.test", "only to loopback"},
    {"http://192.0.2.1", "only to loopback"},
    {"http://127.0.0.1.example.test", "only to loopback"},
    {"http://localhost.example.test", "only to loopback"},
    {"http://127.0.0.1@example.test", "only to loopback"},
    {"http://[2001:db8::1]", "only to loopback"},
    {"https://name:hunter2@example.test", "password"},
    {"https://example.test/?key=hunter2", "query"},
    {"https://example.test/#", "fragment"},
};

START_TEST(accepts_https_and_loopback)
{
    struct error error;
    cleanup_free char *base = address_base(accepted[_i].url, &error);

    ck_assert_pstr_eq(base, accepted[_i].base);
}
END_TEST

START_TEST(refuses_other_urls_without_repeating_them)
{
    struct error error;

    ck_assert_ptr_null(address_base(refused[_i].url, &error));
    ck_assert_msg(strstr(error.text, refused[_i].reason), "%s", error.text);
    ck_assert_ptr_null(strstr(error.text, "hunter2"));
}
END_TEST

START_TEST(derives_urls_as_the_sdk_does)
{
    cleanup_free char *api = address_of_api("example.test");
    cleanup_free char *hosted = address_of_envd(HOSTED_DOMAIN, "i123");
    cleanup_free char *own = address_of_envd("example.test:8443", "i123");

    ck_assert_str_eq(api, "https://api.example.test");
    ck_assert_str_eq(hosted, "https://sandbox.e2b.app");
    ck_assert_str_eq(own, "https://49983-i123.example.test:8443");
}
END_TEST

START_TEST(names_cannot_change_the_shape_of_a_url)
{
    static const char *const bad[] = {"", ".", "a/b", "a@b", "a?b", "a#b", "a b", "a:", "a:1/b"};

    for (size_t i = 0; i < COUNT(bad); i++)
        ck_assert_msg(!address_is_domain(bad[i]) && !address_is_label(bad[i]), "%s", bad[i]);
    ck_assert(address_is_domain("eu-1.example.test:443"));
    ck_assert(address_is_label("i0abc"));
    ck_assert(!address_is_label("a.b"));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("e2b");
    TCase *cases = tcase_create("addresses");

    tcase_add_loop_test(cases, accepts_https_and_loopback, 0, COUNT(accepted));
    tcase_add_loop_test(cases, refuses_other_urls_without_repeating_them, 0, COUNT(refused));
    tcase_add_test(cases, derives_urls_as_the_sdk_does);
    tcase_add_test(cases, names_cannot_change_the_shape_of_a_url);
    suite_add_tcase(suite, cases);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
