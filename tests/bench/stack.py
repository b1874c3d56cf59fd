"""What a stack of access and audit adds to a run. The target is under 0.3 ms."""
import grp
import os

import measure
from measure import harness

ROUNDS = 600
GROUP = 65534  # has a name on every host


def compare(program, folder, title, operands):
    plugins = {
        "by_id": {"module": "sbx_access.so", "users": [str(os.getuid())]},
        "by_name": {"module": "sbx_access.so", "groups": [grp.getgrgid(GROUP).gr_name]},
        "log": {"module": "sbx_audit.so", "file": folder / "audit.jsonl"},
    }
    tiers = {name: {"backend": "box", "stack": [name, "log"]} for name in ("by_id", "by_name")}
    sbx = harness.Sbx(program, folder, harness.Backend("sbx_subprocess.so"))
    sbx.configure(plugins=plugins, top={"tiers": tiers})

    subjects = {"no stack": "test", "access by id, audit": "by_id",
                "access by name, audit": "by_name"}
    medians = measure.report(title, measure.alternate(
        {name: measure.command(sbx.argv("run", "-t", tier, *operands))
         for name, tier in subjects.items()}, ROUNDS, pause=0.005))
    for name in list(subjects)[1:]:
        print(f"  {name:28} adds   {medians[name] - medians['no stack']:9.2f} ms")


def main():
    """Times an ordinary user's runs. It starts as root, to choose that user's groups."""
    with harness.open_folder() as folder:
        program = harness.copy_build(folder)
        for path in (folder, folder / "lib"):
            os.chown(path, harness.ORDINARY_UID, GROUP)  # so that the user can clear up
        os.setgid(GROUP)
        os.setuid(harness.ORDINARY_UID)
        compare(program, folder, "An empty command", ["--exec", "true"])
        compare(program, folder, "print(1)", ["-c", "print(1)"])


if __name__ == "__main__":
    main()
