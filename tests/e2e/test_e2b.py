"""The e2b backend on a healthy service: what it asks for, what it refuses, and what it costs."""
import contextlib
import hashlib
import json
import os
import random
import socket
import subprocess
import textwrap
import threading
import time

import pytest

import harness
from backends.e2b import on_stand_in
from hosts.e2b_standin import StandIn, Template
from hosts.e2b_standin.network import MACHINE_ADDRESS, OUTSIDE_ADDRESS

needs_root = pytest.mark.skipif(not harness.IS_ROOT, reason="the stand-in's network needs root")


@pytest.fixture
def service():
    """A stand-in for one test, which must break none of its rules and leave no sandbox."""
    with harness.open_folder() as folder, StandIn(folder) as started:
        yield started
        assert harness.eventually(lambda: not started.sandboxes(), 15)
        assert started.violations == []


@pytest.fixture
def e2b(service, sbx_on):
    return sbx_on(on_stand_in(service))


def error_of(result):
    assert (result["status"], result["exit_code"]) == ("error", 125), result
    return result["message"]


def created_with(service):
    return json.loads(service.seen("create")[-1].body)


def test_the_sandbox_is_closed_and_short_lived(e2b, service):
    assert e2b.output("print(1)", "--limit", "wall=2500ms") == "1\n"
    asked = created_with(service)
    assert list(asked.pop("metadata")) == ["sbx_box"]
    assert asked == {"templateID": "base", "timeout": 23, "autoPause": False,
                     "allow_internet_access": False, "network": {"allowPublicTraffic": False}}


@contextlib.contextmanager
def with_servers(service, side):
    """Before the next program starts, one side of its network listens on every address."""
    def listen():
        stack.enter_context(socket.create_server(("::", 7000), family=socket.AF_INET6,
                                                 dualstack_ipv6=True))
        datagrams.append(stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)))
        datagrams[0].bind(("", 7000))
        datagrams[0].setblocking(False)
        abstract = stack.enter_context(socket.socket(socket.AF_UNIX))
        abstract.bind("\0server")
        abstract.listen()

    def before_start(serve):
        [sandbox] = service.control.sandboxes.values()
        getattr(sandbox.machine.network, side).call(listen)
        return serve()

    datagrams = []
    service.inject("start", before_start)
    with contextlib.ExitStack() as stack:
        yield datagrams


@needs_root
def test_an_open_network_reaches_no_server_of_the_vm(e2b, service):
    code = f"""
import socket
[gateway] = [socket.inet_ntoa(bytes.fromhex(row[2])[::-1])
             for row in map(str.split, open("/proc/net/route")) if row[1] == "00000000"]
addresses = ["127.0.0.1", "127.0.1.1", "0.0.0.0", "{MACHINE_ADDRESS}", gateway]
for address in *addresses, "255.255.255.255", "224.0.0.1":
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.sendto(b"reached", (address, 7000))
socket.setdefaulttimeout(2)
print([a for a in addresses if socket.socket().connect_ex((a, 7000)) == 0],
      socket.socket(socket.AF_INET6).connect_ex(("::1", 7000)) == 0,
      socket.socket(socket.AF_UNIX).connect_ex("\\0server") == 0)
"""
    with with_servers(service, "machine") as datagrams:
        assert e2b.configure(network="open").output(code) == "[] False False\n"
        pytest.raises(BlockingIOError, datagrams[0].recv, 100)
    assert "template's own servers" not in " ".join(e2b("doctor", "-t", "test", text=True)
                                                    .stdout.split())


@needs_root
def test_the_vm_has_no_ipv6_address_on_the_programs_link(e2b, service):
    with e2b.configure(network="open").start("run", "-c", "print('up'); input()") as process:
        assert process.stdout.readline() == b"up\n"
        [sandbox] = service.control.sandboxes.values()
        links = json.loads(sandbox.machine.network.machine.call(
            subprocess.check_output, ["ip", "-json", "address"]))
        process.communicate(b"\n")
    assert [address["family"] for link in links if link["ifname"] == "sbx"
            for address in link["addr_info"]] == ["inet"]


@needs_root
@pytest.mark.parametrize("tool", ["ip", "iptables"])
def test_an_open_network_that_cannot_be_separated_is_refused(e2b, service, tool):
    service.templates["base"] = Template(broken=(tool,))
    assert e2b.output("print(1)") == "1\n"
    result = e2b.configure(network="open").run("print('ran')")
    assert "has ip and iptables" in error_of(result) and result["stdout"] == ""


@needs_root
def test_an_open_network_reaches_the_outside_and_the_programs_own_servers(e2b, service):
    code = f"""
import socket
socket.create_connection(("{OUTSIDE_ADDRESS}", 7000), 5)
socket.socket(type=socket.SOCK_DGRAM).sendto(b"reached", ("{OUTSIDE_ADDRESS}", 7000))
own = socket.create_server(("localhost", 0))
socket.create_connection(own.getsockname(), 5)
"""
    with with_servers(service, "outside") as datagrams:
        e2b.configure(network="open").output(code)
        assert datagrams[0].recv(100) == b"reached"
    assert created_with(service)["allow_internet_access"] is True
    assert created_with(service)["network"] == {"allowPublicTraffic": False}


def test_the_program_has_no_way_to_root(e2b):
    said = e2b.output("import os; print(os.getuid()); print(open('/proc/self/status').read())")
    assert said.startswith("65534\n")
    assert "NoNewPrivs:\t1" in said and f"CapBnd:\t{0:016}" in said


def test_the_program_inherits_only_the_path(e2b):
    names = {line.partition("=")[0] for line in e2b.result("--exec", "env")["stdout"].splitlines()}
    assert "PATH" in names and "E2B_SANDBOX" not in names


def test_code_and_secrets_stay_out_of_what_e2b_logs(e2b, service):
    (e2b.folder / "secret").write_text("hunter2")
    e2b.configure(secrets={"TOKEN": e2b.folder / "secret"})
    assert e2b.output("import os; print(os.environ['TOKEN'])") == "hunter2\n"
    for request in service.seen("create") + service.seen("start"):
        assert b"hunter2" not in request.body and b"TOKEN" not in request.body


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\r\n", "  {}\n\n"])
def test_a_key_file_as_editors_save_it(e2b, service, saved):
    service.key_file.write_text(saved.format(service.key), newline="")
    assert e2b.output("print(1)") == "1\n"


def test_a_key_from_the_environment_is_shown_nowhere(e2b, service):
    del e2b.backend.options["api_key_file"]
    e2b.configure(options={"api_key_env": "MY_KEY"})
    env = {**os.environ, "MY_KEY": service.key}
    assert service.key not in e2b.output("import os; print(os.environ)", env=env)
    checked = e2b("check", env=env, text=True)
    assert checked.returncode == 0 and service.key not in checked.stdout + checked.stderr


def test_no_variable_redirects_a_request(e2b):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"http://127.0.0.1:{decoy.getsockname()[1]}"
        names = ("http_proxy", "ALL_PROXY", "E2B_API_URL", "E2B_SANDBOX_URL")
        assert e2b.output("print(1)", env=dict.fromkeys(names, url)) == "1\n"
        decoy.setblocking(False)
        pytest.raises(BlockingIOError, decoy.accept)


@pytest.mark.parametrize("option, value, words", [
    ("api_url", "http://example.test", "only to loopback"),
    ("sandbox_url", "http://example.test", "only to loopback"),
    ("api_url", "https://name:hunter2@example.test", "password"),
    ("domain", "https://example.test", "bare name"),
    ("template", "", "empty"),
    ("api_key_env", "e2b_" + "0123456789" * 4, "not the key"),
    ("api_key_file", "e2b.key", "absolute"),
    ("patience", 0, "seconds"),
    ("grace", 10**6, "seconds"),
])
def test_check_refuses_a_bad_option(e2b, option, value, words):
    checked = e2b.configure(options={option: value})("check", text=True)
    assert checked.returncode != 0
    assert f"`{option}`" in checked.stderr and words in checked.stderr
    assert "hunter2" not in checked.stdout + checked.stderr


def test_check_refuses_a_half_self_hosted_service(e2b):
    del e2b.backend.options["sandbox_url"]
    assert "set `domain` or `sandbox_url`" in e2b.configure()("check", text=True).stderr
    assert e2b.configure(options={"domain": "example.test"})("check").returncode == 0


@pytest.mark.parametrize("template, tier, words", [
    (Template(megabytes=512), {"limits": {"memory": "449M"}}, "`memory` is more than the 448M"),
    (Template(cores=1), {"limits": {"cpus": 2}}, "`cpus` is more than the 1"),
    (Template(personality="linux32"), {}, "for the same CPU"),
    (Template(), {"read_only": ["/usr"]}, "read_only"),
    (Template(), {"limits": {"wall": "120m"}}, "lower `wall`"),
], ids=["memory", "cpus", "cpu", "read_only", "wall"])
def test_what_cannot_be_done_is_refused_by_name(e2b, service, template, tier, words):
    service.templates["base"] = template
    result = e2b.configure(**tier).run("print('ran')")
    assert words in error_of(result) and result["stdout"] == ""


def test_limits_may_fill_the_template(e2b, service):
    service.templates["base"] = Template(cores=1, megabytes=512)
    assert e2b.configure(limits={"memory": "448M", "cpus": 1}).output("print(1)") == "1\n"


def carries_large_files(sbx):
    given, piped = (random.Random(seed).randbytes(6 << 20) for seed in (1, 2))
    (sbx.folder / "given").write_bytes(given)
    said = sbx.output(textwrap.dedent("""
        import hashlib, sys
        print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest())
        open("made", "wb").write(open("given", "rb").read()[::-1])
    """), "--in", "given", "--out", "out", input=piped)
    assert said == hashlib.sha256(piped).hexdigest() + "\n"
    assert (sbx.folder / "out/made").read_bytes() == given[::-1]


def test_large_files_go_in_few_requests(e2b, service):
    service.delay = 0.05
    carries_large_files(e2b)
    assert len(service.seen("input")) < 40


def test_tls_and_http2(service, sbx_on):
    options = service.behind_tls()
    sbx = sbx_on(on_stand_in(service, options))
    carries_large_files(sbx)
    assert harness.eventually(lambda: not service.sandboxes())

    # The certificate is for the address alone.
    served = len(service.requests)
    sbx.configure(options={"api_url": options["api_url"].replace("127.0.0.1", "localhost")})
    assert "certificate" in error_of(sbx.run(""))
    del options["ca_file"]
    assert "`ca_file`" in error_of(sbx.configure().run(""))
    assert len(service.requests) == served


def test_a_slow_upload_extends_the_lifetime(e2b, service):
    def slowly(serve):
        time.sleep(1)
        return serve()

    service.inject("input", slowly, times=100)
    e2b.configure(options={"grace": 3}, limits={"wall": "1s"})
    (e2b.folder / "given").write_bytes(bytes(9 << 20))
    assert e2b.result("--in", "given", "--exec", "wc", "-c", "given")["stdout"] == "9437184 given\n"
    assert {json.loads(request.body)["timeout"] for request in service.seen("renew")} <= {3, 4}
    assert len(service.seen("input")) > created_with(service)["timeout"]


def test_a_quiet_program_is_not_a_stalled_stream(e2b):
    e2b.configure(options={"patience": 3})
    assert e2b.output("import time; time.sleep(4); print(1)") == "1\n"


def test_a_pooled_sandbox_lives_long_enough_to_wait(e2b, service):
    path = e2b.folder / "broker"
    e2b.configure(pool={"size": 1, "language": "python"}, top={"broker": {"socket": path}})
    with e2b.serving(path):
        assert harness.eventually(lambda: service.seen("input"))
        assert created_with(service)["timeout"] > 10 + 20
        assert harness.eventually(lambda: e2b.run("print(1)")["warm"])


def test_doctor_names_the_walls_and_needs_a_key_to_call(e2b, service):
    assert "E2B's firewall" in e2b("doctor", text=True).stdout
    assert harness.eventually(lambda: not service.sandboxes())
    service.requests.clear()
    service.key_file.write_text("")
    assert "no E2B API key" in " ".join(e2b("doctor", text=True).stdout.split())
    assert service.requests == []


@harness.needs_client("e2b")
def test_the_official_sdk_passes(service):
    assert service.run_sdk("exercise.mjs") == "passed\n"


@harness.needs_client("e2b")
def test_at_most_two_round_trips_more_than_the_sdk(e2b, service):
    service.delay = 0.05
    assert json.loads(service.run_sdk("print.mjs"))["stdout"] == "1\n"
    theirs = service.round_trips()
    service.requests.clear()

    # These three must be in flight together, however busy this machine is.
    together = threading.Barrier(3, timeout=30)

    def meet(serve):
        together.wait()
        return serve()

    for route in ("upload", "start", "inspect"):
        service.inject(route, meet)
    assert e2b.output("print(1)") == "1\n"
    assert harness.eventually(lambda: not service.sandboxes())
    assert service.round_trips() <= theirs + 2
    assert len({request.connection for request in service.requests}) == 3
