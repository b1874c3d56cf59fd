"""The AppArmor profile, judged by real parsers from Debian's suites. It is never loaded."""
import subprocess

import pytest

import harness
from hosts import machine

pytestmark = harness.needs_root

PROFILE = "/usr/share/sbx/apparmor/sbx-jail"
LINK = "/etc/apparmor.d/sbx-jail"
SUITES = {3: "bookworm", 4: "trixie"}

# Uses the mirror that apt is set up with, and leaves apt's own state alone.
FETCH = r"""
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >sources
mkdir -p lists/partial
set -- -o Dir::Etc::SourceList="$PWD/sources" -o Dir::Etc::SourceParts=- -o Dir::Cache="$PWD" \
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Acquire::Languages=none
apt-get "$@" update
apt-get "$@" download apparmor libc6
for package in *.deb; do dpkg --extract "$package" root; done
"""

# The parser runs on the C library of its own suite.
PARSER = """#!/bin/sh
libc=$(dirname "$(find /opt/apparmor -name libc.so.6)")
exec "$libc"/ld-linux-*.so.* --library-path "$libc" \\
    "$(find /opt/apparmor -name apparmor_parser -type f)" --config-file=/dev/null "$@"
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A tar archive of each version of AppArmor."""
    archives = {}
    for version, suite in SUITES.items():
        folder = tmp_path_factory.mktemp(suite)
        subprocess.run(["sh", "-ec", FETCH, "fetch", suite], cwd=folder, check=True, timeout=300)
        archives[version] = subprocess.check_output(
            ["tar", "-cC", folder / "root", "--exclude=gconv", "."])
    return archives


@pytest.fixture
def host(unpacked):
    def use_apparmor(version):
        started("""rm -rf /opt/apparmor /etc/apparmor.d/abi
                   mkdir -p /opt/apparmor /etc/apparmor.d; tar -xC /opt/apparmor
                   cp -r /opt/apparmor/etc/apparmor.d/abi /etc/apparmor.d""",
                input=unpacked[version])
        started("install -D /dev/stdin /usr/local/sbin/apparmor_parser", input=PARSER.encode())
        assert f"version {version}." in started("apparmor_parser --version")

    with machine.start() as started:
        started.use_apparmor = use_apparmor
        yield started


def test_the_profile_gives_the_launcher_user_namespaces_and_nothing_else(host):
    host.use_apparmor(4)
    host.install_package()

    # Compiled as for a kernel that has all of AppArmor 4, where no rule may be dropped.
    parser = "apparmor_parser --skip-kernel-load --skip-cache"
    host(f"{parser} --kernel-features=/etc/apparmor.d/abi/4.0 --Werror=rule-not-enforced {LINK}")
    parsed = host(f"{parser} --debug {LINK} 2>&1")
    assert [line.split() for line in parsed.partition("structures -----\n")[2].splitlines()
            if line and not line.startswith(("Local To", "Mode: unconfined"))] == [
        ["Name:", "sbx-jail"], ["userns,"]]

    # Anything but a static launcher would hand the permission to LD_PRELOAD.
    assert b'profile sbx-jail "/usr/lib/sbx/sbx-jail"' in host.read(LINK)
    assert "INTERP" not in host("readelf --program-headers /usr/lib/sbx/sbx-jail")
    assert "use `sbx run`" in host.attempt("/usr/lib/sbx/sbx-jail").stdout.decode()
    assert b"Operation not permitted" in host.attempt("sbx run --exec unshare --user true").stderr

    host("dpkg --remove sbx")
    assert not host.has(LINK)


def test_the_profile_is_in_force_only_where_the_parser_understands_it(host):
    def announce():
        host("dpkg-trigger --no-await /etc/apparmor.d/abi; dpkg --triggers-only --pending")

    host.use_apparmor(3)
    host.install_package()
    assert host.has(PROFILE) and not host.has(LINK)
    host.use_apparmor(4)
    announce()
    assert host(f"readlink {LINK}") == f"{PROFILE}\n"
    host.use_apparmor(3)
    announce()
    assert not host.has(LINK)


def test_an_admins_own_profile_is_left_alone(host):
    host.use_apparmor(4)
    host.write(LINK, "# mine\n")
    host.install_package()
    host("dpkg --purge sbx")
    assert host.read(LINK) == b"# mine\n"
