"""Which commands destroy things."""

from collections.abc import Sequence
from posixpath import basename

import msgspec

from dsh.safety.rules.scripts.wrappers import GIT_OPTIONS, found_by, leading_options, operands
from dsh.safety.rules.syntax import UNKNOWN

_ALWAYS = {
    **dict.fromkeys(("sudo", "doas", "su", "pkexec"), "runs a command as another user"),
    **dict.fromkeys(("mkfs", "mkswap", "wipefs", "fdisk", "sfdisk", "parted", "blkdiscard"), "can erase a disk"),
    **dict.fromkeys(("shutdown", "reboot", "poweroff", "halt"), "stops the machine"),
    "dropdb": "deletes a database",
}
#: What deletes data that lives elsewhere: a program, and words that its command then holds.
_REMOTE = {
    "docker": ("system prune", "volume prune", "volume rm"),
    "podman": ("system prune", "volume prune", "volume rm"),
    "kubectl": ("delete",),
    "helm": ("uninstall",),
    "terraform": ("destroy", "apply -destroy"),
    "tofu": ("destroy", "apply -destroy"),
    "gh": ("repo delete", "release delete"),
    "aws": ("s3 rm", "s3 rb", "s3 sync --delete"),
}
#: Git's subcommands, the words that make each destructive ("" if none is needed), and what it then does.
_GIT = {
    "reset": ("--hard", "discards uncommitted changes"),
    "checkout": ("-f --force", "discards uncommitted changes"),
    "switch": ("-f --force --discard-changes", "discards uncommitted changes"),
    "stash": ("drop clear", "discards stashed changes"),
    "branch": ("-D", "deletes a branch that may not be merged"),
    "reflog": ("expire delete", "erases the record of earlier commits"),
    "gc": ("--prune=now --prune=all", "erases unreachable commits"),
    "update-ref": ("-d", "deletes a ref"),
    "filter-branch": ("", "rewrites history"),
    "filter-repo": ("", "rewrites history"),
}
_FORCED_PUSH = "-f --force --force-with-lease --mirror --prune -d --delete"


class Danger(msgspec.Struct, frozen=True):
    #: Completes "This ...".
    effect: str
    #: The words that make it so. Only a rule that spells them out allows it.
    marks: Sequence[str]
    #: It is a danger only if these hold the user's files. With `None`, it always is.
    paths: Sequence[str] | None = None
    #: A file that is named on its own may go: that is ordinary work, like writing over it.
    spares_named: bool = False
    #: It is no danger in a temporary folder.
    local: bool = False


def plain_words(words: Sequence[str]) -> list[str]:
    """Without the program's folder, and without git's options before its subcommand."""
    program = basename(words[0])
    return [program, *(leading_options(words[1:], GIT_OPTIONS)[1] if program == "git" else words[1:])]


def danger_of(words: Sequence[str]) -> Danger | None:
    """Takes what `plain_words` gives."""
    program, arguments = words[0], words[1:]
    if effect := _ALWAYS.get(program.partition(".")[0]):
        return Danger(effect, [program])
    if program in ("rm", "unlink", "rimraf", "shred"):
        whole = program in ("rimraf", "shred") or _flag(arguments, "-r -R --recursive")
        return Danger("deletes", [program], operands(arguments), spares_named=not whole)
    if program == "find" and "-delete" in arguments:
        return Danger("deletes", [program, "-delete"], found_by(words))
    if program == "rsync" and not _flag(arguments, "-n --dry-run"):
        mark = next((word for word in arguments if word.startswith("--del")), None)
        paths = [UNKNOWN if ":" in path else path for path in operands(arguments)[-1:]]
        return Danger("deletes files in", [program, mark], paths) if mark else None
    if program == "dd":
        devices = {word for word in arguments if word.startswith("of=/dev/")} - {"of=/dev/null", "of=/dev/stdout"}
        return Danger("writes over a device", [program]) if devices else None
    if program == "git" and arguments:
        return _git(arguments[0], arguments[1:])
    marks = next((phrase.split() for phrase in _REMOTE.get(program, ()) if {*phrase.split()} <= {*arguments}), None)
    return Danger("deletes data outside the workspace", [program, *marks]) if marks else None


def written_by(words: Sequence[str]) -> Sequence[str]:
    """The paths that the usual file programs change."""
    program, paths = words[0], operands(words[1:])
    if program in ("rm", "unlink", "shred", "mv", "tee", "touch", "truncate", "mkdir", "rmdir", "chmod"):
        return paths
    if program in ("sed", "perl") and any(word.startswith(("-i", "-pi", "--in-place")) for word in words):
        return paths[1:]
    return paths[-1:] if program in ("cp", "ln", "install", "rsync") else ()


def _git(action: str, arguments: Sequence[str]) -> Danger | None:
    marks, paths, forced = ["git", action], operands(arguments), _flag(arguments, "-f --force")
    if action in ("push", "clean", "rm") and _flag(arguments, "-n --dry-run --cached"):
        return None
    if action == "push":
        mark = _flag(arguments, _FORCED_PUSH) or next((path for path in paths if path.startswith(("+", ":"))), None)
        return Danger("overwrites or deletes commits on a remote", [*marks, mark]) if mark else None
    if action == "clean":
        is_everywhere = not paths or _flag(arguments, "-e --exclude")  # That option's value looks like a path.
        return Danger("deletes untracked files in", marks, ["."] if is_everywhere else paths)
    if forced and action == "rm":
        return Danger("deletes, with any uncommitted changes,", [*marks, forced], paths, spares_named=True)
    if forced and [action, *paths[:1]] in (["worktree", "remove"], ["submodule", "deinit"]):
        return Danger("deletes, with any uncommitted changes,", [*marks, forced], paths[1:] or ["."])
    if forced and action == "branch" and _flag(arguments, "-d --delete"):
        return Danger(_GIT[action][1], [*marks, forced], local=True)
    if action in _GIT:
        needed, effect = _GIT[action]
        searched = arguments[:1] if action in ("stash", "reflog") else arguments
        mark = _flag(searched, needed) if needed else action
        if mark:
            return Danger(effect, [*marks, mark], local=True)
    if action == "restore" and (_flag(arguments, "-W --worktree") or not _flag(arguments, "-S --staged")):
        return _discarding(marks, paths)
    return _checkout(arguments) if action == "checkout" else None


def _checkout(arguments: Sequence[str]) -> Danger | None:
    """Given paths, it discards their changes."""
    if "--" in arguments:
        return _discarding(["git", "checkout", "--"], arguments[arguments.index("--") + 1 :])
    if "." in arguments:
        return _discarding(["git", "checkout", "."], ["."])
    paths = operands(arguments)
    if paths and not paths[0].endswith("/"):  # The first word is a branch, unless it can only be a folder.
        del paths[0]
    if not paths or _flag(arguments, "-b -B --orphan"):
        return None
    return _discarding(["git", "checkout", *paths], paths)


def _discarding(marks: Sequence[str], paths: Sequence[str]) -> Danger:
    return Danger("discards uncommitted changes in", marks, paths, spares_named=True)


def _flag(arguments: Sequence[str], spellings: str) -> str | None:
    """The word that holds one of the flags: alone, among other letters, or with a value."""
    wanted = spellings.split()
    letters = {flag[1] for flag in wanted if len(flag) == 2}
    for word in arguments:
        if word == "--":
            break
        bundled = word[:1] == "-" and word[1:].isalpha() and letters & {*word}
        if bundled or word in wanted or word.partition("=")[0] in wanted:
            return word
    return None
