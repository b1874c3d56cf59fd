"""Debian's own kernel under QEMU, with cgroup v2. It sees this machine's /usr, read-only."""
import os
import pathlib
import re
import shutil
import subprocess

CACHE = (
    pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache") / "sbx-tests"
)

# pivot_root does not work from an initramfs, so the root becomes a tmpfs first.
INIT = """#!/bin/busybox sh
set -e
PATH=/bin
for module in /modules/*; do busybox insmod $module; done
busybox mount -t tmpfs -o mode=755 root /new
cd /new
busybox mkdir usr given proc sys dev etc tmp
busybox chmod 1777 tmp
for link in bin sbin lib lib64; do busybox ln -s usr/$link $link; done
for share in usr given; do
    busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 $share $share
done
busybox mount -t proc proc proc
busybox mount -t sysfs sys sys
busybox mount -t cgroup2 -o nsdelegate cgroup sys/fs/cgroup
busybox mount -t devtmpfs dev dev
busybox mkdir dev/pts
busybox mount -t devpts -o ptmxmode=666 devpts dev/pts
busybox ip link set lo up
busybox cp /bin/busybox .
exec busybox switch_root /new /bin/sh /given/init
"""

PLAIN = "cd /given; PATH=/bin sh ./script >/dev/ttyS1; /busybox poweroff -f"

# The real systemd and system bus, with none of this machine's other units. There is no logind:
# `systemctl start user@1500` starts a user's manager, with its own bus.
SYSTEMD = r"""
PATH=/bin
mkdir -p /run /etc/systemd/system
mount -t tmpfs -o mode=755 run /run
mkdir -p /run/user/1500
chown 1500:1500 /run/user/1500
printf '%s\n' root:x:0:0::/:/bin/sh messagebus:x:100:100::/:/bin/false \
    sandbox:x:1500:1500::/:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: messagebus:x:100: sandbox:x:1500: >/etc/group
echo 0123456789abcdef0123456789abcdef >/etc/machine-id

cd /usr/lib/systemd
cp system/dbus.service system/dbus.socket system/user@.service /etc/systemd/system
for folder in system system-generators user-generators user-environment-generators; do
    mount -t tmpfs -o mode=755 empty $folder
done

cd /etc/systemd/system
sed -i '/^PAMName=/d; /user-runtime-dir/d' user@.service
echo Environment=XDG_RUNTIME_DIR=/run/user/%i >>user@.service
for target in basic sysinit sockets shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >$target.target
done
printf '[Unit]\nWants=script.service\n' >default.target
cat >script.service <<END
[Unit]
Requires=dbus.service
After=dbus.service
[Service]
ExecStart=/bin/sh -c 'exec 2>/dev/ttyS0; PLAIN'
END
exec /usr/lib/systemd/systemd --log-target=console --show-status=no
""".replace("PLAIN", PLAIN)


def output(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **more).stdout


def kernel():
    """The folder that the distribution's kernel package is unpacked in. It is not installed."""
    folder = CACHE / "kernel"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        package = re.search(r"Depends: (\S+)", output("apt-cache", "depends", "linux-image-amd64"))[
            1
        ]
        output("apt-get", "download", package, cwd=folder)
        output("dpkg", "-x", next(folder.glob("*.deb")), folder)
        (folder / "ready").touch()
    return folder


def with_dependencies(names, folder):
    ordered = []
    for name in names:
        for path in [*folder.rglob(f"{name}.ko*"), *folder.rglob(f"{name.replace('_', '-')}.ko*")][
            :1
        ]:
            needed = output("/sbin/modinfo", "-F", "depends", path).strip()
            ordered += [*with_dependencies(filter(None, needed.split(",")), folder), path]
    return list(dict.fromkeys(ordered))


def start(given, script, scratch, init=PLAIN):
    """Boots, runs the script as root in the folder `given`, and ends. It prints to scratch/said."""
    root = scratch / "initramfs"
    for name in ("bin", "modules", "new"):
        (root / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    for order, path in enumerate(with_dependencies(["virtio_pci", "9pnet_virtio", "9p"], kernel())):
        shutil.copy(path, root / f"modules/{order:02}-{path.name}")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    (given / "init").write_text(init)
    (given / "script").write_text(script)
    output("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd", cwd=root)

    shares = [
        ("-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on")
        for tag, path in (("usr", "/usr"), ("given", given))
    ]
    return subprocess.Popen(
        [
            "qemu-system-x86_64",
            "-accel",
            "tcg",
            "-m",
            "1536",
            "-display",
            "none",
            "-no-reboot",
            "-nic",
            "none",
            "-serial",
            f"file:{scratch}/console",
            "-serial",
            f"file:{scratch}/said",
            *shares[0],
            *shares[1],
            "-kernel",
            next(kernel().glob("boot/vmlinuz-*")),
            "-initrd",
            scratch / "initrd",
            "-append",
            "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0",
        ],
        stdin=subprocess.DEVNULL,
    )
