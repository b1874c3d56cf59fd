"""print(1) through the e2b backend and through the official SDK, with 50 ms added to each reply."""
import json
import statistics
import time

from measure import harness
from backends.e2b import on_stand_in
from hosts.e2b_standin import StandIn

DELAY = 0.05
ROUNDS = 9


def through_sbx(sbx):
    """The whole process is timed."""
    began = time.perf_counter()
    assert sbx.output("print(1)") == "1\n"
    return time.perf_counter() - began


def through_sdk(service):
    """Only from create to the output: starting node and loading the SDK are left out."""
    said = json.loads(service.run_sdk("print.mjs"))
    assert said["stdout"] == "1\n"
    return said["seconds"]


def observe(service, subject):
    service.requests.clear()
    seconds = subject()
    assert harness.eventually(lambda: not service.sandboxes())
    return {
        "round trips": service.round_trips(),
        "requests": len(service.requests),
        "connections": len({request.connection for request in service.requests}),
        "bytes sent": sum(request.size for request in service.requests),
        "ms to the result": round(seconds * 1000),
    }


def main():
    with harness.open_folder() as folder, StandIn(folder, DELAY) as service:
        sbx = harness.Sbx(harness.BUILD / "sbx", folder, on_stand_in(service))
        subjects = {"sbx": lambda: through_sbx(sbx), "official SDK": lambda: through_sdk(service)}
        rounds = [{name: observe(service, subject) for name, subject in subjects.items()}
                  for _ in range(ROUNDS)]

    print(f"\nprint(1) on the E2B stand-in, {DELAY * 1000:.0f} ms a reply; medians of {ROUNDS}")
    print(" " * 20 + "".join(f"{name:>14}" for name in subjects))
    for figure in rounds[0]["sbx"]:
        medians = (statistics.median(each[name][figure] for each in rounds) for name in subjects)
        print(f"  {figure:18}" + "".join(f"{median:14,}" for median in medians))


if __name__ == "__main__":
    main()
