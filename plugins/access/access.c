/* The access guard: admits the listed users, and the members of the listed groups. */
#include <sbx/plugin.h>

#include "common/base.h"

#include <grp.h>
#include <pwd.h>

/* The kernel gives this id to nobody. */
#define NO_ID ((id_t)-1)

static const struct sbx_option options[] = {
    {"users", SBX_LIST, .help = "names or ids of the users to admit; root is no exception"},
    {"groups", SBX_LIST, .help = "names or ids of the groups whose members to admit"},
    {NULL},
};

static id_t user_named(const char *name)
{
    const struct passwd *user = getpwnam(name);

    return user ? user->pw_uid : NO_ID;
}

static id_t group_named(const char *name)
{
    const struct group *group = getgrnam(name);

    return group ? group->gr_gid : NO_ID;
}

static bool is_user(const struct sbx_caller *caller, id_t id)
{
    return caller->uid == id;
}

static bool is_member(const struct sbx_caller *caller, id_t id)
{
    for (size_t i = 0; i < caller->group_count; i++)
        if (caller->groups[i] == id)
            return true;
    return caller->gid == id;
}

static const struct roster {
    const char *option, *noun;
    id_t (*look_up)(const char *name);
    bool (*includes)(const struct sbx_caller *caller, id_t id);
} rosters[] = {
    {"users", "user", user_named, is_user},
    {"groups", "group", group_named, is_member},
};

static bool is_number(const char *entry)
{
    return entry[strspn(entry, "0123456789")] == '\0';
}

static int check(struct sbx_instance *self)
{
    size_t count = 0;

    for (const struct roster *roster = rosters; roster < rosters + COUNT(rosters); roster++) {
        for (const char *const *entry = self->host->list(self, roster->option); *entry; entry++) {
            if (!**entry || (is_number(*entry) && strtoull(*entry, NULL, 10) >= NO_ID))
                return self->host->error(self, "\"%s\" in `%s` is no %s; give a name or an id",
                                         *entry, roster->option, roster->noun);
            count++;
        }
    }
    if (count == 0)
        return self->host->error(self, "`%s` would admit nobody; list some `users` or `groups`",
                                 self->name);
    return 0;
}

/* Tries either the entries that are ids or those that are names, and notes a name that is unknown.
 */
static bool is_listed(struct sbx_instance *self, const struct sbx_caller *caller, bool by_number,
                      struct error *hint)
{
    for (const struct roster *roster = rosters; roster < rosters + COUNT(rosters); roster++) {
        for (const char *const *entry = self->host->list(self, roster->option); *entry; entry++) {
            if (is_number(*entry) != by_number)
                continue;

            id_t id = by_number ? (id_t)strtoull(*entry, NULL, 10) : roster->look_up(*entry);
            if (id == NO_ID)
                error_set(hint, " (it lists the %s `%s`, which this host cannot find)",
                          roster->noun, *entry);
            else if (roster->includes(caller, id))
                return true;
        }
    }
    return false;
}

static int admit(struct sbx_instance *self, const struct sbx_run *run)
{
    struct error hint = {""};

    /* Ids come first, since a name may take a directory service to resolve. */
    if (is_listed(self, run->caller, true, &hint) || is_listed(self, run->caller, false, &hint))
        return 0;
    return self->host->error(self,
                             "uid %u may not use the tier `%s`; use another, or ask the admin to "
                             "add you to the `users` or `groups` of `%s`%s",
                             run->caller->uid, run->tier, self->name, hint.text);
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(SBX_GUARD), .name = "access", .summary = "admits only the listed users and groups",
    .options = options,    .check = check,   .admit = admit,
};
