"""Runs once the greeter is there, whichever row comes first."""

from cordis import Context

from .greeter import GREETER

inject = [GREETER]


def apply(ctx: Context) -> None:
    print(ctx[GREETER].greet("world"))
