/*
 * A guard or an audit plugin for tests, as KIND says. It is built against the frozen header, writes
 * down each call, and goes wrong as `fault` says.
 */
#include "v1/sbx/plugin.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef KIND
#define KIND SBX_GUARD
#endif

static const struct sbx_option options[] = {
    {"trace", SBX_TEXT, .required = true, .help = "a file that gets a line for each call"},
    {"fault", SBX_TEXT, .fallback = "", .help = "such as \"admit hangs\" or \"end crashes\""},
    {NULL},
};

static int misbehave(struct sbx_instance *self, const char *step)
{
    const char *fault = self->host->text(self, "fault");

    if (strncmp(fault, step, strlen(step)) != 0)
        return 0;
    if (strstr(fault, "crashes"))
        abort();
    if (strstr(fault, "exits"))
        exit(0);
    if (strstr(fault, "fails"))
        return self->host->error(self, "%s failed as asked", step);
    if (strstr(fault, "returns 1"))
        return 1;
    self->host->allow(self, 1);
    for (;;)
        pause();
}

static int hear(struct sbx_instance *self, const char *step, const struct sbx_run *run,
                const struct sbx_outcome *outcome)
{
    FILE *trace = fopen(self->host->text(self, "trace"), "a");

    if (!trace)
        return self->host->error(self, "cannot open the trace: %m");
    fprintf(trace, "%s %s|%s|%u %s %s %" PRIu64 " %s %.*s %s", self->name, step, run->id,
            run->caller->uid, run->tier, run->backend, run->limits->wall_ms, run->language,
            (int)run->code_size, run->code, run->args[0] ?: "-");
    if (outcome)
        fprintf(trace, "|%s %d %s", outcome->status, outcome->exit_code, outcome->denied_by ?: "-");
    fputc('\n', trace);
    fclose(trace);
    return misbehave(self, step);
}

static int check(struct sbx_instance *self)
{
    return misbehave(self, "check");
}

static int admit(struct sbx_instance *self, const struct sbx_run *run)
{
    return hear(self, "admit", run, NULL);
}

static int record(struct sbx_instance *self, const struct sbx_run *run,
                  const struct sbx_outcome *outcome)
{
    return hear(self, outcome ? "end" : "start", run, outcome);
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(KIND), .name = "test", .options = options,
    .check = check,   .admit = admit, .record = record,
};
