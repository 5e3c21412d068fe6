"""Sees to it that no process and no unfinished file outlives rldb.

It is a process of its own, because an environment that hangs in C code stops all of Python.
"""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import socket
import time
from typing import NoReturn

GRACE_S = 2.0
PR_SET_CHILD_SUBREAPER = 36

_leftovers_pipe: int | None = None


def remove_at_end(path: str) -> None:
    """Has a temporary file or folder removed, if it is still there, however this process ends."""
    if _leftovers_pipe is not None:
        os.write(_leftovers_pipe, os.fsencode(os.path.abspath(path)) + b"\0")


def fork_under_supervisor(link: int) -> None:
    """Returns in the child, which leads a new process group. The parent ends as the child did."""
    global _leftovers_pipe
    leftovers, _leftovers_pipe = os.pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # These groups are in the terminal's background, where a write may otherwise stop them.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    _adopt_orphans()
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        os.close(leftovers)
        return
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    os.set_blocking(leftovers, False)
    paths = _watch(child, link, leftovers)
    status = _kill_all(child)
    _remove((paths + _drain(leftovers)).split(b"\0")[:-1])
    # This reaches rldb even if some process still holds the socket.
    with contextlib.suppress(OSError):
        socket.socket(fileno=link).shutdown(socket.SHUT_RDWR)
    _end_with(status)


def _adopt_orphans() -> None:
    """Makes even a process that left the child's group ours once its parent has gone."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _watch(child: int, link: int, leftovers: int) -> bytes:
    """Waits until the child has ended or has had its grace. Returns what it wants removed."""
    signals, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    events = select.poll()
    events.register(signals, select.POLLIN)
    events.register(leftovers, select.POLLIN)
    events.register(link, select.POLLHUP)
    paths, deadline = b"", None
    # The child is not reaped yet, so that its group's id cannot pass to another.
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        wait_ms = None if deadline is None else 1000 * (deadline - time.monotonic())
        if wait_ms is not None and wait_ms <= 0:
            break
        if link in dict(events.poll(wait_ms)):
            events.unregister(link)
            deadline = time.monotonic() + GRACE_S
        paths += _drain(leftovers)
        if set(_drain(signals)) - {signal.SIGCHLD}:
            break
    return paths


def _drain(pipe: int) -> bytes:
    try:
        return os.read(pipe, 1 << 20)
    except BlockingIOError:
        return b""


def _kill_all(child: int) -> int:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    # Each one that dies hands its own children to us. Waiting fails when none is left.
    with contextlib.suppress(OSError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in _children():
                    os.kill(orphan, signal.SIGKILL)
                time.sleep(0.001)
    return status


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _remove(paths: list[bytes]) -> None:
    for path in paths:
        if os.path.isdir(path):
            import shutil

            shutil.rmtree(path, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):
                os.remove(path)


def _end_with(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    os._exit(os.WEXITSTATUS(status))
