"""Runs every command of docs/admin.md, and then leans on the host that they leave."""
import json

import pytest

import harness
from hosts import machine

pytestmark = harness.needs_root

LOG = "/var/log/sbx/audit.jsonl"


@pytest.fixture(scope="module")
def host():
    with machine.start() as started:
        started.uids = {name: started.add_user(name) for name in ("alice", "bob")}
        started.clone_source("/root/sbx")
        install, *rest = machine.commands_in("docs/admin.md")

        # The package's own tests build it in full.
        started.said = [started(f"cd sbx; export DEB_BUILD_OPTIONS='noopt nocheck'\n{install}")]
        started("rm -r /root/sbx")
        started.said += [started(block) for block in rest]
        yield started


def records(host, path=LOG):
    return [json.loads(line) for line in host.read(path).splitlines()]


def broker_pid(host):
    return int(host("systemctl show --property MainPID --value sbx"))


def test_the_commands_do_what_the_guide_says(host):
    install, _, trial, log, change = host.said
    assert install.endswith("\n42\n")
    assert "BLOCKED" in trial
    assert trial.endswith("hello from alice\nrefused with 125\nrefused with 125\n")
    assert [(record["caller"]["uid"], record["denied_by"])
            for record in map(json.loads, log.splitlines())] == [
        (host.uids["alice"], "limits"), (host.uids["bob"], "staff")]
    assert change == "five minutes are allowed\n"


def test_a_caller_is_recorded_and_cannot_touch_the_log(host):
    assert host("sbx run -c 'print(7)'", user="alice") == "7\n"
    start, end = records(host)[-2:]
    assert (start["caller"]["uid"], start["code"]) == (host.uids["alice"], "print(7)")
    assert end["status"] == "exited"
    for attempt in (f"cat {LOG}", f"echo >>{LOG}", f"rm -f {LOG}", "rm -f /run/sbx/sbx.sock"):
        assert b"Permission denied" in host.attempt(attempt, user="alice").stderr


def test_pretending_to_be_root_does_not_fool_the_broker(host):
    assert f"uid {host.uids['bob']} may not" in host.refusal("fakeroot sbx run -c 1", user="bob")


def test_hiding_the_policy_from_the_client_does_not_fool_the_broker(host):
    script = """sed 's/"staff", "log"//' /etc/sbx/policy.conf >mine.conf
                unshare --map-root-user --mount sh -c \\
                    'mount -t tmpfs tmpfs /etc/sbx && sbx run --policy mine.conf -c 1'"""
    assert f"uid {host.uids['bob']} may not" in host.refusal(script, user="bob")


def test_the_log_rotates(host):
    host("sbx run -c 1")
    before = records(host)
    host("logrotate --force /etc/logrotate.d/sbx; sbx run -c 1")
    assert records(host, f"{LOG}.1") == before
    assert [record["event"] for record in records(host)] == ["start", "end"]
    assert host(f"stat -c %U:%a {LOG}") == "root:600\n"


def test_the_units_are_sound_and_delegate_a_cgroup(host):
    assert host("systemd-analyze verify sbx.socket sbx.service 2>&1") == ""
    assert host("systemctl show --property Delegate --value sbx") == "yes\n"


def test_a_broken_policy_fails_the_reload_and_spares_the_broker(host):
    host("sbx run -c 1; cp /etc/sbx/policy.conf .; echo broken >>/etc/sbx/policy.conf")
    before = broker_pid(host)
    failed = host.attempt("systemctl reload sbx").returncode != 0
    host("cp policy.conf /etc/sbx")
    assert failed
    assert host("sbx run -c 'print(1)'", user="alice") == "1\n"
    assert broker_pid(host) == before


def test_stopping_lets_a_run_finish(host):
    assert host("""sbx run -l shell -c 'echo began; sleep 1; echo ended' |
                   { read -r; systemctl stop sbx.service; cat; }""") == "ended\n"
    assert broker_pid(host) == 0
    assert host("sbx run -c 'print(1)'", user="alice") == "1\n"


def test_a_killed_broker_comes_back(host):
    host("sbx run -c 1")
    before = broker_pid(host)
    host(f"kill -KILL {before}")
    assert harness.eventually(lambda: broker_pid(host) not in (0, before))
    assert host("sbx run -c 'print(1)'", user="alice") == "1\n"


def test_an_upgrade_restarts_the_broker_and_keeps_the_policy(host):
    host("sbx run -c 1; systemctl reset-failed")
    before, policy = broker_pid(host), host.read("/etc/sbx/policy.conf")
    host("dpkg --install /tmp/sbx-package/sbx_*.deb")
    assert host("sbx run -c 'print(1)'", user="alice") == "1\n"
    assert broker_pid(host) != before and host.read("/etc/sbx/policy.conf") == policy


def test_with_the_broker_down_nothing_runs(host):
    host("systemctl stop sbx.socket sbx.service")
    try:
        assert "cannot reach the broker" in host.refusal("sbx run -c 'print(1)'", user="alice")
    finally:
        host("systemctl reset-failed; systemctl start sbx.socket")
