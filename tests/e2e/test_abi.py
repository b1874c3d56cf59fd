"""The plugin ABI: it only grows, and what is not a plugin of this ABI is refused by name."""
import json
import re
import subprocess

import pytest

import harness

CURRENT = harness.SOURCE / "core/include"
FROZEN = harness.SOURCE / "tests/abi/v1"

ADMIT = """#include <sbx/plugin.h>
static int admit(struct sbx_instance *self, const struct sbx_run *run)
{
    return self->host->error(self, "denied on %s", run->tier);
}
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build(path, source, include=CURRENT):
    output("cc", "-shared", "-fPIC", f"-I{include}", "-o", path, "-x", "c", "-", input=source)
    return path


def guard(descriptor):
    return f"{ADMIT}const struct sbx_plugin sbx_plugin = {{{descriptor}}};"


def run_guarded(sbx, module):
    result = sbx.configure(plugins={"it": {"module": module}}, stack=["it"]).run("print(1)")
    assert (result["status"], result["stdout"]) == ("denied", "")
    return result["message"]


def assert_refused(sbx, module, complaint):
    """As a guard, as a backend, and by the commands that only look."""
    messages = [run_guarded(sbx, module)]
    for command in (["check"], ["plugin", module]):
        done = sbx(*command, text=True)
        assert done.returncode == 125
        messages.append(done.stderr)
    result = sbx.configure(options={"module": module}).run("print(1)")
    assert (result["status"], result["stdout"]) == ("error", "")
    for message in (*messages, result["message"]):
        assert complaint in message and module.name in message


def test_everything_in_the_frozen_header_keeps_its_place_type_and_value(folder):
    frozen = re.sub(r"/\*.*?\*/", "", (FROZEN / "sbx/plugin.h").read_text(), flags=re.S)
    facts = ["SBX_ABI == old_SBX_ABI"]
    facts += [f"(int){name} == (int)old_{name}"
              for name in re.findall(r"^ +(SBX_\w+) *[=,]", frozen, re.M)]
    for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", frozen, re.M | re.S):
        for member in body.split(";")[:-1]:
            field = re.search(r"\(\*(\w+)\)|(\w+)$", member)
            field = field[1] or field[2]
            # The frozen declaration, read with today's types.
            member = member.replace("SBX_PRINTF", "PRINTF_UNCHECKED")
            facts += [f"offsetof(struct {name}, {field}) == offsetof(struct old_{name}, {field})",
                      f"__builtin_types_compatible_p(typeof(((struct {name} *)0)->{field}), "
                      f"typeof(((struct {{ {member}; }} *)0)->{field}))"]
    # Plugins keep their options in arrays, so this one cannot even grow.
    facts.append("sizeof(struct sbx_option) == sizeof(struct old_sbx_option)")
    assert len(facts) > 150

    source = "#include <sbx/plugin.h>\n#define PRINTF_UNCHECKED(n)\n"
    source += re.sub(r"\b(sbx_|SBX_)", r"old_\1", frozen)
    build(folder / "facts.so",
          source + "".join(f"_Static_assert({fact}, {json.dumps(fact)});\n" for fact in facts))


def test_a_backend_built_against_the_frozen_header_runs(sbx_on, folder):
    source = (harness.SOURCE / "docs/examples/bwrap.c").read_text()
    module = build(folder / "old.so", source, FROZEN)
    assert sbx_on(harness.Backend(module)).output("print(6*7)") == "42\n"


def test_a_plugin_from_a_later_header_runs(sbx):
    later = sbx.folder / "later"
    (later / "sbx").mkdir(parents=True)
    header, grown = re.subn(r"(^struct sbx_plugin \{.*?)^\};", r"\1 char more[4096]; };",
                            (CURRENT / "sbx/plugin.h").read_text(), flags=re.M | re.S)
    assert grown == 1
    (later / "sbx/plugin.h").write_text(header)
    module = build(sbx.folder / "later.so",
                   guard('SBX_PLUGIN(SBX_GUARD), .name = "x", .admit = admit, .more = "x"'), later)
    assert run_guarded(sbx, module) == "denied on test"


@pytest.mark.parametrize("compiler", [["cc", "-x", "c", "-std=c99"], ["c++", "-x", "c++"]])
def test_the_header_stands_alone(compiler):
    assert output(*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
                  CURRENT / "sbx/plugin.h") == ""


def test_plugins_export_one_symbol_and_take_none_from_sbx():
    expected = (FROZEN.parent / "plugin.exports").read_text().split()
    plugins = list(harness.BUILD.glob("lib/sbx_*.so"))
    assert len(plugins) >= 7
    for plugin in plugins:
        exported = output("nm", "--dynamic", "--defined-only", "--just-symbols", plugin).split()
        assert [name for name in exported if "asan" not in name] == expected, plugin

    # Variables that were copied from a library carry its version.
    exported = output("nm", "--dynamic", "--defined-only", "--just-symbols", harness.BUILD / "sbx")
    assert [name for name in exported.split() if "@" not in name and name[0] != "_"] == []


@pytest.mark.parametrize("source, complaint", [
    (guard('SBX_ABI + 1, sizeof sbx_plugin, SBX_GUARD, "x", .admit = admit'), "plugin ABI 2"),
    (guard('.name = "x", .admit = admit'), "plugin ABI 0"),
    (guard('SBX_ABI, 24, SBX_GUARD, "x", .admit = admit'), "too small"),
    (guard('SBX_PLUGIN(9), .name = "x", .admit = admit'), "kind of plugin"),
    (guard("SBX_PLUGIN(SBX_GUARD), .admit = admit"), "lacks `name`"),
    (guard('SBX_PLUGIN(SBX_GUARD), .name = "x"'), "lacks `admit`"),
    (guard('SBX_PLUGIN(SBX_BACKEND), .name = "x", .admit = admit'), "lacks `open`"),
    (guard('SBX_PLUGIN(SBX_AUDIT), .name = "x", .admit = admit'), "lacks `record`"),
    ("int something_else;", "does not export `sbx_plugin`"),
    ("void absent(void); void sbx_plugin(void) { absent(); }", "undefined symbol: absent"),
], ids=lambda value: value if len(value) < 30 else "")
def test_a_wrong_descriptor_is_refused(sbx, source, complaint):
    assert_refused(sbx, build(sbx.folder / "wrong.so", source), complaint)


@pytest.mark.parametrize("contents", [b"", b"#!/bin/sh\n" * 100])
def test_a_file_that_is_no_library_is_refused(sbx, contents):
    (sbx.folder / "text.so").write_bytes(contents)
    assert_refused(sbx, sbx.folder / "text.so", "must name a plugin")


def test_a_writable_plugin_is_refused_before_any_of_it_runs(sbx):
    mark = sbx.folder / "loaded"
    module = build(sbx.folder / "open.so", f"""#include <sys/stat.h>
        __attribute__((constructor)) static void mark(void) {{ mkdir("{mark}", 0700); }}""")
    module.chmod(0o666)
    assert_refused(sbx, module, "chmod o-w")
    assert not mark.exists()
    module.chmod(0o644)
    run_guarded(sbx, module)
    assert mark.exists()


def test_a_plugin_that_crashes_as_it_loads_is_reported(sbx):
    module = build(sbx.folder / "crash.so", """#include <stdlib.h>
        __attribute__((constructor)) static void crash(void) { abort(); }""")
    assert "crashed" in run_guarded(sbx, module)
    assert "crashed" in sbx("plugin", module, text=True).stderr


@pytest.mark.parametrize("fault", ["open crashes", "open exits", "open hangs", "relay crashes"])
def test_a_backend_that_crashes_gives_an_error_and_leaves_no_box(sbx_on, folder, fault):
    box = folder / "box"
    result = sbx_on(harness.Backend("test_backend.so", {"fault": fault, "trace": box})).run("1")
    assert (result["status"], result["exit_code"]) == ("error", 125)
    assert "the plugin `box`" in result["message"]
    assert harness.eventually(lambda: not box.exists())


def test_sbx_plugin_describes_each_kind(sbx):
    found = {name: json.loads(sbx("plugin", "--json", name).stdout)
             for name in ("subprocess", "access", "audit")}
    assert [(it["kind"], it["abi"]) for it in found.values()] == [
        ("backend", 1), ("guard", 1), ("audit", 1)]
    assert {"memory", "network=none"} <= set(found["subprocess"]["enforces"])
    for name in ("access", "audit"):
        page = (harness.SOURCE / f"plugins/{name}/sbx-{name}.8").read_text()
        assert re.findall(r'^\.BR (\w+) " \((text|flag|list)', page, re.M) == [
            (option["name"], option["type"]) for option in found[name]["options"]]
