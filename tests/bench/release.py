"""release.py BUILD: this build against another, such as a release's, as an ordinary user."""
import contextlib
import json
import os
import pathlib
import sys
import time

import measure
import harness


def ask(process):
    os.write(process.stdin.fileno(), json.dumps({"code": "print(1)"}).encode() + b"\n")
    assert b'"exit_code":0' in process.stdout.readline()


def subjects(stack, build):
    def configured(module, **tier):
        folder = stack.enter_context(harness.open_folder())
        return harness.Sbx(program, folder, harness.Backend(module)).configure(**tier)

    home = stack.enter_context(harness.open_folder())
    program = harness.copy_build(home, build)
    (home / "data").write_bytes(bytes(200 << 20))
    cold = configured("sbx_subprocess.so", limits={"output": "2G"})
    landlock = configured("sbx_landlock.so")
    warm = configured("sbx_subprocess.so", pool={"size": 2},
                      top={"broker": {"socket": home / "socket"}})
    stack.enter_context(warm.serving(home / "socket"))
    batch = stack.enter_context(warm.start("batch"))
    return {
        "cold, true": (300, 0.005, measure.command(cold.argv("run", "--exec", "true"))),
        "cold, print(1)": (300, 0.005, measure.command(cold.argv("run", "-c", "print(1)"))),
        "cold, landlock": (300, 0.005, measure.command(landlock.argv("run", "--exec", "true"))),
        "warm, sbx run": (200, 0.06, measure.command(warm.argv("run", "-c", "print(1)"))),
        "warm, sbx batch": (200, 0.06, lambda: ask(batch)),
        "200 MB of stdin": (15, 0, measure.command(
            cold.argv("run", "--exec", "wc", "-l"), stdin=home / "data")),
        "200 MB of output": (15, 0, measure.command(
            cold.argv("run", "--exec", "head", "-c", "200M", "/dev/zero"))),
    }


measure.become_ordinary()
with contextlib.ExitStack() as cleanups:
    theirs = subjects(cleanups, pathlib.Path(sys.argv[1]))
    ours = subjects(cleanups, harness.BUILD)
    time.sleep(1)
    for title, (rounds, pause, subject) in ours.items():
        times = measure.alternate({"other": theirs[title][2], "this": subject}, rounds, pause)
        measure.report(title, times, "other")
