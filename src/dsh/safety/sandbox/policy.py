"""A policy: the paths and the network that one call may use."""

import posixpath
from collections.abc import Iterable
from typing import Literal, Protocol, get_args

import msgspec

from dsh.core.tools import ToolError

Mode = Literal["read-only", "workspace-write", "danger-full-access"]
MODES: tuple[Mode, ...] = get_args(Mode)


def inside(path: str, roots: Iterable[str]) -> bool:
    """Whether a resolved path is one of `roots`, or below one."""
    roots = tuple(roots)
    return path.startswith(roots) and any(path == root or path.startswith(root.rstrip("/") + "/") for root in roots)


def forbidden(rule: str, what: str = "this") -> ToolError:
    return ToolError(f"the user's rule {rule} forbids {what}. Do not try another way to do the same thing.", "DENIED")


class Screen(Protocol):
    """The user's rules about paths, which are patterns where a policy's own are lists."""

    def denies(self, resolved: str, *, writing: bool) -> str | None:
        """The rule that forbids it."""

    def asks(self, resolved: str, *, writing: bool) -> str | None:
        """The rule that wants the user asked first."""


class Policy(msgspec.Struct, frozen=True):
    """All paths are absolute, have their links resolved, and lie in the world that `fs` reaches."""

    mode: Mode
    workspace: str
    #: The user's home folder.
    user_home: str
    #: The session's private temporary folder. It is writable in every mode.
    temp: str
    writable: tuple[str, ...]
    #: Inside `writable`, yet closed: what would later run outside the sandbox.
    protected: tuple[str, ...]
    #: Secrets, which are neither read nor written.
    hidden: tuple[str, ...]
    network: bool
    #: Where git looks for a repository. Each stays what it is: it is not renamed, replaced or made a pointer.
    anchors: tuple[str, ...] = ()
    #: Where package managers keep their downloads.
    cache: str | None = None
    #: The withheld variables that commands get after all.
    variables: tuple[str, ...] = ()
    #: The host's sockets that commands may use without `network`.
    sockets: tuple[str, ...] = ()
    #: Whether /tmp means `temp`, apart from the entries in `host_tmp`, which hold the workspace or the like.
    private_tmp: bool = False
    host_tmp: tuple[str, ...] = ()
    screen: Screen | None = None

    def locate(self, path: str) -> str:
        """The absolute path that the model means by `path`, with its links still to be resolved."""
        if path == "~" or path.startswith("~/"):
            return self.user_home + path[1:]
        if self.private_tmp and inside(path, ["/tmp"]) and not inside(posixpath.normpath(path), self.host_tmp):
            return self.temp + path.removeprefix("/tmp")
        return posixpath.join(self.workspace, path)

    def hides(self, resolved: str) -> bool:
        return inside(resolved, self.hidden) or bool(self.screen and self.screen.denies(resolved, writing=False))

    def check_rules(self, resolved: str, *, writing: bool) -> None:
        if self.screen and (rule := self.screen.denies(resolved, writing=writing)):
            raise forbidden(rule, f"{'changing' if writing else 'reading'} {resolved}")

    def check_read(self, resolved: str) -> None:
        self.check_rules(resolved, writing=False)
        if inside(resolved, self.hidden):
            raise ToolError(f"{resolved} holds secrets, and is closed to every tool.", "SECRET")

    def check_write(self, resolved: str) -> None:
        self.check_read(resolved)
        self.check_rules(resolved, writing=True)
        if not inside(resolved, self.writable) or inside(resolved, self.protected) or resolved in self.anchors:
            only_the_mode = self.mode == "read-only" and inside(resolved, [self.workspace])
            needed = "workspace-write" if only_the_mode else "danger-full-access"
            raise ToolError(
                f"the sandbox ({self.mode}) does not allow writing {resolved}. If it is needed, repeat the call with "
                f'sandbox_permissions "{needed}" and a justification, and the user will be asked.',
                "SANDBOX_DENIED",
            )
