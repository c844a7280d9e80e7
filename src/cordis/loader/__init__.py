"""The loader: runs a list of plugin rows, and keeps the running plugins in step with that list."""

from cordis.loader.documents import Document, Origin
from cordis.loader.modules import API_VERSION
from cordis.loader.patches import apply_patch, dump
from cordis.loader.rows import Row, read_rows, walk
from cordis.loader.tree import LOADER, ROW_CHANGED, Loader, Mount, RowChange

__all__ = [
    "API_VERSION", "LOADER", "ROW_CHANGED", "Document", "Loader", "Mount", "Origin", "Row", "RowChange",
    "apply_patch", "dump", "read_rows", "walk",
]  # fmt: skip
