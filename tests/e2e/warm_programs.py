"""Programs that would show any difference between a warm Python and a cold one."""
import textwrap

PROGRAMS = {
    name: textwrap.dedent(code)
    for name, code in {
        "nothing": "",
        "names": """
        import os, sys
        print(__name__, __file__, __spec__, __package__, __cached__, __doc__, type(__loader__))
        print(sorted(globals()), vars(__loader__), type(__builtins__))
        print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.getprofile(), sys.gettrace())
    """,
        "surroundings": """
        import os, signal, sys
        print(sorted(os.environ.items()), os.listdir(), os.listdir(os.environ["TMPDIR"]))
        print(sorted(os.listdir("/proc/self/fd")), os.umask(0), signal.getsignal(signal.SIGINT))
        print(getattr(sys.modules.get("sitecustomize"), "__file__", None), sys.meta_path)
        os.system("env | sort")
    """,
        "stack": """
        import inspect, sys, traceback, warnings
        print(len(inspect.stack()), sys._getframe().f_back, sys.exc_info())
        traceback.print_stack()
        warnings.warn("here")
        warnings.warn("above", stacklevel=2)
    """,
        "recursion": """
        def dive(n):
            try:
                return dive(n + 1)
            except RecursionError:
                return n
        print(dive(0))
    """,
        "traceback": (
            "def f():\n    return 1 / 0\ntry:\n    f()\nexcept Exception as e:\n    raise"
            " KeyError(1) from e"
        ),
        "syntax error": "print(1)\ndef (:\n",
        "indentation error": "if 1:\nprint(1)\n",
        "syntax warning": "print(1 is 1)",
        "warning and then syntax error": "print(1 is 1)\nreturn\n",
        "future": (
            "from __future__ import annotations\ndef f(a: Nope): pass\nprint(f.__annotations__)"
        ),
        "docstring": '"""Mine."""\nprint(__doc__)',
        "exit code": "raise SystemExit(3)",
        "exit text": "import sys; sys.exit('bye')",
        "hard exit": "import os; open('kept', 'w').write('x'); os._exit(4)",
        "interrupt": "raise KeyboardInterrupt",
        "signal": "import os; os.abort()",
        "stdin": "import sys; print(input(), sys.stdin.read(), sys.stdin.isatty())",
        "excepthook": "import sys; sys.excepthook = lambda *a: print('hook', a[1]); int('x')",
        "atexit": (
            "import atexit; atexit.register(print, 1); atexit.register(lambda: 1 / 0); print(0)"
        ),
        "thread": """
        import threading, time
        threading.Thread(target=lambda: (time.sleep(0.1), print("late"))).start()
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    """,
        "open file": "f = open('left', 'w'); f.write('unflushed')",
        "file in a cycle": "a = [open('left', 'wb')]; a.append(a); a[0].write(b'unflushed')",
        "file held by a preloaded module": (
            "import string; string.f = open('left', 'w'); string.f.write('x')"
        ),
        "gzip left open": (
            "import gzip; f = gzip.GzipFile('left', 'w', mtime=0); f.write(b'x' * 99)"
        ),
        "replaced stdout": "import sys; sys.stdout = open('left', 'w'); print('there')",
        "closed stdout": "import os; print('x'); os.close(1)",
        "destructor": "class A:\n    def __del__(self): print('gone')\na = A()",
        "destructor in a preloaded module": """
        import string
        class A:
            def __del__(self, write=__import__("os").write): write(1, b"gone")
        string.a = A()
    """,
        "generator": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
        "weakref": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'bye')",
        "weakref callback": "import weakref\na = set(); r = weakref.ref(a, lambda _: 1 / 0)",
        "exit from a function": "import sys\ndef f(): sys.exit(5)\ntry: f()\nfinally: print('end')",
        "buffered stdout": "import sys; sys.stdout.reconfigure(write_through=False); print('held')",
        "stdout that cannot flush": """
            import os, sys
            sys.stdout.reconfigure(write_through=False)
            print("held")
            os.close(1)
        """,
        "stdout made anew": "import sys; sys.stdout = open(1, 'w', closefd=False); print('held')",
        "destructor that uses globals": """
            first = "still here"
            class A:
                def __del__(self): print(first, last, len(globals()))
            a = A()
            last = "this too"
        """,
        "closed file": "with open('left', 'w') as f: f.write('x')",
        "detached file": "f = open('left', 'w'); raw = f.detach(); raw.write(b'x')",
        "c file": """
            import ctypes
            libc = ctypes.CDLL(None)
            libc.fopen.restype = ctypes.c_void_p
            libc.fputs(b"buffered", ctypes.c_void_p(libc.fopen(b"left", b"w")))
        """,
        "c stdio": "import ctypes; ctypes.CDLL(None).printf(b'buffered')",
        "logging": "import logging; logging.basicConfig(filename='left'); logging.error('x')",
        "pickle": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
        "fork": "import os\npid = os.fork()\nif pid: os.wait()\nprint(bool(pid))",
        "spawn": """
        import multiprocessing
        def f(x): return x * 2
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(f, [1, 2]))
    """,
        "source": (
            "import inspect\ndef f(): pass\nprint(inspect.getsource(f), open(__file__).read())"
        ),
        "argparse": "import argparse; argparse.ArgumentParser().parse_args()",
        "unittest": (
            "import unittest\nclass T(unittest.TestCase):\n def test(s): pass\n"
            "print(unittest.defaultTestLoader.loadTestsFromName('__main__').countTestCases())"
        ),
        "asyncio": "import asyncio; print(asyncio.run(asyncio.sleep(0, 'slept')))",
        "collector": "import gc; print(gc.isenabled(), gc.get_threshold(), gc.get_debug())",
        "frozen file": "import gc; f = open('left', 'w'); f.write('data'); gc.freeze()",
        "frozen destructor": """
            import gc
            class A:
                def __del__(self): print("gone")
            a = A()
            gc.freeze()
        """,
        "finalizer of a class that is older than the program": """
            import os, string
            string.Template.__del__ = lambda self, write=os.write: write(1, b"gone")
            string.Template.kept = string.Template("")
        """,
        "weakref proxy callback": (
            "import weakref\ndef f(): pass\np = weakref.proxy(f, lambda _: print('gone'))"
        ),
        "referrers": """
            import gc, string
            print(gc.get_freeze_count(), any(o is vars(string) for o in gc.get_objects()))
        """,
        "order of a set": "print({24, 16, 8})\ndef f(): print({1.5, 9.5, 17.5})\nf()",
        "no sitecustomize": "import sitecustomize; print(sitecustomize)",
        "importer cache": "import sys; print([k for k in sys.path_importer_cache if 'warm' in k])",
        "long output": "print('x' * 100000)",
        "memory": "import time; a = b'x' * (512 << 20); time.sleep(5)",
    }.items()
}
