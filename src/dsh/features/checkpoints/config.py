"""The limits of checkpoints."""

from typing import Annotated

from msgspec import Meta

from cordis import Options

MB = 1_000_000


class Config(Options):
    #: A larger file is not covered.
    max_file_mb: float = 10
    #: A workspace with more to add at once than either of these gets no checkpoint.
    max_files: int = 200_000
    max_new_mb: float = 1000
    #: A workspace's oldest snapshots are dropped beyond any of these. A turn takes two.
    max_store_mb: float = 2000
    keep_snapshots: Annotated[int, Meta(ge=2)] = 1000
    keep_days: float = 30
    #: Never covered, unless a `.gitignore` brings them back with `!`.
    ignore: tuple[str, ...] = ("node_modules/", ".venv/", "__pycache__/", ".hg/", ".svn/", ".jj/")
