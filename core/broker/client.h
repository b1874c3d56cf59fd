/* Running a program through a broker. Safe to call from several threads. */
#pragma once

#include "run/run.h"

/* Each gives a connection for one run. */
int client_connect(const char *socket, struct error *error);
int client_connect_private(int private_broker, struct error *error);

int client_run(int connection, const struct job *job, const struct job_io *io,
               struct result *result, struct error *error);
