"""Runs docs/plugins.md against the installed package, with no source tree in sight."""
import pytest

import harness
from hosts import machine

pytestmark = harness.needs_root


@pytest.fixture(scope="module")
def host():
    with machine.start() as started:
        started.install_package()
        started.add_user("alice")
        (guide,) = machine.commands_in("docs/plugins.md")
        started.said = started(f"cp /usr/share/doc/sbx/examples/*.c .\n{guide}")
        yield started


@pytest.fixture
def use(host):
    """Makes the guide's policy the system's, with more keys in its tier."""
    def install(keys=""):
        trial = host.read("trial.conf").decode()
        host.write("/etc/sbx/policy.conf", trial.replace("stack =", f"{keys} stack ="))

    install()
    return install


def test_the_guide_builds_a_backend_that_conforms(host):
    assert "kind      backend" in host.said and "\n42\n" in host.said
    assert "BLOCKED" in host.said and "PASS" in host.said


def test_the_backend_conforms_for_an_ordinary_user(host, use):
    assert "PASS" in host("sbx selftest --conformance", user="alice")


def test_conformance_fails_a_backend_that_leaks(host):
    host("""sed 's/if (!box->network)/if (0)/' bwrap.c >leaky.c
            cc -shared -fPIC -o /usr/lib/sbx/sbx_leaky.so leaky.c
            sed s/sbx_bwrap/sbx_leaky/ trial.conf >leaky.conf""")
    done = host.attempt("sbx selftest --conformance --policy leaky.conf")
    (line,) = [line for line in done.stdout.decode().splitlines() if "host's loopback" in line]
    assert done.returncode != 0 and "BLOCKED" not in line and "ERROR" not in line


def test_the_examples_compile_without_a_warning(host):
    warnings = "-Wall -Wextra -Wno-missing-field-initializers"
    assert host(f"cc -O2 {warnings} -c /usr/share/doc/sbx/examples/*.c 2>&1") == ""


def test_the_backend_shows_read_only_paths_and_the_network(host, use):
    host.write("/srv/data/file", "shown")
    use('read_only = [ "/srv/data" ]; network = "open";')
    program = "cat /srv/data/file; touch /srv/data/new || readlink /proc/self/ns/net"
    assert host(f"sbx run -l shell -c '{program}'") == "shown" + host("readlink /proc/self/ns/net")

    use("read_only = " + harness.libconfig(["/srv/data"] * 200) + ";")
    assert "too many `read_only`" in host.refusal("sbx run -c 1")


def test_the_guard_pauses_a_tier(host, use):
    host.write("/etc/sbx/paused", "back at noon\nnot this\n")
    assert host.refusal("sbx run -c 'print(1)'", user="alice").endswith("paused: back at noon\n")
    host("chmod 600 /etc/sbx/paused")
    assert "cannot tell" in host.refusal("sbx run -c 'print(1)'", user="alice")
    host("rm /etc/sbx/paused")
    assert host("sbx run -c 'print(1)'", user="alice") == "1\n"
