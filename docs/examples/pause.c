/*
 * A complete sbx guard: while a file exists, it denies every run and quotes the file's first line.
 *
 *   cc -shared -fPIC $(pkg-config --cflags sbx) -o sbx_pause.so pause.c
 */
#include <sbx/plugin.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct sbx_option options[] = {
    {"file", SBX_TEXT, .fallback = "/etc/sbx/paused", .help = "runs are denied while it exists"},
    {NULL},
};

static int check(struct sbx_instance *self)
{
    if (self->host->text(self, "file")[0] != '/')
        return self->host->error(self, "`file` must be an absolute path");
    return 0;
}

static int admit(struct sbx_instance *self, const struct sbx_run *run)
{
    const char *path = self->host->text(self, "file");
    FILE *file = fopen(path, "r");
    char reason[200];

    /* Only a sure answer admits the run. */
    if (!file && errno == ENOENT)
        return 0;
    if (!file)
        return self->host->error(self, "cannot tell whether runs are paused: %s: %m", path);
    if (!fgets(reason, sizeof reason, file))
        strcpy(reason, "try again later");
    fclose(file);
    reason[strcspn(reason, "\n")] = '\0';
    return self->host->error(self, "the tier `%s` is paused: %s", run->tier, reason);
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(SBX_GUARD), .name = "pause", .summary = "denies every run while a file exists",
    .options = options,    .check = check,  .admit = admit,
};
