"""A warm interpreter that forks one process for each program.

It never sees a job's data: a fork gets its own socket, and hears of the
program there. A shared template serves many sandboxes from outside them. A
resident one lives in a single sandbox, as a child of its agent.
"""

from __future__ import annotations

import gc
import os
import select
import sys
import time
from collections.abc import Callable, Sequence

from . import enter, libc, output, preload, preloaded, script, seeds, shutdown, spare, wire
from .channel import Channel, close_all

# Python rewrites a function's code after a few calls, which no fork should have to copy.
_UNTIL_SPECIALISED = 20
_USER = 1000


def main() -> Callable[[], object]:
    """Be a resident template that the agent started. Returns only in a fork."""
    libc.prctl(libc.SET_DUMPABLE, 0, 0, 0, 0)  # programs have the same uid
    _warm_up(sys.argv[1:], shared=False)
    return _serve_one(Channel(wire.FD))


def _warm_up(modules: list[str], shared: bool) -> None:
    preload.warm_up(modules, shared)
    if shared or modules:  # a small template with one fork would never earn this back
        from . import heap, hot_pages, huge_code, shared_buffer  # noqa: F401

        if not modules:  # a fork of the other may be saved with a session, and would then store that code
            huge_code.remap()
        preloaded.hide()
        for _ in range(_UNTIL_SPECIALISED):
            spare.rehearse()
        heap.settle([sys.modules[__name__], enter, libc, output, preloaded, script, seeds, shutdown, spare, wire])
    else:
        preloaded.hide()
    gc.freeze()
    script.new_main()  # only now, since the collector must see a program's globals
    if shared:
        hot_pages.learn(data=bool(modules))


def serve_many(channel: Channel, modules: list[str]) -> Callable[[], object]:
    """Be a shared template. Returns only in a sandbox."""
    _warm_up(modules, shared=True)
    from . import hot_pages

    # Python's own fork mends what other threads held, and a template has none. Libraries may have handlers for it.
    fork = os.fork if modules or preloaded.get("threading") else libc.bare_fork
    poller = select.poll()
    poller.register(channel.fd, select.POLLIN)
    children: dict[int, tuple[int, bytes]] = {}  # by pidfd: the pid, and the call that waits for it
    alarms: dict[int, tuple[int, int]] = {}  # by either of the two: a sandbox's pidfd, and its timer
    while True:
        for ready, _ in poller.poll():
            if ready in children:
                poller.unregister(ready)
                os.close(ready)
                _report_exit(channel, *children.pop(ready))
                continue
            if ready in alarms:
                _end_sandbox(poller, alarms, ready)
                break  # the other of the two may be in this list, and its number is free again
            (call, verb, *words), fds = channel.receive()
            if verb == b"ping":
                channel.send(call + b" ok")
                continue
            if b"first" in words:
                alarm, fds = (os.dup(fds[0]), fds[-1]), fds[:-1]
                for fd in alarm:
                    alarms[fd] = alarm
                    poller.register(fd, select.POLLIN)
            try:
                libc.check(libc.setns(fds[0], libc.NEWPID), "enter the pid namespace")
                pid = libc.check(fork(), "fork")
            except OSError as error:
                channel.refuse(call, error)
            else:
                if pid == 0:
                    channel.close()
                    if b"fetch" in words:  # before it joins its cgroup, so that a wrong guess takes none of its limit
                        hot_pages.fetch()
                    return _move_in(words, fds) if verb == b"reside" else _settle(words, fds[1:5], fds[0], fds[5:])
                pidfd = os.pidfd_open(pid)
                children[pidfd] = pid, call
                poller.register(pidfd, select.POLLIN)
            close_all(fds)


def _report_exit(channel: Channel, pid: int, call: bytes) -> None:
    _, status, usage = os.wait4(pid, 0)
    channel.send(b"%s ok %d %d %d" % (call, status, int((usage.ru_utime + usage.ru_stime) * 1e9), time.monotonic_ns()))


def _end_sandbox(poller: select.poll, alarms: dict[int, tuple[int, int]], ready: int) -> None:
    """Kill a sandbox whose timer has rung, which its worker may be unable to do, or forget one that has ended."""
    init, timer = alarms[ready]
    if ready == timer:
        libc.kill(init)
    for fd in (init, timer):
        del alarms[fd]
        poller.unregister(fd)
        os.close(fd)


def _move_in(words: list[bytes], fds: tuple[int, ...]) -> Callable[[], object]:
    """Turn a fork of a shared template into a resident one, which spares a sandbox the imports.

    Its agent's first call brings the user namespace, and means that the root is ready.
    """
    init, to_agent, *cgroups = fds
    try:
        if os.fork():  # the orphan becomes the agent's child
            os._exit(0)
        channel = Channel(to_agent)
        (call, *_), (users,) = channel.receive()
        enter.join(init, cgroups, first=False)
        enter.join_users(users, int(words[0]), _USER)
        enter.drop_privileges(_USER, sudo=int(words[0]) != 0)
        os.setsid()
        spare.connect([os.open(os.devnull, os.O_RDWR)] * 3 + [os.dup(to_agent)])
        channel.forget()
        spare.close_others()
        channel = Channel(wire.FD)
        channel.send(b"%s ok %d" % (call, os.getpid()))
    except BaseException:
        os._exit(1)  # the agent starts a template of its own
    return _serve_one(channel)


def _serve_one(channel: Channel) -> Callable[[], object]:
    while True:
        (call, _, *words), fds = channel.receive()
        try:
            if _fork_orphan(channel, call) == 0:
                channel.close()
                return _settle(words, fds)
        except OSError as error:
            channel.refuse(call, error)
        close_all(fds)


def _fork_orphan(channel: Channel, call: bytes) -> int:
    """Fork a child of the agent, which then reads its wait status at first hand."""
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


def _settle(
    words: list[bytes], fds: Sequence[int], init: int = -1, cgroups: Sequence[int] = ()
) -> Callable[[], object]:
    """Turn a new fork into a sandbox's process. Its standard error tells of any failure.

    A fork of a shared template is given the sandbox to enter.
    """
    try:
        if init >= 0:
            os.dup2(fds[2], 2)
            enter.join(init, cgroups, first=b"first" in words)
        spare.connect(fds)
        spare.close_others()
        if b"shared-uid" in words:
            enter.count_apart()
        if init >= 0:
            enter.drop_privileges(int(words[0]))
        libc.prctl(libc.SET_DUMPABLE, 1, 0, 0, 0)
        return spare.wait(limit_processes=b"rlimit" in words)
    except BaseException as error:
        os.write(2, f"{error}\n".encode())
        os._exit(1)
