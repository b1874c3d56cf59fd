#include "policy/setting.h"

#include "common/text.h"

void setting_locate(const struct reader *reader, const config_setting_t *setting)
{
    error_prefix(reader->error, "%s:%u", reader->file, MAX(config_setting_source_line(setting), 1));
}

const config_setting_t *setting_at(const config_setting_t *group, size_t index)
{
    return config_setting_get_elem(group, (unsigned)index);
}

size_t setting_count(const config_setting_t *group)
{
    return group ? (size_t)config_setting_length(group) : 0;
}

const config_setting_t *setting_member(const config_setting_t *group, const char *key)
{
    return group ? config_setting_get_member(group, key) : NULL;
}

int setting_group(const struct reader *reader, const config_setting_t *setting,
                  const char *const *keys)
{
    if (setting && !config_setting_is_group(setting))
        return fail_at(reader, setting, "`%s` must be a group: write %s = { ... };", setting->name,
                       setting->name);
    for (size_t i = 0; keys && i < setting_count(setting); i++) {
        const config_setting_t *member = setting_at(setting, i);
        const char *const *key = keys;

        while (*key && !equal(*key, member->name))
            key++;
        if (!*key) {
            fail_unknown(reader->error, "key", member->name, keys);
            return fail_here(reader, member);
        }
    }
    return 0;
}

int setting_text(const struct reader *reader, const config_setting_t *setting, const char **text)
{
    if (!setting)
        return 0;
    if (setting->type != CONFIG_TYPE_STRING)
        return fail_at(reader, setting, "`%s` must be a string: write %s = \"...\";", setting->name,
                       setting->name);
    *text = config_setting_get_string(setting);
    return 0;
}

int setting_texts(const struct reader *reader, const config_setting_t *setting,
                  struct strings *texts)
{
    bool valid = !setting || config_setting_is_array(setting) || config_setting_is_list(setting);

    for (size_t i = 0; valid && i < setting_count(setting); i++) {
        valid = setting_at(setting, i)->type == CONFIG_TYPE_STRING;
        if (valid)
            strings_add(texts, config_setting_get_string(setting_at(setting, i)));
    }
    if (!valid)
        return fail_at(reader, setting, "`%s` must be a list of strings: write %s = [ \"...\" ];",
                       setting->name, setting->name);
    return 0;
}

int setting_number(const struct reader *reader, const config_setting_t *setting, int least,
                   int most, int *number)
{
    if (!setting)
        return 0;
    *number = config_setting_get_int(setting);
    if (setting->type != CONFIG_TYPE_INT || *number < least || *number > most)
        return fail_at(reader, setting, "`%s` must be a whole number from %d to %d, without quotes",
                       setting->name, least, most);
    return 0;
}

int setting_flag(const struct reader *reader, const config_setting_t *setting, bool *flag)
{
    if (!setting)
        return 0;
    if (setting->type != CONFIG_TYPE_BOOL)
        return fail_at(reader, setting, "`%s` must be true or false, without quotes",
                       setting->name);
    *flag = config_setting_get_bool(setting);
    return 0;
}

int setting_require(const struct reader *reader, const config_setting_t *group, const char *key,
                    const char *example)
{
    if (setting_member(group, key))
        return 0;
    return fail_at(reader, group, "`%s` lacks `%s`; add %s = %s;", group->name ?: "the policy", key,
                   key, example);
}
