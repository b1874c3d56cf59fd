"""The stand-in must catch a careless client, or passing against it would say little."""
import http.client
import json
import urllib.parse

import pytest

import harness
from hosts.e2b_standin import StandIn, frame


@pytest.fixture
def service(folder):
    with StandIn(folder) as started:
        yield started


def post(url, path, headers, body):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=30)
    try:
        connection.request("POST", path, body, {k: v for k, v in headers.items() if v})
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def create(service, key=True, **fields):
    headers = {"X-API-Key": key and service.key, "Content-Type": "application/json"}
    return post(service.api_url, "/v2/sandboxes", headers,
                json.dumps({"templateID": "base", **fields}))


def start(service, command="true", headers=None, **fields):
    sandbox = json.loads(create(service)[1])
    usual = {"E2b-Sandbox-Id": sandbox["sandboxID"], "E2b-Sandbox-Port": "49983",
             "X-Access-Token": sandbox["envdAccessToken"], "Connect-Protocol-Version": "1",
             "Content-Type": "application/connect+json"}
    body = frame({"process": {"cmd": "sh", "args": ["-c", command]}, **fields})
    return post(service.sandbox_url, "/process.Process/Start", {**usual, **(headers or {})}, body)


@pytest.mark.parametrize("mistake, status", [
    (lambda service: create(service, key=False), 401),
    (lambda service: create(service, allowInternetAccess=False), 400),
    (lambda service: create(service, network={"allow_public_traffic": False}), 400),
    (lambda service: create(service, timeout="30"), 400),
    (lambda service: create(service, secure=True), 400),
    (lambda service: start(service, headers={"X-Access-Token": None}), 401),
    (lambda service: start(service, headers={"X-Access-Token": "wrong"}), 401),
    (lambda service: start(service, headers={"E2b-Sandbox-Port": None}), 400),
    (lambda service: start(service, headers={"X-API-Key": service.key}), 400),
    (lambda service: start(service, headers={"Keepalive-Ping-Interval": "0"}), 400),
    (lambda service: start(service, user="root"), 400),
])
def test_a_mistake_is_refused_and_recorded(service, mistake, status):
    assert mistake(service)[0] == status
    assert len(service.violations) == 1


def test_the_hosts_files_are_hidden(service):
    assert b'"exit status 0"' in start(service, "test -x /usr/bin/env")[1]
    assert b'"exit status 1"' in start(service, f"test -e {service.key_file}")[1]
    assert service.violations == []


def test_a_sandbox_expires(service):
    assert create(service, timeout=1)[0] == 201
    assert harness.eventually(lambda: not service.sandboxes())
