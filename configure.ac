AC_PREREQ([2.69])
AC_INIT([sbx], [0.1.0])
AC_CONFIG_SRCDIR([core/include/sbx/plugin.h])
AC_CONFIG_AUX_DIR([conf/aux])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

dnl Autoconf's checks remove a file named "core" after each test, and complain about our folder.
rm() {
    for operand; do
        shift
        test "$operand" = core || set -- "$[]@" "$operand"
    done
    command rm "$[]@"
}

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED

AS_CASE([$host],
    [x86_64-*linux* | aarch64-*linux*], [],
    [AC_MSG_ERROR([sbx needs Linux on x86-64 or arm64])])

PKG_CHECK_MODULES([LIBCONFIG], [libconfig >= 1.5])
PKG_CHECK_MODULES([JSON], [json-c >= 0.15])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.68])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test $have_check = yes])

dnl The system call filter is compiled while sbx is built, by a program that runs on this machine.
AC_ARG_VAR([CC_FOR_BUILD], [C compiler for the machine that builds sbx])
AS_IF([test $cross_compiling = yes], [: "${CC_FOR_BUILD:=cc}"], [: "${CC_FOR_BUILD:=$CC}"])
AC_MSG_CHECKING([for libseccomp on the build machine])
AS_IF([echo 'int main(void) { return !seccomp_version(); }' |
       $CC_FOR_BUILD -include seccomp.h -x c - -lseccomp -o /dev/null 2>&AS_MESSAGE_LOG_FD],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([libseccomp is missing; install libseccomp-dev])])

dnl The guest is linked statically. With musl it is a tenth of the size, and starts sooner.
AC_ARG_VAR([GUEST_CC], [C compiler for the static programs that run inside a box])
AS_IF([test $cross_compiling = no], [AC_CHECK_PROGS([GUEST_CC], [musl-gcc])])
AS_IF([test "$GUEST_CC" = musl-gcc],
    [GUEST_CPPFLAGS="-idirafter /usr/include -idirafter /usr/include/$($CC -print-multiarch)"])
: "${GUEST_CC:=$CC}"
AC_SUBST([GUEST_CPPFLAGS])

dnl SBX_TRY_FLAGS(VARIABLE, FLAGS): appends each flag that the compiler and linker accept.
AC_DEFUN([SBX_TRY_FLAGS], [
    for flag in $2; do
        AC_MSG_CHECKING([whether $CC accepts $flag])
        saved_CFLAGS=$CFLAGS
        CFLAGS="$CFLAGS -Werror $flag"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <string.h>]])],
            [$1="$$1 $flag"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
        CFLAGS=$saved_CFLAGS
    done
    AC_SUBST([$1])
])
SBX_TRY_FLAGS([WARNINGS], [-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla \
    -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings -Wno-missing-field-initializers])
SBX_TRY_FLAGS([HARDENING], [-fstack-protector-strong -fstack-clash-protection -fcf-protection \
    -mbranch-protection=standard -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3])
SBX_TRY_FLAGS([LINK_HARDENING], [-Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan, for testing])])
AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZERS="-fsanitize=address,undefined -fno-sanitize-recover=all -U_FORTIFY_SOURCE"
     GUEST_SANITIZERS="-fsanitize=undefined -fsanitize-undefined-trap-on-error"],
    [PLUGIN_DEFS="-Wl,-z,defs"])
AC_SUBST([SANITIZERS])
AC_SUBST([GUEST_SANITIZERS])
AC_SUBST([PLUGIN_DEFS])

AC_ARG_WITH([policy-file],
    [AS_HELP_STRING([--with-policy-file=FILE], [the system policy @<:@/etc/sbx/policy.conf@:>@])],
    [], [with_policy_file=/etc/sbx/policy.conf])
AS_CASE([$with_policy_file], [/*], [], [AC_MSG_ERROR([--with-policy-file needs an absolute path])])
AC_SUBST([POLICY_FILE], [$with_policy_file])
AC_DEFINE_UNQUOTED([POLICY_FILE], ["$POLICY_FILE"], [The system policy.])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
