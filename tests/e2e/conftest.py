"""Fixtures. `box` runs a test on every backend; `sbx` runs it on the subprocess backend alone."""
import contextlib
import importlib
import os
import pathlib
import sys

import pytest

import harness

sys.path.insert(0, str(harness.SOURCE / "tests"))

# SBX_BACKENDS=subprocess,docker narrows them down.
EVERY_BACKEND = sorted(
    path.stem for path in (pathlib.Path(__file__).parent / "backends").glob("*.py")
)
BACKENDS = os.environ.get("SBX_BACKENDS", ",".join(EVERY_BACKEND)).split(",")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, what is slow to start is started by one worker. The VM goes first."""
    items.sort(key=lambda item: item.module.__name__ != "test_vm")
    for item in items:
        engines = [name for name in ("docker", "podman") if name in item.name]
        item.add_marker(pytest.mark.xdist_group((engines or [item.module.__name__])[0]))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped in CI: {report.longrepr}"


@pytest.fixture(scope="session")
def program():
    with harness.open_folder() as folder:
        yield harness.copy_build(folder)


@pytest.fixture(scope="session")
def backend_named():
    """Starts each backend when it is first asked for, and stops them all at the end."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(name):
            if name not in started:
                module = importlib.import_module(f"backends.{name}")
                folder = stack.enter_context(harness.open_folder())
                started[name] = stack.enter_context(module.start(folder))
            return started[name]

        yield get


@pytest.fixture
def folder():
    with harness.open_folder() as path:
        yield path


@pytest.fixture
def sbx_on(program, folder, backend_named):
    """Makes an Sbx for a backend's name, or for a Backend."""

    def make(backend):
        home = folder / str(len(list(folder.iterdir())))
        home.mkdir()
        home.chmod(0o1777)
        return harness.Sbx(
            program, home, backend_named(backend) if isinstance(backend, str) else backend
        )

    return make


@pytest.fixture
def sbx(sbx_on):
    return sbx_on("subprocess")


@pytest.fixture(params=BACKENDS)
def box(request, sbx_on):
    return sbx_on(request.param)
