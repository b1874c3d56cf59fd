"""Ordinary programs that other sandboxes have broken. Each must work on every backend."""
import textwrap

import pytest

PNG = b"\x89PNG\r\n\x1a\n"


def test_prints(box):
    done = box("run", "-c", "print(6*7)")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"42\n", b"")


def test_node_makes_a_webassembly_memory(box):
    code = "console.log(new WebAssembly.Memory({initial: 1}).buffer.byteLength)"
    assert box.output(code, "-l", "javascript") == "65536\n"


def test_java_prints_a_line(box):
    box.configure(limits={"memory": "512M", "wall": "60s"}, top={
        "languages": {"java": {"command": ["java", "{program}"], "extension": ".java"}}})
    code = 'class Main { public static void main(String[] a) { System.out.println("hi"); } }'
    assert box.output(code, "-l", "java") == "hi\n"


def test_reserving_address_space_is_not_using_memory(box):
    assert box.output(textwrap.dedent("""
        import mmap, time
        no_reserve = 0x4000
        space = mmap.mmap(-1, 10 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
        space.write(b"x" * (10 << 20))
        time.sleep(0.1)
        print(space.tell())
    """)) == f"{10 << 20}\n"


def test_numpy_with_more_cores_than_processes(box):
    code = "import numpy; a = numpy.ones((300, 300)); print((a @ a)[0, 0])"
    assert box.output(code, "--limit", "processes=1") == "300.0\n"


def test_multiprocessing_pool(box):
    code = "import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1, -2]))"
    assert box.output(code) == "[1, 2]\n"


def test_children_that_share_a_large_parent_are_not_counted_twice(box):
    assert box.output(textwrap.dedent("""
        import os, subprocess, time
        hoard = b"x" * (150 << 20)
        for _ in range(3):
            if os.fork() == 0:
                time.sleep(0.3)
                os._exit(0)
        for _ in range(100):
            subprocess.run(["true"])
        print("done")
    """)) == "done\n"


def test_loopback_server_with_no_network(box):
    result = box.run(textwrap.dedent("""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(("localhost", server.getsockname()[1]))
        client.send(b"hi")
        print(server.accept()[0].recv(2))
    """))
    if "loopback" in box.backend.lacks:
        assert "PermissionError" in result["stderr"]
    else:
        assert result["stdout"] == "b'hi'\n", result


def test_knows_who_it_is(box):
    name = box.output("import os, pwd; print(pwd.getpwuid(os.getuid()).pw_name)")
    assert name.strip() not in ("", "root")
    assert box.result("--exec", "whoami")["stdout"] == name


def test_pandas_turns_a_csv_into_a_plot(box):
    box.configure(limits={"wall": "60s"})
    (box.folder / "sales.csv").write_text("month,total\n1,3\n2,5\n")
    (box.folder / "plot.py").write_text(
        "import pandas\npandas.read_csv('sales.csv').plot(x='month').figure.savefig('plot.png')\n")
    done = box("run", "--in", "sales.csv", "--out", "out", "plot.py")
    assert (done.returncode, done.stderr) == (0, b"")
    assert [path.name for path in (box.folder / "out").iterdir()] == ["plot.png"]
    assert (box.folder / "out/plot.png").read_bytes().startswith(PNG)


def test_cc_and_awk(box):
    code = """echo 'int main(void) { return 42; }' >a.c && cc a.c && ./a.out
              echo $? | awk '{ print $1 + 1 }'"""
    assert box.output(code, "-l", "shell") == "43\n"


def test_dev_stderr_and_process_substitution(box):
    result = box.run("echo x >/dev/stderr; cat <(echo y)", "-l", "shell")
    assert (result["stdout"], result["stderr"]) == ("y\n", "x\n")


@pytest.mark.parametrize("name", ["helper", "main"])
def test_imports_a_module_that_was_passed_in(box, name):
    (box.folder / f"{name}.py").write_text("answer = 42\n")
    assert box.output(f"import {name}; print({name}.answer)", "--in", f"{name}.py") == "42\n"
