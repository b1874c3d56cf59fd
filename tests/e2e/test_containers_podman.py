"""What Podman's own configuration files would add to a box."""
import json
import subprocess

import pytest

import harness
from containers import ENGINES, ContainerTests, failure

pytestmark = pytest.mark.skipif("podman" not in ENGINES, reason="needs the podman backend")


class PodmanTests(ContainerTests):
    @pytest.fixture
    def box(self, sbx_on):
        box = sbx_on("podman")
        yield box
        assert harness.eventually(lambda: not box.backend.leftovers()), box.backend.leftovers()


class TestMounts(PodmanTests):
    @pytest.fixture
    def keys(self, box):
        (box.folder / "keys").mkdir()
        (box.folder / "keys/key").write_text("swordfish")
        return box.folder / "keys"

    def test_the_usual_place_of_secrets_is_empty(self, box, engine, keys):
        with engine.configured(mounts=f"{keys}:/run/secrets\n"):
            assert box.output("import os; print(os.listdir('/run/secrets'))") == "[]\n"

    @pytest.mark.parametrize("source, target", [
        ("", "/elsewhere"), ("", "/usr/share"), ("", "/run/secrets/"), ("", "/run/secrets/more"),
        ("/key", "/etc/key"), ("/key", "/etc/resolv.conf"), ("/key", "/tmp/key")])
    def test_any_other_place_is_refused(self, box, engine, keys, source, target):
        with engine.configured(mounts=f"{keys}{source}:{target}\n"):
            message = failure(box)
        assert target in message and "mounts.conf" in message

    def test_a_volume_is_refused_unless_the_tier_lists_it(self, box, engine, keys):
        with engine.configured(containers=f'volumes = ["{keys}:{keys}:ro"]'):
            assert f"at {keys} that the tier does not list" in failure(box)
            box.configure(read_only=[keys])
            assert box.output(f"print(open('{keys}/key').read())") == "swordfish\n"

    def test_the_tier_may_show_a_path_among_the_secrets(self, box, engine):
        subprocess.run(engine.inside("mkdir", "-p", "/run/secrets/shown"), check=True)
        box.configure(read_only=["/run/secrets/shown"])
        assert box.output("import os; print(os.listdir('/run/secrets'))") == "['shown']\n"

    def test_sbx_need_not_see_podmans_storage(self, box, engine, keys):
        def run():
            return json.loads(subprocess.run(
                ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs empty "$0" && exec "$@"',
                 engine.folder / "data", *box.argv("run", "--json", "-c", "print(1)")],
                stdout=subprocess.PIPE, input=b"").stdout)

        assert run()["stdout"] == "1\n"
        with engine.configured(mounts=f"{keys}:/elsewhere\n"):
            assert "at /elsewhere that" in (run()["message"] or "")
