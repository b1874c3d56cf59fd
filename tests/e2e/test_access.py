"""sbx_access.so, run directly and through a broker."""
import grp
import pwd
import subprocess

import pytest

import harness

pytestmark = harness.needs_root

NOBODY = pwd.getpwuid(65534).pw_name
NOGROUP = grp.getgrgid(65534).gr_name


def guard(sbx, top=None, **options):
    return sbx.configure(plugins={"staff": {"module": "sbx_access.so", **options}},
                         stack=["staff"], top=top)


def run_as(sbx, uid, groups=(), wrapper=()):
    return subprocess.run(
        [*harness.as_user(uid, groups), *wrapper, *sbx.argv("run", "--exec", "echo", "ran")],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def is_admitted(sbx, uid, groups=(), wrapper=()):
    done = run_as(sbx, uid, groups, wrapper)
    if done.returncode == 0:
        assert done.stdout == "ran\n"
    else:
        assert (done.returncode, done.stdout) == (125, "")
        assert f"uid {uid} may not use the tier `test`" in done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("brokered", [False, True], ids=["direct", "brokered"])
@pytest.mark.parametrize("options, admitted, denied", [
    ({"users": ["1500"]}, [(1500, [])], [(1501, []), (1501, [1500]), (0, [])]),
    ({"users": ["root", NOBODY]}, [(0, []), (65534, [])], [(1500, [0, 65534])]),
    ({"groups": ["1600"]}, [(1600, []), (1500, [*range(2000, 3000), 1600])], [(1500, [160])]),
    ({"groups": [NOGROUP]}, [(65534, []), (1500, [65534])], [(1500, [1600])]),
    ({"users": ["1500"], "groups": [NOGROUP]}, [(1500, []), (1501, [65534])], [(1501, [])]),
], ids=["uid", "user", "gid", "group", "both"])
def test_only_those_listed_are_admitted(sbx, brokered, options, admitted, denied):
    def verdicts():
        return [is_admitted(sbx, *caller) for caller in admitted + denied]

    socket = sbx.folder / "socket"
    guard(sbx, {"broker": {"socket": socket}} if brokered else None, **options)
    if brokered:
        with sbx.serving(socket):
            found = verdicts()
    else:
        found = verdicts()
    assert found == [True] * len(admitted) + [False] * len(denied)


def test_variables_do_not_say_who_is_calling(sbx):
    guard(sbx, users=["root"])
    assert not is_admitted(sbx, 1500, wrapper=["env", "USER=root", "LOGNAME=root", "SUDO_UID=0"])


def test_the_broker_sees_through_a_user_namespace(sbx):
    socket = sbx.folder / "socket"
    with guard(sbx, {"broker": {"socket": socket}}, users=["root"], groups=["0"]).serving(socket):
        assert not is_admitted(sbx, 1500, wrapper=["unshare", "--map-root-user"])


def test_an_unknown_name_is_reported_and_spoils_nothing(sbx):
    guard(sbx, users=["no-such-user", NOBODY])
    assert is_admitted(sbx, 65534)
    assert "the user `no-such-user`, which this host cannot find" in run_as(sbx, 1500).stderr


def test_a_denial_is_a_result(sbx):
    result = guard(sbx, users=["1500"]).run("print(1)")
    assert (result["status"], result["exit_code"], result["stdout"]) == ("denied", 125, "")
    assert "`staff`" in result["message"]


@pytest.mark.parametrize("options, complaint", [
    ({}, "would admit nobody"),
    ({"users": [], "groups": []}, "would admit nobody"),
    ({"users": [""]}, "is no user"),
    ({"users": ["4294967296"]}, "is no user"),  # would wrap round to root
    ({"groups": ["9" * 30]}, "is no group"),
    ({"user": ["root"]}, "did you mean `users`"),
    ({"users": "root"}, "users"),
])
def test_bad_options_admit_nobody(sbx, options, complaint):
    checked = guard(sbx, **options)("check", text=True)
    assert checked.returncode != 0
    assert checked.stderr.startswith(f"{sbx.policy}:2:") and complaint in checked.stderr
    assert sbx.run("print(1)")["status"] == "denied"
