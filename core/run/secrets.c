#include "run/secrets.h"

#include "common/io.h"
#include "common/text.h"

#include <fcntl.h>

#define SECRET_MAX (64 * KIB)

static int add_secret(const char *entry, struct strings *environment, struct error *error)
{
    cleanup_buffer struct buffer secret = {0};
    const char *path = strchr(entry, '=') + 1;

    if (read_file(AT_FDCWD, path, SECRET_MAX, &secret) < 0)
        return fail(error,
                    "cannot read the secret %s (%m); it must be a file of at most 64K that "
                    "this user, or the broker, can read",
                    path);
    if (strlen(secret.data) < secret.size)
        return fail(error, "the secret %s holds a NUL byte; save it as UTF-8 text", path);

    /* Editors add these, and no secret means to have them. */
    buffer_drop(&secret, bom_size(secret.data, secret.size));
    while (secret.size > 0 && strchr("\r\n", secret.data[secret.size - 1]))
        secret.data[--secret.size] = '\0';
    strings_take(environment, format("%.*s%s", (int)(path - entry), entry, secret.data));
    return 0;
}

int tier_environment(const struct tier *tier, struct strings *environment, struct error *error)
{
    size_t secret_bytes = 0;

    strings_extend(environment, strings_view(&tier->env));
    for (size_t i = 0; i < tier->secrets.count; i++) {
        if (add_secret(tier->secrets.items[i], environment, error) < 0)
            return -1;
        secret_bytes += strlen(environment->items[environment->count - 1]);
        if (secret_bytes > ENVIRONMENT_MAX)
            return fail(error, "a tier's secrets may hold at most 256K in all");
    }
    return 0;
}
