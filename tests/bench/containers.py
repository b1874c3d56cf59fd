#!/usr/bin/python3
"""print(1) on the docker and podman tiers, cold and warm, beside each engine's hardened `run`."""
import measure

import harness
from hosts import engines

ROUNDS = 30

# sbx removes its container after it has answered. That must not be charged to the next command.
PAUSE = 0.2
WARM_PAUSE = 0.5  # nor must making the next

HARDENED = """run --rm -i --network none --read-only --tmpfs /tmp:rw,size=16m --cap-drop ALL
    --security-opt no-new-privileges --user 65534:65534 --memory 256m --memory-swap 256m --cpus 1
    --pids-limit 64 -w /tmp""".split()


def compare(kind, target):
    with harness.open_folder() as folder, kind(folder / "engine").as_backend() as backend:
        engine = backend.engine
        sbx = harness.Sbx(harness.BUILD / "sbx", folder, backend).configure(limits={"cpus": 1})
        program = folder / "one.py"
        program.write_text("print(1)\n")
        own = [*engine.client(), *HARDENED, "--cgroup-parent", engine.cgroup, engines.IMAGE,
               "python3", "-I", "-"]
        peer = f"{engine.name} run"
        subjects = {peer: measure.command(own, stdin=program),
                    "sbx run": measure.command(sbx.argv("run", program))}
        times = measure.alternate(subjects, ROUNDS, PAUSE)
        measure.report(f"print(1) on {engine.name}, cold (target: {target} x)", times, peer)

        broker = {"socket": folder / "broker.sock"}
        sbx.configure(limits={"cpus": 1}, pool={"size": 2}, top={"broker": broker})
        with sbx.serving(broker["socket"]):
            times = measure.alternate(subjects, ROUNDS, WARM_PAUSE)
        measure.report(f"print(1) on {engine.name}, warm (target: 0.04 x)", times, peer)


if __name__ == "__main__":
    compare(engines.Docker, 0.5)
    compare(engines.Podman, 0.65)
