"""The docker and podman backends, when options are wrong, engines misbehave or sbx is killed."""
import concurrent.futures
import contextlib
import json
import os
import random
import re
import signal
import threading
import time

import pytest

import harness
from containers import ContainerTests, failure, keepers, waiting_run
from hosts import engines
from hosts.engine_proxy import reply


def is_create(request):
    return "/containers/create" in request.path and b"never-started" not in request.body


def is_inspect(request):
    return re.search(r"/containers/[^/]+/json", request.path)


def answering(place, answer):
    return lambda request: answer if re.search(place, request.path) else None


def changing_create(change):
    def meddle(request):
        if is_create(request):
            body = json.loads(request.body)
            change(body)
            request.body = json.dumps(body).encode()

    return meddle


def showing(changes):
    def meddle(request):
        if is_inspect(request):
            real = json.loads(request.ask_engine()[1])
            host = {**real["HostConfig"], **changes.get("HostConfig", {})}
            return reply(200, {**real, **changes, "HostConfig": host})

    return meddle


def drop(body, docker_keys, podman_key):
    for key in docker_keys:
        body.get("HostConfig", {}).pop(key, None)
    body.get("resource_limits", {}).pop(podman_key, None)


LIMITS = {"memory": (["Memory", "MemorySwap"], "memory"), "processes": (["PidsLimit"], "pids"),
          "cpus": (["CpuQuota", "CpuPeriod"], "cpu")}


class TestOptions(ContainerTests):
    @pytest.mark.parametrize("options", [
        {"socket": "unix:///absent"}, {"socket": "/" + "x" * 200}, {"image": ""},
        {"image": "a/../../containers/x"}, {"image": "python:3?force=1"}, {"runtime": ""},
        {"timeout": 0}], ids=str)
    def test_check_refuses(self, box, options):
        done = box.configure(options=options)("check", text=True)
        assert done.returncode != 0 and f"`{next(iter(options))}`" in done.stderr

    def test_no_socket(self, box):
        box.configure(options={"socket": box.folder / "absent"})
        assert re.search("absent: No such file.*systemctl", failure(box))

    def test_no_permission(self, box):
        box.uid = harness.ORDINARY_UID
        assert re.search("Permission denied.*broker", failure(box))

    def test_the_other_engines_plugin(self, box, engine):
        other = {"docker": "podman", "podman": "docker"}[engine.name]
        box.configure(options={"module": f"sbx_{other}.so"})
        assert f"use sbx_{engine.name}.so" in failure(box)

    def test_a_runtime_that_would_not_be_used(self, box):
        box.configure(options={"runtime": "kata-absent"})
        assert re.search("runtime.*kata-absent", failure(box))


class TestDroppedSettings(ContainerTests):
    @pytest.mark.parametrize("limit", LIMITS)
    def test_a_limit_that_the_engine_drops(self, box, through_proxy, limit):
        through_proxy(changing_create(lambda body: drop(body, *LIMITS[limit])), limits={"cpus": 1})
        assert f"dropped the `{limit}` limit" in failure(box)

    @pytest.mark.parametrize("limit", LIMITS)
    def test_a_limit_that_the_engine_only_claims(self, box, through_proxy, limit):
        dropping = changing_create(lambda body: drop(body, *LIMITS[limit]))
        claiming = showing({"HostConfig": {"Memory": 256 << 20, "PidsLimit": 65,
                                           "CpuQuota": 100000, "CpuPeriod": 100000}})
        through_proxy(lambda request: dropping(request) or claiming(request), limits={"cpus": 1})
        assert f"does not hold `{limit}`" in failure(box)

    @pytest.mark.parametrize("shown, complaint", [
        ({"Mounts": [{"Destination": "/added", "RW": True}]}, "/added writable"),
        ({"HostConfig": {"ReadonlyRootfs": False}}, "root writable"),
        ({"HostConfig": {"NetworkMode": "host"}}, "network `host`"),
        ({"HostConfig": {"Privileged": True}}, "privileged mode"),
        ({"HostConfig": {"CapAdd": ["SYS_ADMIN"]}}, "capabilities"),
        ({"BoundingCaps": ["CAP_CHOWN"]}, "capabilities"),
        ({"HostConfig": {"Devices": [{"PathOnHost": "/dev/zero"}]}}, "devices of the host"),
        ({"HostConfig": {"IpcMode": "host"}}, "host's IPC namespace"),
        ({"HostConfig": {"CgroupnsMode": "host"}}, "host's cgroup namespace"),
        ({"OCIRuntime": "runsc"}, '`runtime` to "runsc"')], ids=lambda value: str(value)[:30])
    def test_a_container_that_is_not_as_asked(self, box, through_proxy, shown, complaint):
        through_proxy(showing(shown))
        assert complaint in failure(box)

    @pytest.mark.parametrize("host, complaint", [({}, "uses no cgroups"),
                                                 ({"MemorySwap": -1}, "swap accounting")], ids=str)
    def test_what_the_guest_cannot_see_under_gvisor(self, box, through_proxy, host, complaint):
        def meddle(request):
            if request.path.endswith("/info"):
                return reply(200, {"CgroupDriver": "none"})
            return showing({"OCIRuntime": "gvisor", "HostConfig": host})(request)

        through_proxy(meddle, {"runtime": "gvisor"})
        assert complaint in failure(box)


def speaking(oldest, newest, libpod="5.8.2"):
    """Makes the engine accept these minor API versions, and no others."""
    def meddle(request):
        if request.path == "/_ping":
            head, body = request.ask_engine()
            head = re.sub(rb"(?im)^api-version: \S+", b"API-Version: 1.%d" % newest, head)
            return re.sub(rb"(?i)(?<=libpod-api-version: )\S+", libpod.encode(), head) + body
        if asked := re.match(r"/v1\.(\d+)(/.*)", request.path):
            if not oldest <= int(asked[1]) <= newest:
                return reply(400, {"message": "unsupported API version"})
            request.path = "/v1.41" + asked[2]

    return meddle


class TestReplies(ContainerTests):
    @pytest.mark.parametrize("oldest, newest", [(12, 43), (44, 52), (40, 100)])
    def test_the_version_is_negotiated(self, box, through_proxy, oldest, newest):
        through_proxy(speaking(oldest, newest))
        assert box.output("print(1)") == "1\n"

    def test_an_old_engine(self, box, through_proxy):
        through_proxy(speaking(12, 40, "3.4.4"))
        assert "too old; upgrade" in failure(box)

    @pytest.mark.parametrize("place, answer, complaint", [
        ("/_ping", b"SSH-2.0\r\n", "failed to answer a ping"),
        ("/_ping", reply(200, b"OK"), "names no API version"),
        ("/volumes/", reply(200, b'{"Mountpoint": '), "malformed: the JSON is cut short"),
        ("/volumes/", reply(200, {"Mountpoint": 7}), "no mount point"),
        ("/containers/create", reply(500, {"message": "no\nspace\x1b"}), "the container: no"),
        ("/containers/sbx-.*/json", reply(200, []), "does not describe a container"),
        ("/attach", b"nonsense\r\n\r\n", "not HTTP"),
        ("/attach", b"x" * 100000, "head never ends"),
        ("/attach", reply(409, b"it is paused"), "attach to the container: it is paused"),
        ("/attach", reply(101, b"plain text"), "not in frames"),
        ("/start", b"", "failed to start the container"),
    ], ids=lambda value: value if isinstance(value, str) else "")
    def test_a_bad_reply(self, box, through_proxy, place, answer, complaint):
        through_proxy(answering(place, answer))
        message = failure(box)
        assert complaint in message and message.isprintable()

    @pytest.mark.parametrize("place", ["/_ping", "/attach"])
    def test_no_reply(self, box, through_proxy, place):
        def meddle(request):
            if place in request.path:
                return request.client.recv(1)  # until sbx hangs up

        through_proxy(meddle, {"timeout": 1})
        assert "within 1s; restart it, or raise the plugin's `timeout`" in failure(box)

    def test_a_pull_that_fails_part_way(self, box, through_proxy):
        report = b'{"status": "Downloading"}\r\n{"errorDetail": {"message": "no space left"}}'
        through_proxy(answering("/images/create", reply(200, report)),
                      {"image": "127.0.0.1:1/absent", "pull": True})
        assert "could not pull 127.0.0.1:1/absent: no space left" in failure(box)


def kill_all(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class TestCleanUp(ContainerTests):
    """The `box` fixture ends each test by waiting for the engine to list nothing of ours."""

    def test_a_hundred_runs_with_a_third_killed(self, box):
        def run(number):
            with box.start("run", "-c", f"print({number})") as process:
                if number % 3 == 0:
                    time.sleep(random.uniform(0, 0.3))
                    process.kill()
                assert process.communicate()[0] == b"%d\n" % number or number % 3 == 0

        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(run, range(100)))

    def test_sbx_and_its_keeper_are_both_killed(self, box):
        with waiting_run(box) as process:
            process.send_signal(signal.SIGSTOP)
            kill_all(harness.descendants(process.pid))

    def test_the_keeper_is_killed_before_the_start(self, box, through_proxy):
        reached = threading.Event()

        def meddle(request):
            if is_inspect(request):
                reached.set()
                return request.client.recv(1)

        through_proxy(meddle)
        with box.start("run", "--json", "-c", "print(1)") as process:
            assert reached.wait(30)
            kill_all(harness.descendants(process.pid))
            assert json.loads(process.communicate()[0])["status"] == "error"

    def test_a_sweep_takes_the_abandoned_and_spares_the_rest(self, box, engine):
        def make(name, owner, start_by, running):
            engine.run("create", "--name", f"sbx-{name}", "--network=none", "--stop-timeout=0",
                       f"--cgroup-parent={engine.cgroup}", f"--label=sbx.box={name}",
                       f"--label=sbx.owner={owner}", f"--label=sbx.start-by={start_by}",
                       engines.IMAGE, "sleep", "100")
            if running:
                engine.request("POST", f"/containers/sbx-{name}/start")

        with waiting_run(box):
            [earlier] = engine.containers()
            dead = engine.get(f"/containers/{earlier}/json")["Config"]["Labels"]["sbx.owner"]
        assert harness.eventually(lambda: not os.path.exists(f"/proc/{dead.split('/')[-1]}"))
        alive = re.sub(r"\d+$", str(os.getpid()), dead)
        make("orphan", dead, 2**40, running=True)
        make("never-started", "elsewhere/1", 1, running=False)
        make("starting", "elsewhere/1", 2**40, running=False)
        make("pooled", alive, 1, running=True)
        make("pooled-elsewhere", "elsewhere/1", 1, running=True)

        assert box.output("print(1)") == "1\n"
        assert harness.eventually(lambda: not keepers(box))
        spared = sorted(engine.containers())
        engine.run("rm", "--force", *spared)
        assert spared == ["sbx-pooled", "sbx-pooled-elsewhere", "sbx-starting"]

    def test_the_container_is_killed(self, box, engine):
        with waiting_run(box) as process:
            engine.request("POST", f"/containers/{engine.containers()[0]}/kill")
            assert process.wait() == 125
            assert b"the container ended early" in process.stderr.read()

    def test_the_engine_dies_and_comes_back(self, box, engine):
        with waiting_run(box) as process:
            engine.stop()
            try:
                assert process.wait() == 125
                assert b"went away during the run" in process.stderr.read()
            finally:
                engine.start()

    def test_the_engine_stalls(self, box, engine):
        box.configure(limits={"wall": "1s"})
        with waiting_run(box) as process:
            engine.send_signal(signal.SIGSTOP)
            try:
                assert process.wait() == 125
                assert b"stopped answering" in process.stderr.read()
            finally:
                engine.send_signal(signal.SIGCONT)
