"""The mounts that make a policy true, as bubblewrap's arguments."""

from collections.abc import Iterable, Iterator, Mapping
from posixpath import join

from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.shell.backends import folders_above

#: The session's own /proc, and an empty file to cover secrets with. Both are there before these mounts are made.
PROC, EMPTY = "/dev/.proc", "/dev/.empty"
#: Where services listen, among them container engines, which run anything for whoever reaches them.
_SOCKETS = "/run /var/tmp /var/lib/incus /var/lib/lxd /var/snap/lxd/common /mnt/wsl /mnt/wslg"
_SOCKETS_IN_HOME = ".docker/desktop .docker/run .colima .lima"


async def mount_arguments(
    policy: Policy, look: Look, environment: Mapping[str, str], socket_folders: Iterable[str]
) -> list[str]:
    """Only paths that exist get a mount, since mounting over another would create it."""
    mounts: dict[str, tuple[str, ...]] = {"/": ("--ro-bind", "/"), "/dev": ("--dev-bind", "/dev")}
    # Later views mount the empty file too, so no command may put a link in its place.
    mounts |= {"/proc": ("--bind", PROC), EMPTY: ("--ro-bind", EMPTY)}
    if not policy.network:
        folders = [*_SOCKETS.split(), environment.get("XDG_RUNTIME_DIR", "/run")]
        folders += [f"{policy.user_home}/{name}" for name in _SOCKETS_IN_HOME.split()]
        for path, kind in (await look.existing(folders)).items():
            if kind == "directory" and not inside(path, [*mounts.keys() - {"/"}, *policy.writable]):
                mounts[path] = ("--tmpfs",)
        for path in environment.get("PATH", "").split(":"):
            if path.startswith("/run/"):
                mounts[path] = ("--ro-bind-try", path)
    if policy.private_tmp:
        mounts["/tmp"] = ("--bind", policy.temp)
        mounts |= {path: ("--ro-bind-try", path) for path in policy.host_tmp}
    for path in policy.writable:
        if not policy.hides(path) and await look.kind_alone(path) in ("directory", "file"):
            mounts[path] = ("--bind", path)
    if not inside(policy.workspace, policy.writable):
        mounts[policy.workspace] = ("--ro-bind", policy.workspace)

    def shows_host(path: str) -> bool:
        nearest = max((root for root in mounts if inside(path, [root])), key=len)
        return mounts[nearest][1:] == (nearest,)

    protected = [path for path, kind in (await look.existing(policy.protected)).items() if kind != "link"]
    secrets = await look.existing(path for path in policy.hidden if path != "/proc")
    secrets = {path: kind for path, kind in secrets.items() if kind != "link" and shows_host(path)}
    anchors = [path for path in policy.anchors if await look.kind_alone(path) == "directory"]
    # A mount point cannot be renamed or removed.
    pinned = folders_above(policy, [*protected, *secrets, *anchors]).union(anchors)
    mounts |= {path: ("--bind", path) for path in pinned if not inside(path, [*protected, *secrets])}
    mounts |= {path: ("--ro-bind", path) for path in protected if not inside(path, secrets)}
    mounts |= {path: ("--tmpfs",) if kind == "directory" else ("--ro-bind", EMPTY) for path, kind in secrets.items()}
    for folder in socket_folders:
        if not inside(folder, [policy.workspace, *policy.writable, "/dev"]) and shows_host(folder):
            mounts |= await _over_sockets(look, folder)
    mounts |= {path: ("--ro-bind-try", path) for path in policy.sockets}
    return list(_in_order(mounts))


async def _over_sockets(look: Look, folder: str) -> dict[str, tuple[str, ...]]:
    entries = await look.entries(folder)
    sockets = [join(folder, name) for name, kind in entries.items() if kind == "other"]
    if sockets and len(sockets) == len(entries):  # One mount will do, and covers later ones too.
        return {folder: ("--tmpfs",)}
    return dict.fromkeys(sockets, ("--ro-bind", EMPTY))


def _in_order(mounts: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    for path in sorted(mounts):
        yield from (*mounts[path], path)
    for path in sorted(mounts):
        if mounts[path] == ("--tmpfs",):
            yield from ("--remount-ro", path)
