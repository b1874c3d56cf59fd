/* The system's log. syslog(3) drops a message without saying so, so this speaks to the socket. */
#pragma once

#include "common/buffer.h"

/* The number of the facility with this name, or -1. */
int syslog_facility(const char *name, struct error *error);

int syslog_send(const char *path, int facility, bool warning, const struct buffer *line,
                struct error *error);
