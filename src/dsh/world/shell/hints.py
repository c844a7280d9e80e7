"""Telling the model when a failure looks like the sandbox's doing, and how to ask for more."""

import re

from dsh.safety.sandbox import Policy

_ASK = 'If it is needed, repeat the call with sandbox_permissions "{}" and a justification.'
_GIT_CONFIG = r"could not (?:write|lock|commit) config file|(?i:unable to write upstream branch configuration)"
_NETWORK = (
    r"(?i)could(?: not|n't) (?:resolve|connect)|failure in name resolution|name or service not known|dns error"
    r"|network is (?:unreachable|down)|connection refused|(?:failed to|cannot) connect|no such host"
    r"|network (?:was|connectivity is) disabled|\b(?:EAI_AGAIN|ENOTFOUND|ENETUNREACH|ENETDOWN|ECONNREFUSED)\b"
)
_SURE_SIGNS = (
    ": Read-only file system", "] Read-only file system", "EROFS: ", "EACCES: ", "PermissionError: ",
    "fatal: could not ", "failure in name resolution", "Could not resolve host", "EAI_AGAIN",
    "network was disabled", "Network connectivity is disabled",
)  # fmt: skip
_CREDENTIALS = (
    r"Host key verification failed|Permission denied \(publickey|could not read (?:Username|Password) for"
    r"|gpg failed to sign|Couldn't load public key|gh auth login|\bENEEDAUTH\b|Unable to locate credentials"
)
_NO_OBJECTS = "unable to create temporary object directory"
ASK_FOR_FULL_ACCESS = _ASK.format("danger-full-access")


def hints(policy: Policy, refusal: str, output: str, failed: bool) -> list[str]:
    """`refusal` is a pattern for the errors that the backend gives for a blocked write."""
    # Git can exit with 0 after these.
    if policy.mode != "read-only" and (hint := _about_git(policy, refusal, output)):
        return [hint]
    # A pipe into `tail` hides a failure.
    if not failed and not any(sign in output[-4000:] for sign in _SURE_SIGNS):
        return []
    found = []
    if not policy.network and re.search(_NETWORK, output):
        found.append(f"The sandbox closes the network and this machine's services. {_ASK.format('network')}")
    # A debugger that cannot open /proc/PID/mem carries on without it.
    refused = [line for line in output.split("\n") if re.search(refusal, line) and "/proc/" not in line]
    if re.search(_CREDENTIALS, output):
        found.append(f"The sandbox hides ~/.ssh, ~/.gnupg and the user's other credentials. {ASK_FOR_FULL_ACCESS}")
    elif refused or _NO_OBJECTS in output:
        if policy.mode == "read-only":
            found.append(f"The sandbox allows writing only to $TMPDIR. {_ASK.format('workspace-write')}")
        else:
            closed = "paths outside the workspace and $TMPDIR, and git's config and hooks, read-only, and hides secrets"
            if any(path.endswith(".dist-info") for path in policy.protected):
                closed = f"dsh's own installation, {closed}"
            in_tmp = not policy.private_tmp and any("/tmp/" in line for line in refused)
            instead = "Use $TMPDIR in place of /tmp. " if in_tmp else ""
            found.append(f"The sandbox keeps {closed}. {instead}{ASK_FOR_FULL_ACCESS}")
    return found


def _about_git(policy: Policy, refusal: str, output: str) -> str | None:
    if "error: unable to " in output and re.search(f"error: unable to (?:unlink|create).*(?:{refusal})", output):
        return (
            f"Git could not change some files, as the sandbox keeps git's hooks and all outside {policy.workspace} "
            "read-only. The command is half done: see git status and git stash list. To finish it, use "
            'sandbox_permissions "danger-full-access". '
            "If the work spans the repository, the user can start dsh at its top."
        )
    if "config" not in output or not re.search(_GIT_CONFIG, output):
        return None
    blocked = "The sandbox blocked a write to git's config, so it is unchanged."
    if re.search("Branch is renamed|Deleted branch", output):
        return f"{blocked} The branch itself is renamed or deleted: do not repeat that. Only its upstream is affected."
    if re.search("set up to track|upstream branch", output):
        return f"{blocked} The rest is done, but the branch has no upstream: name the remote and branch when you push."
    return f"{blocked} For one command, `git -c NAME=VALUE` needs no write. {ASK_FOR_FULL_ACCESS}"
