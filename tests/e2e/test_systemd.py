"""Cgroup v2 under a real systemd, with a user's manager. hosts/systemd_cases.py runs in the VM."""
import json
import re
import shutil

import pytest

import harness
from hosts import vm

LIMITS = {"wall": "2m", "memory": "32M", "disk": "2M"}
POLICY = {
    "default_tier": "usual",
    "plugins": {
        "usual": {"module": "sbx_subprocess.so"},
        "placed": {"module": "sbx_subprocess.so", "cgroup_parent": "/boxes"},
    },
    "tiers": {name: {"backend": name, "limits": LIMITS} for name in ("usual", "placed")},
}

RUN = """echo $$; read go
exec /given/sbx run --policy /given/policy.conf -l shell -c 'exec 2>&-; sleep 99; exit 0'
"""

SLICE = "/user.slice/user-1500.slice"
APPS = f"{SLICE}/user@1500.service/app.slice"
BOX = "/sbx-box-[0-9a-f]{32}"
OWN_SCOPE = rf"{APPS}/sbx-broker-[\w-]+\.scope"


@pytest.fixture(scope="module")
def seen():
    with harness.open_folder() as given, harness.open_folder() as scratch:
        harness.copy_build(given)
        shutil.copy(harness.SOURCE / "tests/hosts/systemd_cases.py", given)
        (given / "policy.conf").write_text(harness.policy_text(POLICY))
        (given / "run").write_text(RUN)
        (given / "served.conf").write_text(
            harness.policy_text({**POLICY, "broker": {"socket": "/run/user/1500/broker"}})
        )
        machine = vm.start(given, "python3 systemd_cases.py", scratch, init=vm.SYSTEMD)
        try:
            machine.wait(400)
        finally:
            machine.kill()
        cases = [json.loads(line) for line in (scratch / "said").read_text().splitlines()]
        print(*cases, (scratch / "console").read_text(), sep="\n")
        assert cases and cases[-1]["case"] == "end"
        return {case["case"]: case for case in cases}


@pytest.mark.parametrize(
    "case, cgroup",
    [
        ("serve", OWN_SCOPE + BOX),
        ("user service", OWN_SCOPE + BOX),
        ("delegated", f"{APPS}/given.scope{BOX}"),
        ("delegated scope", f"{APPS}/lone.scope{BOX}"),
        ("delegated unit file", f"{APPS}/delegate-yes.service{BOX}"),
        ("old systemd", f"/system.slice/old.service{BOX}"),
        ("root delegated", f"/system.slice/top.scope{BOX}"),
        ("explicit parent", f"/boxes{BOX}"),
        ("limited", f"{APPS}/limited.scope"),
        ("system service", f"{SLICE}/daemon.service"),
        ("root service", "/system.slice/plain.service"),
        ("plain scope", f"{APPS}/plain.scope"),
        ("plain unit file", f"{APPS}/delegate-no.service"),
        ("silent manager", f"{SLICE}/session-3.scope"),
    ],
    ids=lambda value: "cgroup" if "/" in value else value,
)
def test_where_a_box_runs(seen, case, cgroup):
    assert re.fullmatch(cgroup, seen[case]["box"])
    assert (seen[case]["exit"], seen[case]["stderr"]) == (0, "")


def test_only_the_broker_leaves_a_login_session(seen):
    assert re.fullmatch(OWN_SCOPE + BOX, seen["login"]["box"])
    assert seen["login"]["owner"] == f"{SLICE}/session-1.scope"


def test_a_box_that_runs_out_of_memory_does_not_stop_the_scope(seen):
    assert seen["login"]["flood"] == "memory_limit"
    assert re.fullmatch(OWN_SCOPE + BOX, seen["login"]["later"]["box"])
    assert seen["login"]["later"]["status"] == "exited"


def test_a_served_broker_keeps_its_session_open_and_ends_with_it(seen):
    assert (seen["serve"]["session"], seen["serve"]["exit"]) == ("active", 0)


def test_a_unit_that_is_not_delegated_is_untouched(seen):
    assert (seen["root service"]["controllers"], seen["root service"]["children"]) == ("", [])


@pytest.mark.parametrize("case", ["login", "serve", "end"])
def test_nothing_is_left(seen, case):
    assert seen[case]["left"] == []
