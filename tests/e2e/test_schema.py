"""sbx schema, and the descriptions that it shares with sbx mcp."""
import json
import re

import pytest


def schema(sbx, *args):
    done = sbx("schema", *args)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def mcp_tools(sbx, *args):
    done = sbx("mcp", *args, input=b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":'
               b'{"protocolVersion":"2025-11-25"}}\n{"jsonrpc":"2.0","id":2,"method":"tools/list"}')
    return json.loads(done.stdout.splitlines()[1])["result"]["tools"]


def test_every_api_gets_the_same_tools(sbx):
    longest = "r" * 60
    sbx.configure(top={"languages": {longest: {"command": ["/usr/bin/ruby", "{program}"]}}})
    tools = [(tool["name"], tool["description"], tool["inputSchema"]) for tool in mcp_tools(sbx)]
    assert [name for name, _, _ in tools] == [
        "run_python", "run_shell", "run_javascript", f"run_{longest}"]
    assert "with ruby" in tools[-1][1]
    for name, _, arguments in tools:
        assert re.fullmatch(r"[\w-]{1,64}", name)
        assert list(arguments["properties"]) == ["code", "stdin", "files"]
        assert (arguments["required"], arguments["additionalProperties"]) == (["code"], False)

    functions = [dict(zip(["name", "description", "parameters"], tool)) for tool in tools]
    assert schema(sbx, "anthropic") == [
        dict(zip(["name", "description", "input_schema"], tool)) for tool in tools]
    assert schema(sbx, "openai") == [{"type": "function", "function": each} for each in functions]
    assert schema(sbx, "openai-responses") == [
        {"type": "function", **each, "strict": False} for each in functions]


def test_descriptions_follow_the_policy(sbx):
    (sbx.folder / "secret").write_text("hunter2")
    sbx.configure(top={"tiers": {"wide": {
        "backend": "box", "network": "open", "read_only": ["/usr/share"],
        "env": {"TZ": "Asia/Tokyo"},
        "limits": {"wall": "90s", "memory": "1G", "cpu_time": "1m", "cpus": 0.5},
        "secrets": {"DB_PASSWORD": sbx.folder / "secret"},
        "pool": {"size": 1, "preload": ["csv"]}}}})
    usual = schema(sbx, "anthropic")[0]["description"]
    for phrase in ["10s of wall", "256M of memory", "64 processes", "16M of files", "32K each",
                   "no network", "do not persist"]:
        assert phrase in usual
    assert "CPU" not in usual

    python, shell, _ = (tool["description"] for tool in schema(sbx, "-t", "wide", "anthropic"))
    for phrase in ["90s of wall", "1m of CPU time", "1G of memory", "0.5 CPU cores", "has network",
                   "/usr/share", "TZ, DB_PASSWORD.", "csv"]:
        assert phrase in python
    assert "csv" not in shell and not re.search("Tokyo|hunter2|secret", python)

    assert mcp_tools(sbx)[0]["annotations"] == {
        "readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
    assert mcp_tools(sbx, "-t", "wide")[0]["annotations"] == {
        "readOnlyHint": False, "destructiveHint": True, "openWorldHint": True}


@pytest.mark.parametrize("args, reason", [
    ([], "name the API"), (["antropic"], "did you mean `anthropic`?"),
    (["openai", "anthropic"], "unexpected"), (["-t", "lost", "openai"], "unknown tier")])
def test_mistakes(sbx, args, reason):
    done = sbx("schema", *args, text=True)
    assert (done.returncode, done.stdout) == (125, "") and reason in done.stderr
