/* The dialect of `sbx batch`: a request on each line in, and a result on each line out. */
#pragma once

#include "cli/agent/server.h"

extern const struct dialect batch_dialect;
