"""Hosts that are not like this one: containers, a masked /proc, and other layouts."""
import json
import subprocess

import pytest

import harness
from hosts import engines, images

pytestmark = harness.needs_root


def assert_all_blocked(report):
    (tier,) = json.loads(report)["tiers"]
    assert tier["error"] is None
    assert [test for test in tier["tests"] if test["verdict"] not in ("BLOCKED", "PASS")] == []


@pytest.fixture
def in_container(backend_named, program):
    """Runs a command in a default, unprivileged Docker container that has sbx and its libraries."""
    docker = backend_named("docker").engine
    libraries = [path for path in images.libraries_of([program]) if "/libc.so" not in path]
    volumes = [f"--volume={path}:{path}:ro" for path in (program.parent, *libraries)]

    def run(*command, user):
        return subprocess.run(
            [*docker.client(), "run", "--rm", f"--user={user}", *volumes, engines.IMAGE, *command],
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_a_default_container(in_container, program, user):
    refused = in_container(program, "run", "-c", "print(1)", user=user)
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "refuses user namespaces" in refused.stderr and "-t landlock" in refused.stderr

    done = in_container(program, "selftest", "--json", "--conformance", "-t", "landlock", user=user)
    assert_all_blocked(done.stdout)
    assert done.returncode == 0


def in_private_mounts(sbx, script, command, *args):
    return subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, "-", *sbx.argv(command, *args)],
        cwd=sbx.folder,
        input="",
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_a_partly_masked_proc(sbx_on):
    sbx = sbx_on("subprocess_user")
    mask = 'mount --bind /dev/null /proc/keys; mount --bind -o ro /proc/sys /proc/sys; exec "$@"'
    assert_all_blocked(in_private_mounts(sbx, mask, "selftest", "--json", "--conformance").stdout)

    # A number that is not the box's own shows that this is the host's /proc.
    code = "echo x >/dev/stderr; cat <(echo y); test $(readlink /proc/self) -gt 100"
    done = in_private_mounts(sbx, mask, "run", "-l", "shell", "-c", code)
    assert (done.returncode, done.stdout, done.stderr) == (0, "y\n", "x\n")


@pytest.mark.parametrize("name", ["subprocess_user", "landlock"])
def test_bin_and_lib_that_are_not_links(sbx_on, name):
    split = """
        mkdir root; mount -t tmpfs -o mode=755 root root; cd root
        for folder in usr etc dev proc tmp bin lib lib64; do
            mkdir $folder
            [ ! -e /$folder ] || mount --rbind /$folder/ $folder
        done
        mount -t tmpfs -o mode=755 bin bin
        cp /usr/bin/echo bin/only-in-bin
        pivot_root . .; umount -l .; exec "$@"
    """
    code = (
        "import os; print(os.path.islink('/lib'), flush=True); os.execlp('only-in-bin', 'echo',"
        " 'ran')"
    )
    done = in_private_mounts(sbx_on(name), split, "run", "-c", code)
    assert (done.stdout, done.stderr) == ("False\nran\n", "")


def test_user_namespaces_used_up_names_the_sysctl(sbx_on):
    sbx = sbx_on("subprocess_user")

    # This sysctl belongs to the new user namespace, and not to the host.
    script = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    at = sbx.argv("run").index(str(sbx.program))
    done = subprocess.run(
        [
            *sbx.argv("run")[:at],
            "unshare",
            "--map-current-user",
            "--keep-caps",
            "sh",
            "-ec",
            script,
            "-",
            *sbx.argv("run", "-c", "")[at:],
        ],
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 125 and "user.max_user_namespaces" in done.stderr
