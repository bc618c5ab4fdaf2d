"""Does in a template the work that each program would otherwise repeat."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import importlib.machinery
import io
import os
import site
import sys
import time
import warnings

from . import HOME, output, plots, preloaded

_STANDARD = (
    *("bisect", "collections", "copy", "datetime", "functools", "hashlib", "heapq", "itertools"),
    *("json", "math", "operator", "random", "re", "string", "time", "typing"),
)
# The agent's frames beneath a program, and the call of exec between them.
_DEPTH = 3
_OWN = os.path.dirname(__file__)
# A file's time can lag the clock by a tick of the kernel's.
_began = time.time() - 0.02


def warm_up(modules: list[str], shared: bool) -> None:
    """Import modules, and common standard ones if many sandboxes will share the cost."""
    del sys.path[0]
    if os.environ.get("LD_BIND_NOW") == "template":
        del os.environ["LD_BIND_NOW"]
    plots.watch_imports()
    output.install()
    for name in _STANDARD if shared else ():
        importlib.import_module(name)
    if modules:
        # A session's root is writable. A template that lives in any other sandbox will never run a cell.
        _load_libraries(modules, for_cells=shared or not os.statvfs("/").f_flag & os.ST_RDONLY)
    _set_search_path()
    if sys.version_info < (3, 12):  # give a program the whole of its recursion limit
        for _ in range(_DEPTH):
            ctypes.pythonapi.Py_LeaveRecursiveCall()


def is_stale() -> bool:
    """Say whether anything has been installed, changed or removed where this interpreter's modules came from."""
    # Asking a module for an attribute could run its code.
    files = (vars(module).get("__file__") for module in preloaded.every() if type(module) is type(sys))
    folders = (path for path in sys.path if not path.startswith(HOME) and os.path.isdir(path))
    try:
        return any(
            os.stat(path).st_ctime >= _began
            for path in (*folders, *files)
            if isinstance(path, str) and not path.startswith(_OWN)
        )
    except OSError:
        return True


def _load_libraries(modules: list[str], for_cells: bool) -> None:
    import shutil

    # Caches go to a folder that no program will see.
    scratch = "/tmp/.template"
    os.mkdir(scratch)
    with contextlib.suppress(OSError):  # our images have the list of fonts ready
        shutil.copytree("/var/cache/matplotlib", scratch + "/matplotlib", copy_function=shutil.copyfile)
    os.environ.update(XDG_CACHE_HOME=scratch, XDG_CONFIG_HOME=scratch)
    gc.disable()
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:
            pass
        except Exception as error:
            print(f"cannot preload {name}: {error!r}", file=sys.stderr)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for exercise in (_exercise_numpy, _exercise_pandas, _exercise_matplotlib):
            with contextlib.suppress(Exception):
                exercise()
    if for_cells:
        from . import ipython, kernel  # noqa: F401

        ipython.preload()
    gc.enable()
    del os.environ["XDG_CACHE_HOME"], os.environ["XDG_CONFIG_HOME"]
    shutil.rmtree(scratch)


def _exercise_numpy() -> None:
    """Load its assertions, which tests and reward functions use."""
    sys.modules["numpy"].testing.assert_allclose([1.0], [1.0])


def _exercise_pandas() -> None:
    """Trigger the imports and caches that pandas leaves to first use."""
    pandas = sys.modules["pandas"]
    frame = pandas.read_csv(io.StringIO("k,n,x\na,1,.5\nb,2,1.5\na,3,2.5\n"))
    for value in (frame, frame.describe(), frame.groupby("k").sum(), frame.merge(frame, on="k").n):
        repr(value)
    frame.to_csv()
    frame.pivot_table("x", "k", "n")
    pandas.testing.assert_frame_equal(frame, frame.copy())


def _exercise_matplotlib() -> None:
    """Draw once, which loads the backend, the fonts and the PNG writer."""
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        pyplot.plot([1, 2], label="line")
        pyplot.legend()
        pyplot.savefig(io.BytesIO())
    finally:
        pyplot.close("all")
        # An open font file would share its offset with every fork.
        sys.modules["matplotlib.font_manager"]._get_font.cache_clear()


def _set_search_path() -> None:
    """Search as `python3 main.py` does, and also where `pip install` will write."""
    sys.path.insert(0, HOME)
    packages = site.getusersitepackages()
    if site.ENABLE_USER_SITE and packages not in sys.path:
        system = [at for at, path in enumerate(sys.path) if path.endswith("-packages")]
        sys.path.insert(min(system, default=len(sys.path)), packages)
        # Left alone, the import system would remember that the folder is missing.
        machinery = importlib.machinery
        sys.path_importer_cache[packages] = machinery.FileFinder(
            packages,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        )
