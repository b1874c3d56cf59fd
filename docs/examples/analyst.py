"""A data analyst: Claude, with the single tool run_python.

    export ANTHROPIC_API_KEY=...
    python3 analyst.py --file sales.csv "Which month sold the most?"
"""
import argparse
import base64
import json
import pathlib
import shlex
import sys

import anthropic
from anthropic.types import (ImageBlockParam, MessageParam, TextBlockParam, ToolParam,
                             ToolResultBlockParam, ToolUseBlock)

from sbx_client import Sandbox, SbxError

SYSTEM = ("You are a data analyst. Get every figure by running Python, never by guessing. "
          "If a program fails, read the error, fix it and run it again.")
PNG = b"\x89PNG\r\n\x1a\n"
PICTURE_MAX = 3 << 20


class Unanswered(Exception):
    pass


def python_tool(sandbox: Sandbox) -> ToolParam:
    """As the policy describes it. The files come from the user, so the model gives only code."""
    tool = next(tool for tool in sandbox.tools("anthropic") if tool["name"] == "run_python")
    schema = tool["input_schema"]
    schema["properties"] = {"code": schema["properties"]["code"]}
    return ToolParam(name=tool["name"], description=tool["description"], input_schema=schema)


def use_tool(sandbox: Sandbox, call: ToolUseBlock, files: dict[str, bytes]) -> ToolResultBlockParam:
    code = call.input.get("code")
    if call.name != "run_python" or not isinstance(code, str):
        return ToolResultBlockParam(type="tool_result", tool_use_id=call.id, is_error=True,
                                    content="The only tool is run_python, and it takes `code`.")

    result = sandbox.run(code, files=files)
    print(f"[exit code {result.exit_code} after {result.seconds:.2f} s]", file=sys.stderr)
    report = json.dumps({**vars(result), "files": list(result.files)}, ensure_ascii=False)
    content: list[TextBlockParam | ImageBlockParam] = [TextBlockParam(type="text", text=report)]
    for contents in result.files.values():
        if contents.startswith(PNG) and len(contents) <= PICTURE_MAX:
            content.append(ImageBlockParam(type="image", source={
                "type": "base64", "media_type": "image/png",
                "data": base64.b64encode(contents).decode()}))
    return ToolResultBlockParam(type="tool_result", tool_use_id=call.id, content=content,
                                is_error=result.exit_code != 0)


def analyse(sandbox: Sandbox, question: str, files: dict[str, bytes], model: str,
            turns: int) -> str:
    client = anthropic.Anthropic()
    tools = [python_tool(sandbox)]
    if files:
        question += f"\n\nThese files are in the current folder: {', '.join(files)}"
    messages = [MessageParam(role="user", content=question)]
    for _ in range(turns):
        reply = client.messages.create(
            model=model, max_tokens=8192, system=SYSTEM, tools=tools, messages=messages)
        if reply.stop_reason == "end_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        if reply.stop_reason != "tool_use":
            raise Unanswered(f"the model stopped early ({reply.stop_reason})")
        results = [use_tool(sandbox, call, files)
                   for call in reply.content if call.type == "tool_use"]
        messages.append(MessageParam(role="assistant", content=reply.content))
        messages.append(MessageParam(role="user", content=results))
    raise Unanswered(f"no answer in {turns} turns; ask for less, or raise --turns")


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers a question by running Python in sbx.")
    parser.add_argument("question")
    parser.add_argument("--file", type=pathlib.Path, action="append", default=[],
                        help="data to analyse; may be repeated")
    parser.add_argument("--model", default="claude-sonnet-5")
    parser.add_argument("--turns", type=int, default=10, help="the most replies to ask for")
    parser.add_argument("--sbx", type=shlex.split, default="sbx",
                        help="the command that starts sbx")
    parser.add_argument("--sbx-options", type=shlex.split, default="",
                        help="as in --sbx-options='--tier docker'")
    args = parser.parse_args()
    try:
        files = {path.name: path.read_bytes() for path in args.file}
        if len(files) < len(args.file):
            parser.error("two files have the same name; rename one")
        with Sandbox(args.sbx, args.sbx_options) as sandbox:
            print(analyse(sandbox, args.question, files, args.model, args.turns))
    except (OSError, SbxError, Unanswered, anthropic.AnthropicError) as error:
        sys.exit(f"analyst: {error}")


if __name__ == "__main__":
    main()
