"""Large and odd inputs on each tier, at one size and at ten times that.

wide.py [BACKEND...] names files in tests/e2e/backends. The default is the two local ones.
"""
import contextlib
import importlib
import shlex
import sys

import measure
import harness

LIMITS = {"wall": "20m", "memory": "2G", "disk": "1G", "processes": 256}
FLOOD = "head -c {}M /dev/zero"
FORKS = "for ((i = 0; i < {}; i++)); do /bin/true; done"
BUILD = (
    "for ((i = 0; i < {}; i++)); do echo 'int main(void) {{ return 0; }}' >a.c; cc -O2 a.c; done"
)
FILES = "for ((i = 0; i < {}; i++)); do echo $i >$i; done"


def shell(line):
    return measure.command(["sh", "-c", line])


def cases(tiers, folder, scale):
    """Yields a title, and the same job for each contender."""

    def job(script, before="", options=(), outside="", status=0):
        bash = shlex.join(["bash", "-c", outside + script])
        subjects = {
            "no sandbox": shell(f'cd "$(mktemp -dp /dev/shm)"; {before} {bash}; rm -r "$PWD"'),
            "bubblewrap": shell(f"{before} {shlex.join(bwrap)} {bash}"),
        }
        for name, sbx in tiers.items():
            run = shlex.join(sbx.argv("run", *options, "--exec", "bash", "-c", script))
            subjects[name] = shell(f"{before} {run} 2>/dev/null; test $? = {status}")
        return subjects

    many = folder / f"many{scale}"
    many.mkdir()
    for number in range(1000 * scale):
        (many / str(number)).write_text(f"{number}\n")
    bwrap = [word.replace("16777216", str(1 << 30)) for word in measure.BWRAP]
    bwrap += [
        "--ro-bind",
        "/etc/alternatives",
        "/etc/alternatives",
        "--ro-bind",
        str(many),
        str(many),
        "--setenv",
        "PATH",
        "/usr/bin",
    ]

    yield f"{1000 * scale} input files", job(
        "ls * | wc -l", options=["--in", many], outside=f"cp -r {many} .; "
    )
    yield f"{1000 * scale} files made and listed", job(
        FILES.format(1000 * scale), options=["--json"]
    )
    yield f"{100 * scale} MB through stdin", job("wc -c", before=FLOOD.format(100 * scale) + " |")
    flood = job(FLOOD.format(100 * scale), status=123)
    piped = job(FLOOD.format(100 * scale) + " | cat")
    yield f"{100 * scale} MB of output", {
        **flood,
        **{name: piped[name] for name in list(piped)[:2]},
    }
    yield f"{200 * scale} forks", job(FORKS.format(200 * scale))
    yield f"{3 * scale} C builds", job(BUILD.format(3 * scale))


def large_policies(sbx):
    for count in (1, 500, 5000):
        sbx.configure(
            top={"tiers": {f"t{n}": {"backend": "box", "limits": LIMITS} for n in range(1, count)}}
        )
        commands = [
            ["run", "--exec", "true"],
            ["check"],
            ["schema", "anthropic"],
            ["batch"],
            ["mcp"],
        ]
        measure.report(
            f"A policy with {count} tiers",
            measure.alternate(
                {command[0]: measure.command(sbx.argv(*command)) for command in commands}, 10
            ),
        )


def main(stack):
    folder = stack.enter_context(harness.open_folder())
    program, tiers = harness.copy_build(folder), {}
    for name in sys.argv[1:] or ["subprocess_user", "landlock"]:
        homes = [stack.enter_context(harness.open_folder()) for _ in range(2)]
        backend = stack.enter_context(importlib.import_module(f"backends.{name}").start(homes[0]))
        tiers[name] = harness.Sbx(program, homes[1], backend).configure(limits=LIMITS)
    for scale in (1, 10):
        for title, subjects in cases(tiers, folder, scale):
            measure.report(
                title, measure.alternate(subjects, 3, pause=0.2, warm_up=0), "bubblewrap"
            )
    large_policies(next(iter(tiers.values())))


with contextlib.ExitStack() as cleanups:
    main(cleanups)
