"""The first code on the other machine: it makes our modules of the source that it is sent. Needs Python 3.9."""

import __future__

import sys
from types import ModuleType
from typing import Any


class Struct:
    """As much of msgspec's as those modules use."""

    __struct_fields__: tuple[str, ...]

    def __init_subclass__(cls, **options: object) -> None:
        cls.__struct_fields__ = tuple(cls.__annotations__)

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(self.__struct_fields__, values), **named)  # noqa: B905


class Key(str):
    def __class_getitem__(cls, _: object) -> type:
        return cls


def run(sources: dict[str, str]) -> None:
    def module(name: str, **contents: object) -> dict[str, Any]:
        made = sys.modules[name] = ModuleType(name)
        vars(made).update(contents, __path__=[])
        return vars(made)

    module("msgspec", Struct=Struct)
    module("cordis", Key=Key, Context=object)
    module("dsh")
    for name, source in sources.items():
        exec(compile(source, name, "exec", __future__.annotations.compiler_flag), module(name))
    sys.modules["dsh.world.ssh.far_side"].main()
