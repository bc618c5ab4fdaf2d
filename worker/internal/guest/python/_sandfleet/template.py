"""A warm interpreter that forks one process for each program.

It never sees a job's data: a fork gets its own socket, and hears of the
program there.
"""

from __future__ import annotations

import gc
import os
import select
import sys
from collections.abc import Callable

from . import enter, libc, preload, spare
from .channel import Channel, close_all

# Python rewrites a function's code after a few calls, which no fork should have to copy.
_UNTIL_SPECIALISED = 20


def main() -> Callable[[], object]:
    """Serve a runner that shares this container. Returns only in a fork."""
    libc.prctl(libc.SET_DUMPABLE, 0, 0, 0, 0)  # programs have the same uid
    return serve(Channel(3), sys.argv[1:], caged=False)


def serve(channel: Channel, modules: list[str], caged: bool) -> Callable[[], object]:
    preload.warm_up(modules, shared=caged)
    poller = select.poll()
    poller.register(channel.fd, select.POLLIN)
    children: dict[int, tuple[int, bytes]] = {}  # by pidfd: the pid, and the call that waits for it
    if caged or modules:  # a small template with one fork would never earn this back
        from . import heap

        for _ in range(_UNTIL_SPECIALISED):
            spare.rehearse()
        heap.settle()
    gc.freeze()
    while True:
        for ready, _ in poller.poll():
            if ready != channel.fd:
                poller.unregister(ready)
                os.close(ready)
                _report_exit(channel, *children.pop(ready))
                continue
            (call, verb, *words), fds = channel.receive()
            try:
                if verb == b"ping":
                    channel.send(call + b" ok")
                    continue
                pid = _fork_into(fds[4]) if caged else _fork_orphan(channel, call)
            except OSError as error:
                channel.refuse(call, error)
            else:
                if pid == 0:
                    channel.close()
                    return _settle(words, fds, caged)
                if caged:
                    pidfd = os.pidfd_open(pid)
                    children[pidfd] = pid, call
                    poller.register(pidfd, select.POLLIN)
            close_all(fds)


def _fork_into(init: int) -> int:
    libc.check(libc.setns(init, libc.NEWPID), "enter the pid namespace")
    return os.fork()


def _report_exit(channel: Channel, pid: int, call: bytes) -> None:
    _, status, usage = os.wait4(pid, 0)
    channel.send(b"%s ok %d %d" % (call, status, int((usage.ru_utime + usage.ru_stime) * 1e9)))


def _fork_orphan(channel: Channel, call: bytes) -> int:
    """Fork a child of the runner, which then reads its wait status at first hand."""
    between = os.fork()
    if between:
        if os.waitpid(between, 0)[1]:
            raise OSError("the sandbox has no room for another process")
        return between
    try:
        pid = os.fork()
        if pid:
            channel.send(b"%s ok %d" % (call, pid))
            os._exit(0)
    except OSError:
        os._exit(1)
    return 0


def _settle(words: list[bytes], fds: tuple[int, ...], caged: bool) -> Callable[[], object]:
    """Turn a new fork into a sandbox's process. Its standard error tells of any failure."""
    try:
        spare.connect(fds[:4])
        if caged:
            enter.join(fds[4], fds[5:], first=b"first" in words)
        spare.close_others()
        if b"shared-uid" in words:
            enter.count_apart()
        if caged:
            enter.drop_privileges(int(words[0]))
        libc.prctl(libc.SET_DUMPABLE, 1, 0, 0, 0)
        return spare.wait(limit_processes=b"rlimit" in words)
    except BaseException as error:
        os.write(2, f"{error}\n".encode())
        os._exit(1)
