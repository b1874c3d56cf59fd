/* libconfig settings, checked by type. Every failure reads FILE:LINE: cause. */
#pragma once

#include "common/buffer.h"

#include <libconfig.h>

struct reader {
    const char *file;
    struct error *error;
};

/* Puts the setting's place before the error that is already there. */
void setting_locate(const struct reader *reader, const config_setting_t *setting);

#define fail_here(reader, setting) (setting_locate(reader, setting), -1)
#define fail_at(reader, setting, ...)                                                              \
    (error_set((reader)->error, __VA_ARGS__), fail_here(reader, setting))

/* The members of a group that may be NULL. */
const config_setting_t *setting_at(const config_setting_t *group, size_t index);
size_t setting_count(const config_setting_t *group);

/* The member `key` of a group that may be NULL, or NULL. */
const config_setting_t *setting_member(const config_setting_t *group, const char *key);

/* Each of these passes a NULL setting, and then leaves its result alone. */
int setting_group(const struct reader *reader, const config_setting_t *setting,
                  const char *const *keys /* or NULL for any */);
int setting_text(const struct reader *reader, const config_setting_t *setting, const char **text);
int setting_texts(const struct reader *reader, const config_setting_t *setting,
                  struct strings *texts);
int setting_number(const struct reader *reader, const config_setting_t *setting, int least,
                   int most, int *number);
int setting_flag(const struct reader *reader, const config_setting_t *setting, bool *flag);

/* Fails unless the group has `key`, showing `example` as its value. */
int setting_require(const struct reader *reader, const config_setting_t *group, const char *key,
                    const char *example);
