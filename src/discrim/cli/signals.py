"""Stopping soon after any signal that would end the process, and leaving no unfinished file."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..data.drafts import remove_all_drafts

INTERRUPTED = 130  # the exit code
_GRACE_SECONDS = 0.7

# A process cannot continue after a real SIGSEGV, SIGBUS, SIGFPE or SIGILL, so those are left alone.
_NAMES = "INT TERM HUP QUIT BREAK ABRT ALRM VTALRM PROF USR1 USR2 XCPU POLL PWR STKFLT SYS TRAP"


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """A context in which those signals raise KeyboardInterrupt, and set the event that it yields.

    Compiled code and blocked threads do not see the exception. So if the context has not ended
    soon after a signal, another thread removes the drafts and ends the process.
    """
    signalled = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield signalled
        return

    def interrupt(*_: object) -> None:
        if not signalled.is_set():  # a second signal must not stop the cleanup
            signalled.set()
            raise KeyboardInterrupt

    numbers = _ending_signals()
    with _watching_for(numbers):
        previous = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            yield signalled
        finally:
            if signalled.is_set():
                remove_all_drafts()
            for number, handler in previous.items():
                signal.signal(number, handler)


def _ending_signals() -> list[int]:
    """The signals that still have their default handler. For example, nohup ignores SIGHUP."""
    numbers = [getattr(signal, f"SIG{name}", None) for name in _NAMES.split()]
    if hasattr(signal, "SIGRTMIN"):
        numbers += range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
    defaults = signal.SIG_DFL, signal.default_int_handler
    return [number for number in numbers if number and signal.getsignal(number) in defaults]


@contextmanager
def _watching_for(numbers: list[int]) -> Iterator[None]:
    """Python writes each signal's number to a socket at once, whatever the main thread is doing."""
    receiver, sender = socket.socketpair()
    finished = threading.Event()

    def watch() -> None:
        with receiver:
            while received := receiver.recv(1):
                if received[0] in numbers and not finished.wait(_GRACE_SECONDS):
                    try:
                        remove_all_drafts()
                    finally:
                        os._exit(INTERRUPTED)

    with sender:
        sender.setblocking(False)
        previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        threading.Thread(target=watch, name="discrim signals", daemon=True).start()
        try:
            yield
        finally:
            finished.set()
            signal.set_wakeup_fd(previous)
