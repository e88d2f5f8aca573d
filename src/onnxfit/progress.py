"""How a long step tells that it is under way. Nobody listens unless the command line does."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")


class Listener(Protocol):
    def announce(self, message: str) -> None: ...

    def advance(self, step: str, done: int, total: int) -> None: ...


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(message: str) -> None:
    """For what the user should know before a long step, and not only after it."""
    if listener := _listener.get():
        listener.announce(message)


def track(items: Collection[_Item], step: str) -> Iterator[_Item]:
    listener = _listener.get()
    for done, item in enumerate(items):
        if listener:
            listener.advance(step, done, len(items))
        yield item
    if listener:
        listener.advance(step, len(items), len(items))
