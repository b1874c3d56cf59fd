"""The subprocess and landlock tiers against bubblewrap, as an ordinary user."""
import concurrent.futures
import os
import pathlib
import subprocess
import sys
import time

import measure
import harness

CPU_BOUND = (
    "import time; t = time.perf_counter(); sum(i * i for i in range(10**7));"
    " print(time.perf_counter() - t)"
)
FLOOD = "import os\nfor _ in range(1 << 14): os.write(1, bytes(1 << 16))"


def contenders(sbx, argv, sbx_args):
    return {
        "no sandbox": argv,
        "bubblewrap": [*measure.BWRAP, *argv],
        "subprocess": [sbx, "run", *sbx_args],
        "landlock": [sbx, "run", "-t", "landlock", *sbx_args],
    }


def print_added(medians):
    added = {name: taken - medians["no sandbox"] for name, taken in medians.items()}
    print(
        "  added:",
        ", ".join(
            f"{name} {added[name]:.2f} ms ({added[name] / added['bubblewrap']:.2f} x)"
            for name in list(added)[1:]
        ),
    )


def repeated(argv, runs, at_once):
    run = measure.command(argv)

    def burst():
        with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda _: run(), range(runs)))

    return burst


def starts(sbx, rounds):
    programs = {
        "/bin/true": contenders(sbx, ["/bin/true"], ["--exec", "/bin/true"]),
        "print(1)": contenders(sbx, measure.PRINT_ONE, ["-c", "print(1)"]),
    }
    for title, lines in programs.items():
        times = measure.alternate(
            {name: measure.command(argv) for name, argv in lines.items()}, rounds, pause=0.005
        )
        print_added(measure.report(f"{title}, one run", times))
    if rounds < 300:
        return
    for title, lines in programs.items():
        # The 1,000 runs go in bursts that take turns, since the machine drifts over longer spans.
        for at_once, burst in ((1, 50), (32, 125)):
            bursts = {name: repeated(argv, burst, at_once) for name, argv in lines.items()}
            times = measure.alternate(bursts, 1000 // burst, pause=0.1, warm_up=0)
            per_run = {name: [taken / burst for taken in all_] for name, all_ in times.items()}
            print_added(measure.report(f"{title}, each of 1,000 runs, {at_once} at once", per_run))


def cpu_bound(sbx):
    lines = contenders(sbx, [harness.PYTHON, "-c", CPU_BOUND], ["-c", CPU_BOUND])
    times = {name: [] for name in lines}
    for _ in range(15):
        for name, argv in lines.items():
            times[name].append(
                1000 * float(subprocess.check_output(argv, stdin=subprocess.DEVNULL))
            )
    measure.report(
        "CPU-bound, timed from inside", {name: sorted(t) for name, t in times.items()}, "no sandbox"
    )


def resident(sbx, folder):
    (folder / "large.conf").write_text(
        harness.policy_text(
            {
                "plugins": {"box": {"module": "sbx_subprocess.so"}},
                "tiers": {"large": {"backend": "box", "limits": {"output": "2G"}}},
            }
        )
    )
    print("\nResident while the program prints 1 GB: sbx, its keeper, the launcher and the guest")
    for title, options in {
        "output cut": [],
        "output kept": ["--policy", folder / "large.conf"],
    }.items():
        pid, peak = measure.spawn([sbx, "run", *options, "-c", FLOOD]), 0
        while os.waitpid(pid, os.WNOHANG)[0] == 0:
            total = 0
            for member in [pid, *harness.descendants(pid)]:
                try:
                    status = pathlib.Path(f"/proc/{member}/status").read_text()
                    total += 0 if "python" in status else int(status.split("VmRSS:")[1].split()[0])
                except (OSError, IndexError):
                    pass
            peak = max(peak, total)
            time.sleep(0.01)
        print(f"  {title:28} {peak / 1024:.1f} MB, counting shared pages in each")


def main():
    """With a number, times only that many single runs."""
    measure.become_ordinary()
    with harness.open_folder() as folder:
        sbx = harness.copy_build(folder)
        starts(sbx, int(sys.argv[1]) if sys.argv[1:] else 300)
        if not sys.argv[1:]:
            cpu_bound(sbx)
            resident(sbx, folder)


main()
