"""Confinement on macOS, by a profile for `sandbox-exec`. In a profile, the last rule that matches wins."""

from collections.abc import Iterable

from msgspec.structs import replace

from cordis import Context
from dsh.safety.sandbox import Policy
from dsh.safety.sandbox.look import Look
from dsh.world.shell.backends import Backend, Confined, UnavailableError, folders_above
from dsh.world.subprocess import Command

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|ptmx|tty|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"
  "com.apple.system.notification_center" "com.apple.bsd.dirhelper" "com.apple.FSEvents"))
(allow system-socket (socket-domain AF_UNIX))"""
_NETWORK = """(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.networkd" "com.apple.trustd.agent"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.ocspd"))"""


class Seatbelt:
    name = "seatbelt"
    private_tmp = False
    refusal = r"Operation not permitted|\bEPERM\b"

    async def confine(self, policy: Policy, command: Command, look: Look) -> Confined:
        if not await look.kind_alone(_PROGRAM):
            raise UnavailableError("it needs macOS")
        rules, paths = [_BASE, *([_NETWORK] if policy.network else [])], list[str]()

        def rule(action: str, match: str, targets: Iterable[str]) -> None:
            # Paths go in as parameters, so that none can be read as part of the profile.
            for path in targets:
                rules.append(f'({action} ({match} (param "P{len(paths)}")))')
                paths.append(path)

        protected = list(await look.existing(policy.protected))
        anchors = list(await look.existing(policy.anchors))
        above = sorted(folders_above(policy, [*protected, *policy.hidden]))
        rule("allow file-write* network-bind network-outbound", "subpath", policy.writable)
        rule("deny file-write*", "subpath", protected)
        rule("deny file-write-unlink", "literal", [*anchors, *above])
        rule("deny file-read* file-write* network-outbound", "subpath", policy.hidden)
        rule("allow file-read* network-outbound", "literal", policy.sockets)
        parameters = [f"-DP{number}={path}" for number, path in enumerate(paths)]
        return Confined(replace(command, argv=[_PROGRAM, "-p", "\n".join(rules), *parameters, "--", *command.argv]))

    async def close(self) -> None:
        pass


def create(ctx: Context, owner: Context) -> Backend:
    return Seatbelt()
