"""Starting a second copy of a profile, without its app, to see what is wrong with it or with a change to it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cordis import ConfigError, Context, CordisError
from cordis.errors import log
from cordis.loader import LOADER
from dsh.launch import APP, Compose, Host
from dsh.launch.boot import announce_ready, mounted
from dsh.launch.packages import PACKAGES_FILE
from dsh.launch.profiles import Profiles

#: What the commands look at unless they are given a profile: all that the front ends have in common.
COMMON_PROFILE = "live"

#: In place of a row's name, for a fault because of which no row starts.
WHOLE_PROFILE = ""

#: Sees a plugin file before it runs, and raises `NotTriedError` to keep it from running.
Vet = Callable[[Path, bytes], None]


class NotTriedError(CordisError):
    pass


class Trouble(msgspec.Struct, frozen=True):
    #: What stops the launch, and what fails: by row, under `WHOLE_PROFILE`, or under "ready" for a refusal at `READY`.
    faults: dict[str, str] = {}
    #: The rows that wait for a service, and that dsh starts without.
    waiting: dict[str, str] = {}
    has_app: bool = False


class Examined(msgspec.Struct, frozen=True):
    root: Context
    #: A mistake in the user's files, because of which `root` has only the profile's bundles.
    mistake: str = ""

    def warn_of_mistake(self) -> int:
        """Gives the exit status of a command that has shown the rows."""
        if self.mistake:
            log.warning("%s Until that is mended, only the bundles' rows are shown.", self.mistake)
        return 1 if self.mistake else 0


def subject(host: Host, profile: str | None) -> tuple[Host, Compose]:
    """Another profile, as this home would start it. The options of this run are left out."""
    name = profile or COMMON_PROFILE
    return replace(host, profile=name, args=[]), partial(Profiles(host.home).compose, name)


@asynccontextmanager
async def examined(host: Host, profile: str | None) -> AsyncIterator[Examined]:
    """As much of a profile as starts, with the launcher's options of this run."""
    host, profiles = subject(host, profile)[0], Profiles(host.home)
    profiles.layers = list(host.flags)
    compose = partial(profiles.compose, host.profile, host.patches, safe=host.safe)
    async with AsyncExitStack() as stack:
        try:
            found = Examined(await stack.enter_async_context(mounted(host, compose)))
        except ConfigError as error:
            files = [profiles.patch_file(None), profiles.patch_file(host.profile)]
            blank = dict.fromkeys([*files, *(file.with_name(PACKAGES_FILE) for file in files)], b"")
            bare = partial(profiles.compose, host.profile, drafts=blank)
            root = await stack.enter_async_context(mounted(host, bare))
            found = Examined(root, str(error))
        yield found


async def trial(host: Host, compose: Compose, drafts: Mapping[Path, bytes], vet: Vet | None) -> Trouble:
    def prepare(root: Context) -> None:
        if vet:
            root[LOADER].sources.vet = vet

    try:
        async with mounted(host, partial(compose, drafts=drafts), prepare) as root:
            trouble = Trouble(has_app=root.get(APP) is not None)
            for mount in root[LOADER].mounts.values():
                if mount.problem:
                    is_fault = (mount.error or mount.planned.required) and not isinstance(mount.error, NotTriedError)
                    (trouble.faults if is_fault else trouble.waiting)[mount.planned.name] = mount.problem
            if refusal := await announce_ready(root):
                trouble.faults["ready"] = refusal
            return trouble
    except CordisError as error:
        return Trouble({WHOLE_PROFILE: str(error)})
