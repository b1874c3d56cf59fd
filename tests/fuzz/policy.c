/* Any text is either a policy with a default tier, or an error that names its line. */
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libconfig leaks a string that a syntax error interrupts. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libconfig.so\n";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_buffer struct buffer text = {0};
    struct error error;

    buffer_add(&text, data, size);

    cleanup_policy struct policy *policy = policy_parse("file", &text, &error);
    if (policy ? !policy->default_tier->backend : !starts_with(error.text, "file:"))
        abort();
    return 0;
}
