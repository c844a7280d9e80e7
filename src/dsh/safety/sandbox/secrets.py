"""Where people keep credentials, and what runs when they next log in."""

import re
from collections.abc import Mapping

from dsh.safety.sandbox.look import Look

_IN_HOME = """
    .ssh .gnupg .netrc .git-credentials .git-credential-cache .pgpass .my.cnf .password-store .vault-token
    .aws .azure .kube .oci .boto .s3cfg .docker/config.json .terraform.d/credentials.tfrc.json
    .pypirc .gem/credentials .cargo/credentials .cargo/credentials.toml .cache/huggingface/token
    .cache/huggingface/stored_tokens .local/share/keyrings .local/share/uv/credentials .mozilla Library/Keychains
    .dsh .dsh-py .claude.json .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json
    .pi/agent/auth.json .local/share/opencode/auth.json .bash_history .zsh_history .1password
"""
_IN_CONFIG = """
    gcloud gh hub glab-cli doctl rclone op sops github-copilot git/credentials containers/auth.json
    pypoetry/auth.toml google-chrome chromium
"""
#: Agents that sign or hand out keys, and services that would start a program outside the sandbox.
_IN_RUNTIME = "gnupg keyring bus systemd containers/auth.json"
_NAMED_BY = """
    GNUPGHOME KUBECONFIG NETRC AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG
    AZURE_CONFIG_DIR GH_CONFIG_DIR SSH_AUTH_SOCK
"""
#: Settings that builds need, such as a mirror's address. They are hidden only when they hold a credential too.
_MIXED = ".npmrc .yarnrc.yml .config/pip/pip.conf .pip/pip.conf .m2/settings.xml .gradle/gradle.properties"
_CREDENTIAL = r"(?i)_auth|token|password|secret|://[^/\s]+@"

STARTUP_FILES = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .zshenv .zprofile .zshrc .zlogin .config/fish
    .config/autostart .config/systemd .gitconfig .config/git Library/LaunchAgents
"""


async def secret_paths(look: Look, home: str, env: Mapping[str, str]) -> list[str]:
    """They need not exist, and their links are still to be resolved."""
    configs = {f"{home}/.config", env.get("XDG_CONFIG_HOME") or f"{home}/.config"}
    paths = ["/proc", "/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets"]
    paths += [f"{home}/{name}" for name in _IN_HOME.split()]
    paths += [f"{config}/{name}" for config in configs for name in _IN_CONFIG.split()]
    paths += [path for name in _NAMED_BY.split() for path in env.get(name, "").split(":")]
    if runtime := env.get("XDG_RUNTIME_DIR"):
        paths += [f"{runtime}/{name}" for name in _IN_RUNTIME.split()]
    for name in _MIXED.split():
        if (text := await look.text(f"{home}/{name}")) and re.search(_CREDENTIAL, text):
            paths.append(f"{home}/{name}")
    return [path for path in paths if path.startswith("/") and not path.startswith("/dev/")]
