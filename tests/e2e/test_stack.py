"""The stack: who is called, in what order, and what follows when a plugin goes wrong."""
import os

import pytest

import harness

FAULTS = ["fails", "returns 1", "crashes", "exits", "hangs"]


def stack(sbx, **faults):
    """Stacks the named instances in order. A name's first letter gives its kind."""
    modules = {"g": "test_guard.so", "a": "test_audit.so"}
    return sbx.configure(stack=list(faults), plugins={
        name: {"module": modules[name[0]], "trace": sbx.folder / "trace", "fault": fault}
        for name, fault in faults.items()})


def calls(sbx):
    """Each is [name and step, the run's id, the run, the outcome if there is one]."""
    return [line.split("|") for line in (sbx.folder / "trace").read_text().splitlines()]


def steps(sbx):
    return [call[0] for call in calls(sbx)]


def assert_denied(result):
    assert (result["status"], result["exit_code"], result["stdout"]) == ("denied", 125, "")


def test_guards_come_first_and_all_see_the_same_run(sbx):
    stack(sbx, a1="", g1="", a2="", g2="")
    assert sbx.run("exit(3)", "--limit", "wall=2s", args=["word"])["exit_code"] == 3
    assert steps(sbx) == ["g1 admit", "g2 admit", "a1 start", "a2 start", "a1 end", "a2 end"]
    assert len({call[1] for call in calls(sbx)}) == 1
    assert {call[2] for call in calls(sbx)} == {f"{os.getuid()} test box 2000 python exit(3) word"}
    assert calls(sbx)[-1][3] == "exited 3 -"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_guard_that_goes_wrong_denies(sbx, fault):
    assert_denied(stack(sbx, a1="", g1=f"admit {fault}", g2="").run("print(1)"))
    assert steps(sbx) == ["g1 admit", "a1 end"]
    assert calls(sbx)[-1][3] == "denied 125 g1"


@pytest.mark.parametrize("fault", FAULTS)
def test_an_audit_plugin_that_cannot_start_denies(sbx, fault):
    assert_denied(stack(sbx, a1="", a2=f"start {fault}", a3="").run("print(1)"))
    ends = {call[0]: call[3] for call in calls(sbx) if call[0].endswith("end")}
    assert ends["a1 end"] == ends["a3 end"] == "denied 125 a2"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_plugin_that_cannot_load_denies(sbx, fault):
    assert_denied(stack(sbx, g1=f"check {fault}", a1="").run("print(1)"))
    assert [(call[0], call[3]) for call in calls(sbx)] == [("a1 end", "denied 125 g1")]


@pytest.mark.parametrize("fault", FAULTS)
def test_an_end_that_cannot_be_recorded_is_an_error_that_others_hear_past(sbx, fault):
    result = stack(sbx, a1=f"end {fault}", a2="").run("print(1)")
    assert (result["status"], result["exit_code"]) == ("error", 125)
    assert "the program ran" in result["message"]
    assert steps(sbx) == ["a1 start", "a2 start", "a1 end", "a2 end"]


def test_a_missing_module_denies(sbx):
    sbx.configure(plugins={"gone": {"module": "sbx_gone.so"}}, stack=["gone"])
    result = sbx.run("print(1)")
    assert_denied(result)
    assert "sbx_gone.so" in result["message"]


def test_kinds_cannot_change_places(sbx):
    sbx.configure(stack=["box"])
    assert "only guards and audit plugins" in sbx("check", text=True).stderr
    assert_denied(sbx.run("print(1)"))

    sbx.configure(options={"module": "sbx_access.so", "users": ["0"]})
    assert "is no backend" in sbx.run("print(1)")["message"]


def test_a_denied_run_opens_no_box_that_costs_something(sbx_on):
    sbx = sbx_on(harness.Backend("test_backend.so", {"fault": "open crashes"}))
    assert_denied(stack(sbx, g1="admit fails").run("print(1)"))
    assert "crashed" in stack(sbx, g1="").run("print(1)")["message"]


def test_a_failed_backend_is_heard(sbx_on):
    sbx = sbx_on(harness.Backend("test_backend.so", {"fault": "open fails"}))
    assert stack(sbx, a1="").run("print(1)")["status"] == "error"
    assert calls(sbx)[-1][3] == "error 125 -"


def test_a_crashing_guard_leaves_the_broker_serving(sbx):
    socket = sbx.folder / "socket"
    sbx.configure(
        plugins={"bad": {"module": "test_guard.so", "trace": sbx.folder / "trace",
                         "fault": "admit crashes"}},
        top={"broker": {"socket": socket},
             "tiers": {"guarded": {"backend": "box", "stack": ["bad"]}}})
    with sbx.serving(socket):
        assert_denied(sbx.run("print(1)", "-t", "guarded"))
        assert sbx.output("print(1)") == "1\n"
