/* The audit plugin: a record before each run and one after, in a file or in syslog. */
#include "audit/logfile.h"
#include "audit/record.h"
#include "audit/syslog.h"

static const struct sbx_option options[] = {
    {"file", SBX_TEXT, .help = "the log to append JSON Lines to"},
    {"sync", SBX_FLAG, .fallback = "false", .help = "wait until each record is on the disk"},
    {"syslog", SBX_FLAG, .fallback = "false", .help = "send the records to syslog instead"},
    {"facility", SBX_TEXT, .fallback = "authpriv", .help = "the syslog facility"},
    {"socket", SBX_TEXT, .fallback = "/dev/log", .help = "where syslog listens"},
    {"code", SBX_FLAG, .fallback = "false", .help = "record the code and its arguments too"},
    {NULL},
};

static int check(struct sbx_instance *self)
{
    const struct sbx_host *host = self->host;
    const char *file = host->text(self, "file");
    struct error error;

    if (!file == !host->flag(self, "syslog"))
        return host->error(self,
                           "`%s` needs either `file` or `syslog = true`; for both, "
                           "stack two instances",
                           self->name);
    if ((file ?: host->text(self, "socket"))[0] != '/')
        return host->error(self, "`%s` must be an absolute path", file ? "file" : "socket");
    if (!file && host->flag(self, "sync"))
        return host->error(self, "syslog cannot promise `sync`; drop it, or log to a `file`");
    if (syslog_facility(host->text(self, "facility"), &error) < 0)
        return host->error(self, "%s", error.text);
    return 0;
}

static int to_file(struct sbx_instance *self, const struct sbx_outcome *outcome,
                   const struct buffer *line, struct error *error)
{
    struct logfile *log = self->state;

    if (!log) {
        log = self->state = must(malloc(sizeof *log));
        *log = (struct logfile){self->host->text(self, "file"), self->host->flag(self, "sync"), -1};
    }
    return outcome ? logfile_end(log, line, error) : logfile_start(log, line, error);
}

static int to_syslog(struct sbx_instance *self, const struct sbx_outcome *outcome,
                     const struct buffer *line, struct error *error)
{
    int facility = syslog_facility(self->host->text(self, "facility"), error);

    return syslog_send(self->host->text(self, "socket"), facility, outcome && outcome->denied_by,
                       line, error);
}

static int record(struct sbx_instance *self, const struct sbx_run *run,
                  const struct sbx_outcome *outcome)
{
    cleanup_buffer struct buffer line = {0};
    struct timespec time;
    struct error error;

    clock_gettime(CLOCK_REALTIME, &time);
    if (outcome)
        record_end(&line, run, time, outcome);
    else
        record_start(&line, run, time, self->host->flag(self, "code"));
    if ((self->host->text(self, "file") ? to_file : to_syslog)(self, outcome, &line, &error) < 0)
        return self->host->error(self, "%s", error.text);
    return 0;
}

const struct sbx_plugin sbx_plugin = {
    SBX_PLUGIN(SBX_AUDIT),
    .name = "audit",
    .summary = "records every run as JSON Lines, in a file or in syslog",
    .options = options,
    .check = check,
    .record = record,
};
