"""Ending on a signal: soon, in silence, and with no draft of a file left behind."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

_STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

_received: list[int] = []


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """A signal unwinds the stack, which removes drafts, and then ends the process.

    A shell leaves its loop only if the process has died of the signal itself.
    """
    # A signal that is ignored, as under nohup, stays so.
    heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
    try:
        with _handled(heeded, _unwind):
            yield
    finally:
        if _received:
            signal.signal(_received[0], signal.SIG_DFL)
            signal.raise_signal(_received[0])


def nothing_to_remove() -> contextlib.AbstractContextManager[None]:
    """A signal ends the process at once, where Python would wait for a long LAPACK call."""
    return _handled([x for x in _STOPS if signal.getsignal(x) is _unwind], signal.SIG_DFL)


def _unwind(number: int, _: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


@contextlib.contextmanager
def _handled(numbers: list[signal.Signals], handler: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
