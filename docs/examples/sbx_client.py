"""A client for sbx that needs only the standard library. Copy it into your project.

    with Sandbox() as sandbox:
        print(sandbox.run("print(6*7)").stdout)
"""
import base64
import contextlib
import dataclasses
import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import Any


class SbxError(Exception):
    """sbx itself has gone. A program that fails or is refused gives a Result instead."""


@dataclasses.dataclass(frozen=True)
class Result:
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    seconds: float
    status: str
    message: str | None
    files: dict[str, bytes]


class Sandbox:
    """Keeps one `sbx batch` open, and gives it one program at a time.

    `sbx` is the command that starts sbx, and `options` are such as ["--tier", "docker"].
    """

    def __init__(self, sbx: Sequence[str] = ("sbx",), options: Sequence[str] = ()) -> None:
        self._schema_command = [*sbx, "schema", *options]
        self._process = subprocess.Popen(
            [*sbx, "batch", *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._requests, self._results = self._process.stdin, self._process.stdout
        self._lock = threading.Lock()
        self._lines_sent = 0

    def run(self, code: str, *, language: str = "python", stdin: str = "",
            files: Mapping[str, bytes] | None = None,
            limits: Mapping[str, str | float] | None = None) -> Result:
        """Runs a program in a new box, with `files` in its current folder."""
        reply = self._ask({
            "code": code, "language": language, "stdin": stdin, "limits": dict(limits or {}),
            "files": [{"path": path, "base64": base64.b64encode(contents).decode()}
                      for path, contents in (files or {}).items()]})
        reply["files"] = {file["path"]: base64.b64decode(file["base64"]) for file in reply["files"]}
        return Result(**{field.name: reply[field.name] for field in dataclasses.fields(Result)})

    def tools(self, api: str) -> list[Any]:
        """The tool definitions for "anthropic", "openai" or "openai-responses"."""
        done = subprocess.run([*self._schema_command, api], capture_output=True, encoding="utf-8")
        if done.returncode != 0:
            raise SbxError(done.stderr.strip())
        return list(json.loads(done.stdout))

    def _ask(self, request: dict[str, Any]) -> Any:
        line = json.dumps(request).encode() + b"\n"
        with self._lock, contextlib.suppress(BrokenPipeError):
            self._lines_sent += 1
            self._requests.write(line)
            self._requests.flush()
            for reply in map(json.loads, self._results):
                # An earlier one is for a call that was interrupted.
                if reply["line"] == self._lines_sent:
                    return reply
        raise SbxError(f"sbx ended with status {self._process.wait()}; see its stderr")

    def close(self) -> None:
        """Ends sbx, and any program that is still running."""
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._results.close()
        self._process.wait()

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
