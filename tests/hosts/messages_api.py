"""A scripted stand-in for Anthropic's Messages API, on loopback. There is no model behind it.

A script is a generator. It is sent each request's body, and yields the content of each reply.
"""
import contextlib
import http.server
import itertools
import json
import re
import threading

KEY = "made-up-key"

_ids = itertools.count(1)


def text(words):
    return {"type": "text", "text": words}


def tool_use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": arguments}


def _blocks(message, kind):
    content = message["content"]
    return [] if isinstance(content, str) else [block for block in content if block["type"] == kind]


def _fault(body):
    """The mistakes in a request that an agent loop is apt to make."""
    if not {"model", "max_tokens", "messages"} <= set(body):
        return "model, max_tokens and messages are required"
    for tool in body.get("tools", []):
        if not re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII):
            return "bad tool name"
        if tool["input_schema"]["type"] != "object":
            return "input_schema must be an object"
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    if roles != ["user", "assistant"] * (len(messages) // 2) + ["user"]:
        return "roles must alternate, from user to user"
    for asked, answered in zip(messages, messages[1:]):
        calls = [block["id"] for block in _blocks(asked, "tool_use")]
        if calls != [block["tool_use_id"] for block in _blocks(answered, "tool_result")]:
            return "each tool_use needs its tool_result in the next message"
    return None


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path != "/v1/messages":
            self.refuse(404, "not_found_error", self.path)
        elif self.headers["x-api-key"] != KEY:
            self.refuse(401, "authentication_error", "wrong key")
        elif fault := _fault(body):
            self.refuse(400, "invalid_request_error", fault)
        else:
            self.server.requests.append(body)
            self.play(body)

    def play(self, body):
        try:
            content = self.server.script.send(body)
        except Exception as error:  # the agent prints it, and the test shows that
            self.refuse(400, "invalid_request_error", f"the script failed: {error!r}")
            return
        calls = any(block["type"] == "tool_use" for block in content)
        self.reply(200, {
            "id": f"msg_{next(_ids)}", "type": "message", "role": "assistant",
            "model": body["model"],
            "content": content, "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None, "usage": {"input_tokens": 1, "output_tokens": 1}})

    def refuse(self, status, kind, message):
        self.reply(status, {"type": "error", "error": {"type": kind, "message": message}})

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(script):
    """Gives the server, with its `url` and the `requests` that it has accepted."""
    next(script)
    with http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = script, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
