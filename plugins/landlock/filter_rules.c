/*
 * A second filter, on top of the guest's, for what namespaces would have made harmless. This runs
 * while sbx is built: see filter_tool.h.
 */
#include "common/base.h"
#include "guest/filter_tool.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

#define TRACE SCMP_ACT_TRACE(0)
#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define OPEN_FLAGS(argument, mask, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value)

static void limit_opens(const char *call, unsigned flags)
{
    /* Landlock asks for no right to write in these cases, and before ABI 3 they would truncate. */
    RULE_IF(SCMP_ACT_ERRNO(EACCES), call, OPEN_FLAGS(flags, O_ACCMODE | O_TRUNC, O_TRUNC));
    RULE_IF(SCMP_ACT_ERRNO(EACCES), call, OPEN_FLAGS(flags, O_ACCMODE, O_ACCMODE));

    RULE_IF(TRACE, call, OPEN_FLAGS(flags, O_ACCMODE | O_TRUNC | O_CREAT, O_CREAT));
    RULE_IF(TRACE, call, OPEN_FLAGS(flags, O_ACCMODE, O_WRONLY));
    RULE_IF(TRACE, call, OPEN_FLAGS(flags, O_ACCMODE, O_RDWR));
}

/* Only the 'T' family, which has FIONREAD and the like. Others change files opened for reading. */
static void limit_ioctls(void)
{
    for (unsigned bit = 0x100; bit <= 0x8000; bit <<= 1)
        RULE_IF(SCMP_ACT_ERRNO(ENOTTY), "ioctl",
                SCMP_A1(SCMP_CMP_MASKED_EQ, bit, ~((unsigned)'T' << 8) & bit));
}

int main(UNUSED int argc, char **argv)
{
    filter_begin(argv[1]);

    /* Files. */
    limit_opens("open", 1);
    limit_opens("openat", 2);
    limit_ioctls();
    RULE(TRACE, "creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat unlink unlinkat");
    RULE(TRACE, "chmod fchmod fchmodat chown fchown lchown fchownat utimensat truncate");
    RULE(SCMP_ACT_ERRNO(ENOSYS), "utime utimes futimesat inotify_add_watch");
    RULE(SCMP_ACT_ERRNO(EOPNOTSUPP),
         "fallocate getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr "
         "lsetxattr fsetxattr removexattr lremovexattr fremovexattr");
    RULE_IF(REFUSE, "fcntl", INT_IS(1, F_SETLEASE));

    /* Other processes. */
    RULE(TRACE, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open setpriority");
    RULE_IF(TRACE, "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler",
            SCMP_A0(SCMP_CMP_NE, 0));
    RULE_IF(TRACE, "fcntl", INT_IS(1, F_SETOWN));
    RULE_IF(REFUSE, "fcntl", INT_IS(1, F_SETOWN_EX));
    RULE(TRACE, "socket socketpair");
    RULE(SCMP_ACT_ERRNO(ENOSYS), "shmget shmat shmctl semop semtimedop semctl msgsnd msgrcv msgctl "
                                 "mq_open mq_unlink");

    /* Staying traced. A listener of the program's own would be asked instead of the guest. */
    RULE(TRACE, "fork vfork");
    RULE_IF(TRACE, "clone", SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_UNTRACED, 0));
    RULE_IF(REFUSE, "clone", HAS_BITS(0, CLONE_UNTRACED));
    RULE_IF(REFUSE, "seccomp", HAS_BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER));
    RULE_IF(SCMP_ACT_ERRNO(0), "prctl", INT_IS(0, PR_SET_DUMPABLE));
    filter_print(NULL);
    return 0;
}
