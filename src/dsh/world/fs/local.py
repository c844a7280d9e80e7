"""Provides the files of this machine."""

from cordis import Context
from dsh.world.fs import FS
from dsh.world.fs.disk import LocalFileSystem


def apply(ctx: Context) -> None:
    ctx.provide(FS, LocalFileSystem())
