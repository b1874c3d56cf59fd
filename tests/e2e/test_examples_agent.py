"""The Python client, and the example agent on the real SDK against a stand-in for the API."""
import base64
import concurrent.futures
import importlib.util
import json
import os
import pathlib
import shlex
import statistics
import subprocess
import sys

import pytest

import harness
from hosts import messages_api
from hosts.messages_api import text, tool_use

EXAMPLES = harness.SOURCE / "docs/examples"
CACHE = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "sbx-tests"
SDK_PYTHON = CACHE / "anthropic/bin/python"

needs_sdk = pytest.mark.skipif(not SDK_PYTHON.exists(), reason="tests/run installs the SDK")

spec = importlib.util.spec_from_file_location("sbx_client", EXAMPLES / "sbx_client.py")
sbx_client = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sbx_client)


def command_line(sbx):
    """What comes before the command's name, and what comes after."""
    argv = sbx.argv("COMMAND")
    return argv[:argv.index("COMMAND")], argv[argv.index("COMMAND") + 1:]


def ask(sbx, script, *args):
    start, options = map(shlex.join, command_line(sbx))
    with messages_api.serving(script) as api:
        done = subprocess.run(
            [SDK_PYTHON, "-B", EXAMPLES / "analyst.py", "--sbx", start, f"--sbx-options={options}",
             *args],
            env={"PATH": "/usr/bin:/bin", "HOME": sbx.folder, "ANTHROPIC_BASE_URL": api.url,
                 "ANTHROPIC_API_KEY": messages_api.KEY},
            capture_output=True, text=True, timeout=120, cwd=sbx.folder)
    return done, api.requests


def tool_results(request):
    return request["messages"][-1]["content"]


def report(tool_result):
    return json.loads(tool_result["content"][0]["text"])


@needs_sdk
def test_agent_finds_the_mean_and_deviation_of_the_squares(box):
    code = "squares = [n * n for n in range(1, 1001)]\nprint(mean(squares), pstdev(squares))"

    def script():
        """Forgets an import at first. It knows no figures but those that the tool reports."""
        yield
        request = yield [text("I will work it out."), tool_use("run_python", code=code)]
        [failed] = tool_results(request)
        assert failed["is_error"] and "NameError" in report(failed)["stderr"], failed
        request = yield [tool_use("run_python", code=f"from statistics import *\n{code}")]
        [worked] = tool_results(request)
        assert not worked["is_error"], worked
        yield [text("mean {}, deviation {}".format(*report(worked)["stdout"].split()))]

    done, requests = ask(box, script(), "Mean and standard deviation of the first 1,000 squares?")
    assert done.returncode == 0, done.stderr
    deviation = statistics.pstdev(n * n for n in range(1, 1001))
    assert done.stdout == f"mean 333833.5, deviation {deviation}\n"
    [tool] = requests[0]["tools"]
    assert tool["name"] == "run_python" and "10s of wall-clock time" in tool["description"]


@needs_sdk
def test_agent_with_files_pictures_and_a_model_that_never_stops(sbx):
    png = b"\x89PNG\r\n\x1a\n picture"

    def script():
        yield
        while True:
            yield [tool_use("run_python", code=f"print(open('é a.csv').read())\n"
                                               f"open('a.png', 'wb').write({png})"),
                   tool_use("run_python", code="while True: pass", limits={"wall": "1h"}),
                   tool_use("run_shell", code="id")]

    sbx.configure(limits={"wall": "500ms"})
    (sbx.folder / "é a.csv").write_text("1,2")
    done, requests = ask(sbx, script(), "--turns", "2", "--file", "é a.csv", "Plot it")
    assert (done.returncode, done.stdout, len(requests)) == (1, "", 2)
    assert "no answer in 2 turns" in done.stderr
    assert "é a.csv" in requests[0]["messages"][0]["content"]
    plotted, endless, unknown = tool_results(requests[1])
    assert report(plotted)["stdout"] == "1,2\n"
    assert base64.b64decode(plotted["content"][1]["source"]["data"]) == png
    assert endless["is_error"] and report(endless)["timed_out"]
    assert unknown["is_error"] and "only tool is run_python" in unknown["content"]


@needs_sdk
def test_examples_pass_mypy_strict(folder):
    # Most of the SDK is of no concern to the examples, and reading it would take a minute.
    (folder / "mypy.ini").write_text(
        "[mypy]\n[mypy-anthropic.*.beta.*,anthropic.lib.*,"
        "pydantic.*,pydantic_core.*,httpx2.*,anyio.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n")
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--python-executable", SDK_PYTHON,
         EXAMPLES / "analyst.py", EXAMPLES / "sbx_client.py"],
        capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr


def test_client(sbx):
    with sbx_client.Sandbox(*command_line(sbx)) as sandbox:
        result = sandbox.run("import sys; print(6*7); sys.exit('no')")
        assert (result.stdout, result.stderr, result.exit_code) == ("42\n", "no\n", 1)
        assert not result.timed_out and result.seconds > 0
        assert sandbox.run("while True: pass", limits={"wall": 0.1}).timed_out
        result = sandbox.run("cat - a/b >c", language="shell", stdin="é", files={"a/b": b"\0\xff"})
        assert result.files == {"c": "é".encode() + b"\0\xff"}
        result = sandbox.run("", files={"../x": b""})
        assert (result.status, result.exit_code) == ("error", 125) and "../x" in result.message
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            printed = threads.map(lambda n: sandbox.run(f"print({n})").stdout, range(8))
        assert list(printed) == [f"{n}\n" for n in range(8)]


def test_client_says_when_sbx_cannot_start(sbx):
    start, options = command_line(sbx)
    with sbx_client.Sandbox(start, [*options, "-t", "lost"]) as sandbox:
        with pytest.raises(sbx_client.SbxError, match="status 125"):
            sandbox.run("pass")
        with pytest.raises(sbx_client.SbxError, match="unknown tier `lost`"):
            sandbox.tools("anthropic")
