"""A process that waits in a sandbox to become a program."""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Callable, Sequence

from . import HOME, preload, preloaded, script, shutdown, wire
from .seeds import reseed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_COLD = os.path.join(os.path.dirname(os.path.dirname(__file__)), "cold")
_REHEARSAL = b"""
def f(x: int, *, y="y") -> str:
    '''Text.'''
    for z in [1.5, x * 2]:
        if z and not x == 0:
            return f"{[n for n in range(2)]}{z}"
assert f(1) != 0
print(end="")
"""
_MOST_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def rehearse() -> None:
    """Go through the motions of a program, which takes the page faults that a real one would wait for."""
    _parse(b"script\0false\0/\x001\x000\x001\0python")
    _shadowed(HOME)
    exec(compile(_REHEARSAL, "<rehearsal>", "exec", dont_inherit=True), {})
    shutdown.rehearse()


def connect(fds: Sequence[int]) -> None:
    """Take over standard input, output and error, and the control socket."""
    for target in (0, 1, 2):
        os.dup2(fds[target], target)
    os.dup2(fds[3], 3, inheritable=False)


def close_others() -> None:
    os.dup2(3, wire.FD, inheritable=False)
    os.closerange(3, wire.FD)
    os.closerange(wire.FD + 1, _MOST_FILES)


def wait(limit_processes: bool) -> Callable[[], object]:
    """Wait for a program. Returns what runs it, unless another executable took over."""
    os.setsid()
    os.chdir("/")
    _die_first()
    rehearse()
    kind = wire.RESEED
    while kind == wire.RESEED:
        reseed()
        wire.send(wire.READY, b"%d" % os.getpid())
        kind, payload = wire.receive()

    mode, recheck, folder, processes, stack, argv, settings = _parse(payload)
    if limit_processes:
        resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
    if stack:
        most = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (stack if most == resource.RLIM_INFINITY else min(stack, most), most))
    for setting in settings:
        name, _, value = setting.partition("=")
        os.environ[name] = value
    try:
        os.chdir(folder)
    except OSError as error:
        _give_up(folder, error)
    warm = mode in ("script", "case", "kernel") and not any(map(_shadowed, {HOME, folder}))
    return _start(mode, argv, warm and not (recheck and preload.is_stale()))


def _parse(payload: bytes) -> tuple[str, bool, str, int, int, list[str], list[str]]:
    mode, recheck, folder, processes, stack, count, *rest = os.fsdecode(payload).split("\0")
    return mode, recheck == "true", folder, int(processes), int(stack), rest[: int(count)], rest[int(count) :]


def _start(mode: str, argv: list[str], warm: bool) -> Callable[[], object]:
    if warm and mode != "kernel":
        shutdown.last_in_sandbox = mode == "script"
        sys.argv = argv[1:]
        vars(sys)["orig_argv"] = argv
        return script.run
    if warm:
        preloaded.show_all()
        from . import kernel

        return kernel.serve
    if mode != "command":
        os.set_inheritable(wire.FD, True)
    if mode not in ("command", "attached"):
        os.environ["PYTHONPATH"] = os.pathsep.join([_COLD, *filter(None, [os.environ.get("PYTHONPATH")])])
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        _give_up(argv[0], error)


def _give_up(name: str, error: OSError) -> NoReturn:
    print(f"{name}: {error.strerror}", file=sys.stderr)
    os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _shadowed(folder: str) -> bool:
    """Say whether a supplied file would have changed how this interpreter started."""
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    for name in names:
        module, _, ending = name.partition(".")
        if name in ("matplotlibrc", ".local", ".config"):
            return True
        if preloaded.get(module) and (
            ending.endswith(("py", "pyc", "so")) or os.path.exists(f"{folder}/{name}/__init__.py")
        ):
            return True
    return False


def _die_first() -> None:
    """When memory runs out, have the kernel pick a program and not the agent."""
    try:
        fd = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(fd, b"1000")
        os.close(fd)
    except OSError:
        pass
