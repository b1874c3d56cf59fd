"""sbx serve: who may run, how many at once, and what survives bad clients and signals."""
import concurrent.futures
import contextlib
import json
import os
import pathlib
import random
import signal
import socket
import subprocess
import time

import harness

HOLD = "print('started'); input()"
ALICE, BOB = 1501, 1502


def configure(sbx, broker=None, tiers=None, **more):
    sbx.socket = sbx.folder / "broker.sock"
    return sbx.configure(
        top={"broker": {"socket": sbx.socket, **(broker or {})}, "tiers": tiers or {}}, **more
    )


def caller(sbx, uid):
    """The same sbx and policy, as another user."""
    other = harness.Sbx.__new__(harness.Sbx)
    other.__dict__.update(sbx.__dict__, uid=uid)
    return other


def hold(sbx, *options):
    """Starts a run that lasts until its stdin is closed."""
    run = sbx.start("run", *options, "-c", HOLD)
    assert run.stdout.readline() == b"started\n"
    return run


def release(run):
    run.communicate(b"\n", timeout=30)
    return run.returncode


def log(sbx):
    return (sbx.folder / "broker.log").read_text()


def connections(sbx):
    return pathlib.Path("/proc/net/unix").read_text().count(str(sbx.socket)) - 1


def test_with_the_broker_down_nothing_runs(sbx):
    configure(sbx)
    result = sbx.run("print(1)")
    assert (result["status"], result["stdout"]) == ("error", "")
    assert "sbx serve" in result["message"]
    assert sbx("selftest").returncode == sbx("bench").returncode == 1


def test_commands_work_through_it(sbx):
    configure(sbx)
    (sbx.folder / "given").write_bytes(bytes(range(256)) * 4096)
    with sbx.serving(sbx.socket):
        done = sbx(
            "run",
            "--in",
            "given",
            "--out",
            "out",
            "--env",
            "A=b",
            "-l",
            "shell",
            "-c",
            "cp given copy; wc -c; echo $A $1 >&2; exit 3",
            "c",
            input=bytes(3 << 20),
        )
        assert (done.returncode, done.stdout, done.stderr) == (3, b"%d\n" % (3 << 20), b"b c\n")
        assert (sbx.folder / "out/copy").read_bytes() == (sbx.folder / "given").read_bytes()
        assert sbx.run("", "--limit", "wall=1h")["status"] == "denied"
        assert "did you mean `test`" in sbx.run("", "-t", "tset")["message"]
        assert sbx("selftest", "--conformance").returncode == 0
        assert sbx("bench", "-n", "3").returncode == 0
        assert b"wall" in sbx("doctor").stdout


@harness.needs_root
def test_it_opens_no_path_for_a_caller(sbx):
    private = sbx.folder / "private"
    private.mkdir(0o700)
    (private / "secret").write_text("s3cr3t")
    configure(sbx, secrets={"KEY": private / "secret"})
    with sbx.serving(sbx.socket):
        alice = caller(sbx, ALICE)
        assert alice.output("import os; print(os.environ['KEY'])") == "s3cr3t\n"
        assert "Permission denied" in alice.run("", "--in", private / "secret")["message"]
        assert "Permission denied" in alice.run("", "--out", private / "out")["message"]
        alice.output("open('mine', 'w')", "--out", "out")
        assert (sbx.folder / "out/mine").stat().st_uid == ALICE


@harness.needs_root
def test_a_user_without_the_docker_socket_is_served_audited_and_denied(sbx_on):
    sbx = sbx_on("docker")
    audit = sbx.folder / "audit.jsonl"
    plugins = {
        "log": {"module": "sbx_audit.so", "file": audit},
        "admins": {"module": "sbx_access.so", "users": ["root"]},
    }
    alice = caller(sbx, ALICE)
    assert alice.run("print(1)")["status"] == "error"

    configure(
        sbx,
        plugins=plugins,
        stack=["log"],
        tiers={"closed": {"backend": "box", "stack": ["admins", "log"]}},
    )
    with sbx.serving(sbx.socket):
        assert alice.output("print(1)") == "1\n"
        assert alice.run("print(1)", "-t", "closed")["status"] == "denied"
    records = [json.loads(line) for line in audit.read_text().splitlines()]
    assert [(record["caller"]["uid"], record.get("status")) for record in records] == [
        (ALICE, None),
        (ALICE, "exited"),
        (ALICE, "denied"),
    ]
    assert subprocess.run([*harness.as_user(ALICE), "test", "-r", audit]).returncode == 1


def test_runs_beyond_the_bound_queue_and_then_are_refused(sbx):
    configure(sbx, {"queue": 1}, max_runs=1, tiers={"other": {"backend": "box"}})
    with sbx.serving(sbx.socket):
        first = hold(sbx)
        queued = sbx.start("run", "-c", "print('second')")
        assert harness.eventually(lambda: connections(sbx) == 2)
        time.sleep(0.2)
        assert "queue is full" in sbx.run("")["message"]
        assert sbx.output("print(1)", "-t", "other") == "1\n"
        assert queued.poll() is None
        assert release(first) == 0
        assert queued.communicate(timeout=30)[0] == b"second\n"


@harness.needs_root
def test_the_queue_is_fair_between_callers(sbx):
    configure(sbx, {"max_runs": 2, "max_runs_per_caller": 2, "queue": 3})
    with sbx.serving(sbx.socket):
        alice, bob = caller(sbx, ALICE), caller(sbx, BOB)
        running = [hold(alice), hold(alice)]
        waiting = [alice.start("run", "-c", HOLD) for _ in range(3)]
        assert harness.eventually(lambda: connections(sbx) == 5)
        time.sleep(0.2)

        # Bob comes last to a full queue. He takes one of Alice's places in it, and goes first.
        late = bob.start("run", "-c", HOLD)
        assert harness.eventually(lambda: [run.poll() for run in waiting].count(125) == 1)
        release(running.pop())
        assert late.stdout.readline() == b"started\n"
        assert [release(run) for run in [late, *running]] == [0, 0]
        for run in waiting:
            run.kill()
            run.communicate()


@harness.needs_root
def test_one_caller_cannot_take_every_place(sbx):
    configure(sbx, {"max_runs": 2, "queue": 0})
    with sbx.serving(sbx.socket):
        run = hold(caller(sbx, ALICE))
        assert caller(sbx, ALICE).run("")["status"] == "error"
        assert caller(sbx, BOB).output("print(1)") == "1\n"
        release(run)


def test_bad_clients_and_plugins_hurt_no_other_run(sbx):
    configure(
        sbx,
        limits={"output": "100M"},
        tiers={"broken": {"backend": "crasher"}},
        plugins={"crasher": {"module": "test_backend.so", "fault": "open crashes"}},
    )
    with sbx.serving(sbx.socket), contextlib.ExitStack() as stack:
        bystander = hold(sbx)
        unread = stack.enter_context(sbx.start("run", "-c", "print('x' * (50 << 20))"))
        stack.callback(unread.kill)
        for attempt in range(400):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(sbx.socket))
            with contextlib.suppress(OSError):
                client.send([b"", b"\1", random.Random(attempt).randbytes(4096)][attempt % 3])
        assert "crashed" in sbx.run("", "-t", "broken")["message"]
        assert sbx.output("print(1)") == "1\n"
        assert release(bystander) == 0


def test_reload_retires_old_boxes_and_keeps_a_working_policy(sbx):
    show = "import os; print(os.environ['ERA'])"
    configure(sbx, env={"ERA": "old"}, pool={"size": 2})
    with sbx.serving(sbx.socket) as broker:
        assert harness.eventually(lambda: sbx.run(show)["warm"])
        running = hold(sbx)
        configure(sbx, env={"ERA": "new"}, pool={"size": 2})
        broker.send_signal(signal.SIGHUP)
        assert harness.eventually(lambda: "reloaded" in log(sbx))
        assert [sbx.output(show) for _ in range(4)] == ["new\n"] * 4
        assert release(running) == 0

        configure(sbx, env={"ERA": "newer"}, options={"misspelt": 1})
        broker.send_signal(signal.SIGHUP)
        assert harness.eventually(lambda: "keeping the old policy" in log(sbx))
        assert sbx.output(show) == "new\n"


def test_sigterm_drains(sbx):
    configure(sbx, pool={"size": 1})
    with sbx.serving(sbx.socket) as broker:
        running = hold(sbx)
        broker.terminate()
        assert harness.eventually(lambda: not harness.accepts(sbx.socket))
        assert broker.poll() is None
        assert (release(running), broker.wait(30)) == (0, 0)
        assert sbx.backend.leftovers() == []


def test_after_sigkill_nothing_is_left_and_it_starts_again(box):
    configure(box, pool={"size": 1})
    with box.serving(box.socket) as broker:
        assert "already serves" in box("serve", text=True).stderr
        running = hold(box)
        family = harness.descendants(broker.pid)
        broker.kill()
        assert running.wait(30) == 125 and b"broker went away" in running.communicate()[1]
        assert harness.eventually(lambda: not any(map(harness.is_alive, family)), 40)
        assert harness.eventually(lambda: not box.backend.leftovers())
    with box.serving(box.socket):
        assert box.output("print(1)") == "1\n"


def test_socket_activation(sbx):
    configure(sbx)
    broker = subprocess.Popen(["systemd-socket-activate", "-l", sbx.socket, *sbx.argv("serve")])
    try:
        assert harness.eventually(sbx.socket.exists)
        assert sbx.output("print(1)") == "1\n"
    finally:
        broker.terminate()
        assert broker.wait(30) == 0


def footprint(pid):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def mixed_run(sbx, number):
    """One of several kinds of run, each with a result of its own. False if it was wrong."""
    chance = random.Random(number)
    args, stdin, expected = chance.choice(
        [
            (["-c", f"print({number})"], "", 0),
            (["-c", "print(input())"], f"{number}\n", 0),
            (["-l", "shell", "-c", f"echo $1; exit {number % 100}", number], "", number % 100),
            (["--env", f"N={number}", "--exec", "printenv", "N"], "", 0),
            (["-t", "cold", "--exec", "cat"], f"{number}\n", 0),
        ]
    )
    with sbx.start("run", *args, text=True) as run:
        if chance.random() < 0.1:
            time.sleep(chance.random() * 0.2)
            run.kill()
            return True
        return (*run.communicate(stdin, timeout=120), run.returncode) == (
            f"{number}\n",
            "",
            expected,
        )


def test_many_clients_each_get_their_own_result(sbx):
    """SBX_SOAK_RUNS=10000 makes it a soak."""
    runs = int(os.environ.get("SBX_SOAK_RUNS", 1000))
    configure(sbx, pool={"size": 4}, tiers={"cold": {"backend": "box"}})
    with sbx.serving(sbx.socket) as broker, concurrent.futures.ThreadPoolExecutor(64) as clients:

        def phase(numbers):
            for index, right in enumerate(clients.map(lambda n: mixed_run(sbx, n), numbers)):
                assert right, numbers[index]
                if numbers[index] == runs // 2:
                    broker.send_signal(signal.SIGHUP)
            assert harness.eventually(lambda: len(harness.descendants(broker.pid)) == 4 * 5)
            return footprint(broker.pid)

        before, after = phase(range(runs // 5)), phase(range(runs // 5, runs))
        print(f"the broker's kB and descriptors: {before}, then {after}")
        assert log(sbx).splitlines()[1:] == ["sbx: reloaded the policy"]
        assert after[1] == before[1]

        # The sanitizers hold freed memory back.
        assert after[0] - before[0] < 256 or b"libasan" in sbx.program.read_bytes()
