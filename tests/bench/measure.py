"""Timing commands side by side. They take turns, so that the machine's moods touch all alike."""
import os
import pathlib
import shutil
import statistics
import sys
import time

TESTS = pathlib.Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "e2e")]

import harness  # noqa: E402

PRINT_ONE = [harness.PYTHON, "-c", "print(1)"]

# With no limits and no filter.
BWRAP = """bwrap --unshare-all --die-with-parent --new-session --clearenv --ro-bind /usr /usr
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev
    --size 16777216 --tmpfs /tmp --chdir /tmp""".split()


def become_ordinary():
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(harness.ORDINARY_UID)
        os.setuid(harness.ORDINARY_UID)


def spawn(argv, stdin=os.devnull):
    argv = [str(word) for word in argv]
    return os.posix_spawn(argv[0], argv, {"PATH": "/usr/bin:/bin"}, file_actions=[
        (os.POSIX_SPAWN_OPEN, 0, str(stdin), os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)])


def command(argv, stdin=os.devnull, status=0):
    """Something to time: a process, from its start to its exit."""
    argv = [shutil.which(str(argv[0])), *argv[1:]]

    def run():
        ended = os.waitstatus_to_exitcode(os.waitpid(spawn(argv, stdin), 0)[1])
        assert ended == status, f"{argv} gave {ended}"

    return run


def alternate(subjects, rounds, pause=0.0, warm_up=3):
    """Times each of {name: callable} `rounds` times. Gives {name: sorted milliseconds}."""
    times = {name: [] for name in subjects}
    for turn in range(-warm_up, rounds):
        for name, subject in subjects.items():
            time.sleep(pause)
            began = time.perf_counter()
            subject()
            if turn >= 0:
                times[name].append((time.perf_counter() - began) * 1000)
    return {name: sorted(taken) for name, taken in times.items()}


def report(title, times, against=None):
    """Prints medians and 99th percentiles, and ratios to `against`. Gives the medians."""
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    print(f"\n{title}")
    for name, taken in times.items():
        ratio = f"  {medians[name] / medians[against]:6.3f} x {against}" if against else ""
        print(f"  {name:28} median {medians[name]:9.2f} ms"
              f"   p99 {taken[len(taken) * 99 // 100]:9.2f} ms{ratio}", flush=True)
    return medians
