"""Warm runs against cold ones under bubblewrap, with the pause that an agent would leave."""
import contextlib
import json
import os
import time

import measure
import harness

PANDAS = "import pandas; print(pandas.DataFrame({'a': [1, 2, 3], 'b': [4, 5, 6]}).sum().to_dict())"
BWRAP = [*measure.BWRAP, "--ro-bind", "/etc/alternatives", "/etc/alternatives"]


def conversation(stack, sbx, command, request):
    """One request and its answer, through a command that stays open."""
    process = stack.enter_context(sbx.start(command))
    line = json.dumps(request).encode() + b"\n"

    def ask():
        os.write(process.stdin.fileno(), line)
        assert b'"exit_code":0' in process.stdout.readline()

    return ask


def sustained(subjects, seconds=3):
    print("\nRuns a second from one caller, with no pauses")
    counts = dict.fromkeys(subjects, 0)
    for name, subject in [*subjects.items()] * 2:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            subject()
            counts[name] += 1
        time.sleep(1)
    for name, count in counts.items():
        print(f"  {name:28} {count / seconds / 2:.0f}")


def main(folder, stack):
    program = harness.copy_build(folder)
    sbx, alone = (
        harness.Sbx(
            program,
            stack.enter_context(harness.open_folder()),
            harness.Backend("sbx_subprocess.so"),
        )
        for _ in range(2)
    )
    alone.configure(pool={"size": 4})
    sbx.configure(
        pool={"size": 4},
        top={
            "broker": {"socket": folder / "socket"},
            "tiers": {
                "cold": {"backend": "box"},
                "pandas": {"backend": "box", "pool": {"size": 2, "preload": ["pandas"]}},
            },
        },
    )
    broker = stack.enter_context(sbx.serving(folder / "socket"))
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {
            "name": "run_python",
            "arguments": {"code": "print(1)"},
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            },
        },
    }
    warm = measure.command(sbx.argv("run", "-c", "print(1)"))
    subjects = {
        "bubblewrap": measure.command([*measure.BWRAP, *measure.PRINT_ONE]),
        "sbx run": warm,
        "sbx batch": conversation(stack, sbx, "batch", {"code": "print(1)"}),
        "sbx batch, no broker": conversation(stack, alone, "batch", {"code": "print(1)"}),
        "sbx mcp": conversation(stack, sbx, "mcp", call),
    }
    time.sleep(2)
    measure.report("print(1), warm", measure.alternate(subjects, 200, pause=0.06), "bubblewrap")
    measure.report(
        "A small pandas job, pandas preloaded",
        measure.alternate(
            {
                "bubblewrap": measure.command([*BWRAP, harness.PYTHON, "-c", PANDAS]),
                "sbx run": measure.command(sbx.argv("run", "-t", "pandas", "-c", PANDAS)),
            },
            30,
            pause=0.5,
        ),
        "bubblewrap",
    )
    sustained(
        {
            "with a pool": warm,
            "cold, through the broker": measure.command(
                sbx.argv("run", "-t", "cold", "-c", "print(1)")
            ),
            "cold, with no broker": measure.command([program, "run", "-c", "print(1)"]),
        }
    )
    resident = open(f"/proc/{broker.pid}/status").read().split("VmRSS:")[1].split()[0]
    print(f"\nThe idle broker: {int(resident) / 1024:.1f} MB resident")


measure.become_ordinary()
with harness.open_folder() as scratch, contextlib.ExitStack() as cleanups:
    main(scratch, cleanups)
