"""The e2b backend, on the stand-in. SBX_TEST_E2B_HOSTED=KEY_FILE puts it on the hosted service."""
import contextlib
import json
import os
import pathlib
import urllib.request

import harness
from hosts.e2b_standin import StandIn


def on_stand_in(service, options=None):
    return harness.Backend("sbx_e2b.so", options or service.options(), service.sandboxes,
                           lacks=frozenset({"read_only"}))


def on_hosted(key_file):
    def tagged():
        request = urllib.request.Request("https://api.e2b.app/v2/sandboxes",
                                         headers={"X-API-Key": key_file.read_text().strip()})
        with urllib.request.urlopen(request, timeout=60) as reply:
            return {each["sandboxID"] for each in json.load(reply)
                    if "sbx_box" in (each.get("metadata") or {})}

    template = os.environ.get("SBX_TEST_E2B_TEMPLATE", "base")
    options = {"api_key_file": key_file, "template": template}
    earlier = tagged()
    return harness.Backend("sbx_e2b.so", options, lambda: list(tagged() - earlier),
                           lacks=frozenset({"read_only", "this_host"}))


@contextlib.contextmanager
def start(folder):
    if key_file := os.environ.get("SBX_TEST_E2B_HOSTED"):
        yield on_hosted(pathlib.Path(key_file).resolve())
        return
    with StandIn(folder) as service:
        yield on_stand_in(service)
        assert harness.eventually(lambda: not service.sandboxes())
        assert service.violations == []
