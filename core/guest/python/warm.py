"""Holds a Python interpreter just before it opens its script.

sbx starts `python3 start.pyc MODULE...` with this file on the path as sitecustomize. It imports the
modules, and waits on descriptor 3 for the command that a cold start would have run. Then it
compiles that program into start.pyc, and returns. The interpreter itself runs the program and
exits, so tracebacks, `__main__`, exit codes and shutdown are its own and not imitations.

This is compiled at every warm start, so it imports only what the interpreter has built in.
"""
import _frozen_importlib_external as loaders  # type: ignore[import]
import _warnings
import _weakref
import atexit
import gc
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONTROL = 3
FOLDER = os.path.dirname(os.path.abspath(__file__))
STUB = sys.argv[0]
SITE = sys.modules["site"]


def hide() -> None:
    """Undoes the path that brought this file in, and runs the sitecustomize that it displaced."""
    del sys.modules[__name__]
    os.unlink(__file__)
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

    work = os.getcwd()
    path = os.path.join(work, argv[0])
    with open(path, "rb", 0) as file:
        source = file.read()
    source.decode()

    # A warning would be shown twice if an error then sent the program to a cold start.
    filters = sys.modules.get("warnings", _warnings).filters
    filters.insert(0, ("error", None, SyntaxWarning, None, 0))
    code = compile(source, path, "exec", dont_inherit=True)
    del filters[0]
    with open(STUB, "wb", 0) as file:
        file.write(loaders.MAGIC_NUMBER + bytes(12) + marshal.dumps(code))

    def arrive(frame: "Any", _event: str, _argument: object) -> None:
        """Runs as the program's first frame is entered, when the interpreter has set its names."""
        names = vars(sys.modules["__main__"])  # a module that is held dies in another order
        if frame.f_globals is not names:
            return
        sys.setprofile(None)
        STATE["frame"] = frame
        os.unlink(STUB)
        os.rmdir(FOLDER)
        names["__file__"] = path
        names["__loader__"] = loaders.SourceFileLoader("__main__", path)
        if sys.path[0] == FOLDER:
            sys.path[0] = work
        sys.path_importer_cache.pop(os.path.join(work, STUB), None)
        sys.path_importer_cache[path] = None  # type: ignore[assignment]

    sys.argv[:] = argv
    sys.setprofile(arrive)


def has_native_code(names: "set[str]") -> bool:
    loader = loaders.ExtensionFileLoader
    return any(type(getattr(sys.modules[name], "__loader__", None)) is loader for name in names)


def is_spent(thing: "Any") -> bool:
    """Whether it is a closed file or a finished generator, whose finalizers do nothing."""
    if type(thing).__module__ == "_io":
        try:
            return bool(thing.closed)
        except ValueError:  # it is detached
            return True
    return isinstance(thing, type(_ for _ in ())) and thing.gi_frame is None


def shorten_teardown() -> None:
    """Runs last at exit. Teardown takes longer than most programs, and is mostly not observable."""
    streams = sys.__stdin__, sys.__stdout__, sys.__stderr__
    made = gc.get_objects()  # what was there before the program is frozen, and not listed
    frame = STATE.pop("frame", None)

    # Something that the program made has work to do as it dies, and a module may be holding it.
    mortal = {kind for kind in set(map(type, made)) if hasattr(kind, "__del__")}
    if mortal and not all(is_spent(thing) for thing in made if type(thing) in mortal):
        gc.unfreeze()
        return

    # The exit code is known only if the program ran to its end. Native code has its own clean-up.
    if (
        frame
        and frame.f_code.co_code[frame.f_lasti] == STATE["return"]
        and (sys.stdin, sys.stdout, sys.stderr) == streams
        and not (STATE["native"] or has_native_code(sys.modules.keys() - PRELOADED.keys()))
        and not any(type(thing) is _weakref.ref and thing.__callback__ for thing in made)
    ):
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        except (OSError, ValueError):
            pass
    for name in PRELOADED:
        sys.modules.pop(name, None)


def main() -> None:
    hide()
    atexit.register(shorten_teardown)
    for name in sys.argv[1:]:
        __import__(name)

    # This first call also builds the compiler's types.
    STATE["return"] = compile("", "", "exec").co_code[-2]
    STATE["native"] = has_native_code(set(sys.modules))

    # Otherwise the interpreter takes half a millisecond to find that its script is no zip file.
    sys.path_importer_cache[os.path.abspath(STUB)] = None  # type: ignore[assignment]
    PRELOADED.update(sys.modules)
    for name in ("sys", "builtins", "__main__"):
        del PRELOADED[name]

    # Frozen, this cycle is never collected, so nor are the modules in it.
    PRELOADED[""] = PRELOADED
    gc.freeze()

    command = wait_for_command()
    argv = command[len(getattr(sys, "orig_argv", command)) - len(sys.argv):]
    try:
        prepare(argv)
    except Exception:
        if os.path.exists(STUB):
            os.unlink(STUB)
        os.rmdir(FOLDER)
        os.execv(sys.executable, command)
    sys.orig_argv = command

    # The import system expects to find what it has just run.
    sys.modules.setdefault(__name__, type(sys)(__name__))


ALWAYS_LOADED = set(sys.modules)
PRELOADED: "dict[str, object]" = {}
STATE: "dict[str, Any]" = {}
try:
    main()
except BaseException as failure:
    os.write(2, repr(failure).encode())
    os._exit(1)
