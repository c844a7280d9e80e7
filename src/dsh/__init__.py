"""dsh-py: a coding agent in which everything is a plugin. To use it from Python, see `Harness`."""

# The `dsh` command passes through here, so nothing is imported until it is used; not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh.embed import Harness, Result, RunError

__all__ = ["Harness", "Result", "RunError"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'dsh' has no attribute '{name}'")
    from dsh import embed

    return getattr(embed, name)
