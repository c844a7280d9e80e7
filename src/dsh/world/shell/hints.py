"""Telling the model when a failure looks like the sandbox's doing, and how to ask for more."""

import re

from dsh.safety.sandbox import Policy

_ASK = 'If it is needed, repeat the call with sandbox_permissions "{}" and a justification.'
_GIT_CONFIG = r"could not (?:write|lock|commit) config file|(?i:unable to write upstream branch configuration)"
_NETWORK = (
    r"(?i)could(?: not|n't) (?:resolve|connect)|failure in name resolution|name or service not known|dns error"
    r"|network is (?:unreachable|down)|connection refused|(?:failed to|cannot) connect|no such host"
    r"|\b(?:EAI_AGAIN|ENOTFOUND|ENETUNREACH|ENETDOWN|ECONNREFUSED)\b"
)
_SURE_SIGNS = (": Read-only file system", "failure in name resolution", "Could not resolve host", "EAI_AGAIN")


def hints(policy: Policy, refusal: str, output: str, failed: bool) -> list[str]:
    """`refusal` is a pattern for the errors that the backend gives for a blocked write."""
    # Git can exit with 0 after this.
    if "config" in output and re.search(_GIT_CONFIG, output):
        return [f"The sandbox blocked a write to git's config, so it is unchanged. {_ASK.format('danger-full-access')}"]
    # A pipe into `tail` hides a failure, and git exits with 0 after a checkout that could not write every file.
    failed = failed or any(sign in output[-2000:] for sign in _SURE_SIGNS)
    found = []
    if failed and not policy.network and re.search(_NETWORK, output):
        found.append(f"The sandbox closes the network and this machine's services. {_ASK.format('network')}")
    if failed and re.search(refusal, output):
        if policy.mode == "read-only":
            found.append(f"The sandbox allows writing only to $TMPDIR. {_ASK.format('workspace-write')}")
        else:
            closed = "paths outside the workspace and $TMPDIR, and git's config and hooks, read-only, and hides secrets"
            found.append(f"The sandbox keeps {closed}. {_ASK.format('danger-full-access')}")
    return found
