/*
 * A run's result as an MCP tool's. The official clients drop the connection at a line of 10M, so
 * each part has a bound, and together they stay below that at their most escaped.
 */
#pragma once

#include "cli/agent/request.h"

/* The tier's limits, with `output` no higher than a result can carry. */
struct sbx_limits content_limits(const struct tier *tier);

/* Makes a request ask for, and keep, only what its result will carry. */
void content_prepare(struct request *request, const struct tier *tier);

json_object *content_result(const struct request *request);
