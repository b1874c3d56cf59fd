#include "unit.h"

#include "policy/policy.h"

#define PLUGINS "plugins = { p = { module = \"p.so\"; }; };\n"

/* The keys go on line 3. */
#define TIER(keys) PLUGINS "tiers = { t = { backend = \"p\";\n" keys "\n}; };\n"
#define TOP(keys) PLUGINS "tiers = { t = { backend = \"p\"; }; };\n" keys

static struct policy *parse(const char *source, struct error *error)
{
    cleanup_buffer struct buffer text = {0};

    buffer_add(&text, source, strlen(source));
    return policy_parse("f", &text, error);
}

static const char *const mistakes[][2] = {
    {"", "f:1: the policy has no tiers"},
    {"\xff\xfe"
     "a",
     "f:1: the file is UTF-16"},
    {TIER("limits = { memroy = \"1G\"; };"), "f:3: unknown limit `memroy`; did you mean `memory`?"},
    {TIER("limit = { };"), "f:3: unknown key `limit`; did you mean `limits`?"},
    {TIER("memory = \"1G\";"), "f:3: `memory` is a limit; move it"},
    {TIER("limits = { memory = 256; };"), "f:3: `memory` needs a unit"},
    {TIER("limits = { memory = 256M; };"), "f:3: 256M is neither"},
    {TIER("limits = { wall = true; };"), "f:3: `wall` must be a string or a number"},
    {TIER("limits = [ 1 ];"), "f:3: `limits` must be a group"},
    {TIER("limits = { processes = 4294967297; };"), "f:3: 4294967297 is too large"},
    {TIER("limits = { processes = 0x100000001; };"), "f:3: 0x100000001 is neither"},
    {TIER("limits = { processes = 4294967296L; };"), "f:3: 4294967296L is neither"},
    {TIER("limits = { processes = 010; };"), "f:3: 010 could be read as octal"},
    {TIER("network = true;"), "f:3: `network` must be \"none\" or \"open\""},
    {TIER("network = \"non\\x00e\";"), "f:3: a string cannot hold"},
    {TIER("network = 'none';"), "f:3: single quotes"},
    {TIER("network = \xe2\x80\x9cnone\xe2\x80\x9d;"), "f:3: curly quotes"},
    {TIER("backend = \"p\";"), "f:3: duplicate setting name"},
    {TIER("stack = [ \"p\" \"p\" ];"), "f:3: two strings with nothing between"},
    {TIER("stack = [ \"q\" ];"), "f:3: unknown plugin `q`"},
    {TIER("stack = \"p\";"), "f:3: `stack` must be a list of strings"},
    {TIER("stack = [ \"p\" );"), "f:3: this `)` does not match"},
    {TIER("read_only = [ \"data\" ];"), "f:3: `read_only` needs absolute paths"},
    {TIER("read_only = [ \"/a/../proc\" ];"), "f:3: `read_only` needs absolute paths"},
    {TIER("read_only = [ \"/\" ];"), "f:3: the box has its own /"},
    {TIER("env = { A = 1; };"), "f:3: `A` must be a string"},
    {TIER("env = { A-B = \"\"; };"), "f:3: `A-B` is no variable name"},
    {TIER("secrets = { A = \"hunter2\"; };"), "f:3: `A` must be the absolute path"},
    {TIER("pool = { size = 0; };"), "f:3: `size` must be a whole number from 1"},
    {TIER("pool = { size = 1; preload = [ \"os; x\" ]; };"), "f:3: `preload` takes module names"},
    {TIER("pool = { size = 1; language = \"pyhton\"; };"), "did you mean `python`?"},
    {TOP("/* broker = {};"), "f:3: this comment is never closed"},
    {TOP("\" broker = {};"), "f:3: a string is not closed"},
    {TOP("@include \"/\""), "f:3: @include is not allowed"},
    {TOP("broker = {\n\n"), "f:3: this `{` is never closed"},
    {TOP("broker = { };"), "f:3: `broker` lacks `socket`"},
    {TOP("default_tier = \"u\";"), "f:3: unknown tier `u`"},
    {TOP("a = (((((((((((((((((1)))))))))))))))));"), "f:3: brackets nest deeper"},
    {TOP("languages = { r = { command = [ \"r\" ]; }; };"), "f:3: `command` needs \"{program}\""},
    {PLUGINS "tiers = { a = { backend = \"p\"; }; b = { backend = \"p\"; }; };",
     "lacks `default_tier`"},
};

START_TEST(mistake)
{
    struct error error;

    ck_assert_ptr_null(parse(mistakes[_i][0], &error));
    assert_contains(error.text, mistakes[_i][1]);
}
END_TEST

static const char *const variants[] = {
    TIER("limits = { memory = \"1G\"; }; read_only = [ \"/é a\" ];"),
    "\xef\xbb\xbf" TIER("limits = { memory = \"1 gb\"; };\r\nread_only = [ \"/é a/\", ];\r"),
    TIER("# a comment\rlimits\t:\t{ memory\xc2\xa0= \"1024M\", }, read_only = ( \"/é a\" /* \" */, "
         ")"),
    TIER("limits = { memory = \"1G\" } // don't\n read_only = [ \"/é a\" ]") "# no final newline",
};

START_TEST(as_people_save_it)
{
    struct error error = {""};
    cleanup_policy struct policy *policy = parse(variants[_i], &error);

    ck_assert_msg(policy != NULL, "%s", error.text);
    ck_assert_uint_eq(policy->default_tier->limits.memory_bytes, GIB);
    ck_assert_uint_eq(policy->default_tier->limits.processes, 64);
    ck_assert_str_eq(policy->default_tier->read_only.items[0], "/é a");
}
END_TEST

START_TEST(a_language_replaces_a_built_in_one)
{
    struct error error;
    cleanup_policy struct policy *policy =
        parse(TOP("languages = { python = { command = [ \"pypy\", \"{program}\" ]; }; };"), &error);
    const struct language *python = policy_language(policy, NULL, &error);

    ck_assert_uint_eq(policy->language_count, 3);
    ck_assert_str_eq(python->command.items[0], "pypy");
    ck_assert_str_eq(python->extension, ".py");
}
END_TEST

void add_policy_tests(TCase *tests)
{
    tcase_add_loop_test(tests, mistake, 0, COUNT(mistakes));
    tcase_add_loop_test(tests, as_people_save_it, 0, COUNT(variants));
    tcase_add_test(tests, a_language_replaces_a_built_in_one);
}
