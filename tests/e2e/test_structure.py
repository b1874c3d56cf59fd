"""What docs/architecture.md says of the tree is so."""
import graphlib
import re
import subprocess

import harness

CORE = harness.SOURCE / "core"


def test_includes_point_one_way():
    table = (harness.SOURCE / "docs/architecture.md").read_text()
    order = re.findall(r"`core/(\w+)`(?:,| \|)", table)
    assert sorted(order) == sorted(path.name for path in CORE.iterdir() if path.is_dir())
    for path in CORE.rglob("*.[ch]"):
        here = order.index(path.relative_to(CORE).parts[0])
        for folder in re.findall(r'#include "(\w+)/', path.read_text()):
            assert order.index(folder) <= here, (path, folder)
        assert not re.search(r"docker|podman|e2b|subprocess", path.read_text(), re.I), path


def test_the_core_links_little(program):
    needed = subprocess.check_output(["readelf", "-d", program], text=True)
    libraries = set(re.findall(r"\[lib([\w-]+)\.so", needed))
    assert libraries - {"asan", "ubsan"} == {"c", "config", "json-c"}


def test_the_core_proper_is_under_5000_lines():
    files = [path for name in ("policy", "plugin", "run") for path in (CORE / name).glob("*.[ch]")]
    assert 1000 < sum(len(path.read_text().splitlines()) for path in files) < 5000


def symbols(path, which):
    listed = subprocess.check_output(["nm", "--extern-only", "--just-symbols", which, path])
    return set(listed.split())


def test_no_files_call_each_other_in_a_circle():
    """By their object files: the host's programs, and then the static ones for a box."""
    for root in (harness.BUILD, harness.BUILD / "gen/static"):
        objects = [path for top in ("core", "plugins") for path in (root / top).rglob("*.o")]
        assert len(objects) > 20
        defined = {path: symbols(path, "--defined-only") for path in objects}
        uses = {}
        for path in objects:
            wanted = symbols(path, "--undefined-only")
            uses[path] = [other for other in objects if wanted & defined[other]]
        graphlib.TopologicalSorter(uses).prepare()
