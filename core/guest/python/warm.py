"""Holds a Python interpreter just before it opens its script.

sbx starts `python3 start.pyc MODULE...` with this file on the path as sitecustomize. It imports the
modules, and waits on descriptor 3 for the command that a cold start would have run. Then it
compiles that program into start.pyc, and returns. The interpreter itself runs the program and
exits, so tracebacks, `__main__`, exit codes and shutdown are its own and not imitations.

This is compiled at every warm start, so it imports only what the interpreter has built in.
"""
import _frozen_importlib_external as loaders  # type: ignore[import]
import _warnings
import gc
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONTROL = 3
FOLDER = os.path.dirname(os.path.abspath(__file__))
WORK = os.getcwd()
STUB = os.path.join(FOLDER, "start.pyc")
SITE = sys.modules["site"]

# The interpreter puts this before its script's name, and does not normalize the result.
SCRIPT_BASE = WORK if sys.version_info >= (3, 9) else ""
STUB_KEY = os.path.join(SCRIPT_BASE, sys.argv[0])


def remove_folder(folder: str = FOLDER) -> None:
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if os.path.isdir(path):  # __pycache__
            remove_folder(path)
        else:
            os.unlink(path)
    os.rmdir(folder)


def hide() -> None:
    """Undoes the path that brought this file in, and runs the sitecustomize that it displaced."""
    del sys.modules[__name__]
    remove_folder()
    sys.path.remove(FOLDER)
    sys.path_importer_cache.pop(FOLDER, None)
    _, had_one, rest = os.environ.pop("PYTHONPATH").partition(":")
    if had_one:
        os.environ["PYTHONPATH"] = rest
    try:
        __import__(__name__)
    except ImportError:
        pass

    # The search for usercustomize would come next, after the wait. Do it now, and skip it then.
    search = SITE.execusercustomize
    if SITE.ENABLE_USER_SITE:
        search()
        setattr(SITE, search.__name__, lambda: setattr(SITE, search.__name__, search))


def wait_for_command() -> "list[str]":
    os.write(CONTROL, b"!")
    words = b"".join(iter(lambda: os.read(CONTROL, 65536), b""))
    os.close(CONTROL)
    return [os.fsdecode(word) for word in words.split(b"\0")[:-1]]


def prepare(argv: "list[str]") -> None:
    """Raises if only a cold start would get this program right."""
    for name in os.listdir():
        module = name.partition(".")[0]
        if module in sys.modules and module not in ALWAYS_LOADED:
            raise ImportError("a cold start would import this file instead")

    path = os.path.join(SCRIPT_BASE, argv[0])
    with open(path, "rb", 0) as file:
        source = file.read()
    source.decode()

    # A warning would be shown twice if an error then sent the program to a cold start.
    filters = sys.modules.get("warnings", _warnings).filters
    filters.insert(0, ("error", None, SyntaxWarning, None, 0))
    code = compile(source, path, "exec", dont_inherit=True)
    del filters[0]
    os.mkdir(FOLDER)
    with open(STUB, "wb") as stub:
        stub.write(loaders.MAGIC_NUMBER + bytes(12) + marshal.dumps(code))

    def arrive(frame: "Any", _event: str, _argument: object) -> None:
        """Runs as the program's first frame is entered, when the interpreter has set its names."""
        names = vars(sys.modules["__main__"])  # a module that is held dies in another order
        if frame.f_globals is not names:
            return
        sys.setprofile(None)
        os.unlink(STUB)
        os.rmdir(FOLDER)
        names["__file__"] = path
        names["__loader__"] = loaders.SourceFileLoader("__main__", path)
        if sys.path[0] == FOLDER:
            sys.path[0] = WORK
        sys.path_importer_cache.pop(STUB_KEY, None)
        sys.path_importer_cache[path] = None  # type: ignore[assignment]

    sys.argv[:] = argv
    sys.setprofile(arrive)


def main() -> None:
    hide()
    for name in sys.argv[1:]:
        __import__(name)

    # The first call builds the compiler's types.
    compile("", "", "exec")

    # Otherwise the interpreter takes half a millisecond to find that its script is no zip file.
    sys.path_importer_cache[STUB_KEY] = None  # type: ignore[assignment]

    # A full collection is not due again until the heap has grown by a quarter.
    gc.collect()

    command = wait_for_command()
    argv = command[len(getattr(sys, "orig_argv", command)) - len(sys.argv):]
    try:
        prepare(argv)
    except Exception:
        if os.path.exists(FOLDER):
            remove_folder()
        os.execv(sys.executable, command)
    sys.orig_argv = command

    # The import system expects to find what it has just run.
    sys.modules.setdefault(__name__, type(sys)(__name__))


ALWAYS_LOADED = set(sys.modules)
try:
    main()
except BaseException as failure:
    os.write(2, repr(failure).encode())
    os._exit(1)
