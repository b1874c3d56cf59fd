/* Where cgroups are. The broker, and a backend that makes them, must agree on these. */
#pragma once

#define CGROUP_ROOT "/sys/fs/cgroup"

/*
 * On v2 a cgroup has either processes or limited children, so sbx steps aside into this leaf. A
 * broker's also tells a backend that the cgroup is delegated, which a user's manager does not mark.
 */
#define OWN_LEAF "/sbx-self"
