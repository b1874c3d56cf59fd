"""Times sbx batch and sbx mcp, against sbx run and bubblewrap. Usage: agents.py [ROUNDS]"""
import base64
import concurrent.futures
import contextlib
import json
import os
import sys

import measure
from measure import harness

PROGRAMS = 200
ROOMY = {"wall": "2m", "memory": "2G", "disk": "1G"}


def batch_line(**request):
    return json.dumps(request).encode() + b"\n"


def mcp_line(**arguments):
    return batch_line(jsonrpc="2.0", id=1, method="tools/call", params={
        "name": "run_python", "arguments": arguments, "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {}}})


@contextlib.contextmanager
def kept_open(sbx):
    """Gives a function that makes {name: subject} for a request, through each command."""
    def subject(process, line):
        def call():
            process.stdin.write(line)
            process.stdin.flush()
            reply = process.stdout.readline()
            assert b'"exit_code":0' in reply[:2000], reply[:2000]

        return call

    with sbx.start("batch", bufsize=1 << 16) as batch, sbx.start("mcp", bufsize=1 << 16) as mcp:
        yield lambda **request: {"sbx batch": subject(batch, batch_line(**request)),
                                 "sbx mcp": subject(mcp, mcp_line(**request))}


def one_call(sbx, rounds):
    bwrap = measure.command(measure.BWRAP + measure.PRINT_ONE)
    with kept_open(sbx.configure()) as both:
        subjects = {"sbx run": measure.command(sbx.argv("run", "-c", "print(1)")),
                    **both(code="print(1)"), "bubblewrap": bwrap}
        measure.report("One call of print(1)", measure.alternate(subjects, rounds), "sbx run")
    with kept_open(sbx.configure(pool={"size": 2})) as both:
        subjects = {**both(code="print(1)"), "bubblewrap": bwrap}
        times = measure.alternate(subjects, rounds, pause=0.06)
        measure.report("The same from a pool, with pauses", times, "bubblewrap")


def throughput(sbx, rounds):
    requests = sbx.configure().folder / "requests"
    requests.write_bytes(batch_line(code="print(1)") * PROGRAMS)
    bwrap = measure.command(measure.BWRAP + measure.PRINT_ONE)

    def two_loops():
        with concurrent.futures.ThreadPoolExecutor(2) as loops:
            list(loops.map(lambda _: bwrap(), range(PROGRAMS)))

    subjects = {"sbx batch -j 2": measure.command(sbx.argv("batch", "-j", 2), requests),
                "two bubblewrap loops": two_loops}
    medians = measure.report(f"{PROGRAMS} programs", measure.alternate(subjects, rounds, warm_up=0),
                             "two bubblewrap loops")
    for name, milliseconds in medians.items():
        print(f"  {name:28} {PROGRAMS * 1000 / milliseconds:.1f} programs a second")


def sizes(sbx, rounds):
    def report(title, run_args, **request):
        subjects = {"sbx run": measure.command(sbx.argv("run", *run_args)), **both(**request)}
        measure.report(title, measure.alternate(subjects, rounds, warm_up=1), "sbx run")

    program, data = sbx.folder / "program.py", sbx.folder / "data"
    with kept_open(sbx.configure(limits=ROOMY)) as both:
        for megabytes in (1, 10):
            program.write_text('# a "comment" line\n' * (megabytes * 2**20 // 19))
            report(f"A program of {megabytes} MB", [program], code=program.read_text())
        for megabytes in (10, 100):
            data.write_bytes(os.urandom(megabytes << 20))
            files = [{"path": "data", "base64": base64.b64encode(data.read_bytes()).decode()}]
            report(f"{megabytes} MB of files in", ["--in", data, "-c", ""], code="", files=files)
        for megabytes in (10, 100):
            code = f"open('data', 'wb').write(bytes({megabytes} << 20))"
            subjects = {"sbx batch": both(code=code)["sbx batch"]}
            times = measure.alternate(subjects, rounds, warm_up=1)
            measure.report(f"{megabytes} MB of files out", times)


def main(rounds=200):
    measure.become_ordinary()
    with harness.open_folder() as folder:
        sbx = harness.Sbx(harness.copy_build(folder), folder, harness.Backend("sbx_subprocess.so"))
        one_call(sbx, rounds)
        throughput(sbx, max(rounds // 40, 1))
        sizes(sbx, max(rounds // 40, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
