/* sbx-guest [--cgroup FOLDER]: the guest, for a box that a backend has already made. */
#include "guest/guest.h"

#include <fcntl.h>

int main(int argc, char **argv)
{
    struct guest_box box = {.scratch = "/tmp", .cgroup = NO_CGROUP};
    struct error error;

    box.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (getpid() != 1 || geteuid() == 0)
        error_set(&error, "the backend must start the guest as PID 1 of the box, and not as root");
    else if (argc == 3 && equal(argv[1], "--cgroup"))
        return cgroup_open_mounted(&box.cgroup, argv[2], &error) < 0 ? guest_refuse(&error)
                                                                     : guest_main(&box);
    else if (argc == 1)
        return guest_main(&box);
    else
        error_set(&error, "usage: sbx-guest [--cgroup FOLDER]");
    return guest_refuse(&error);
}
