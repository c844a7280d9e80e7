"""Pointing package managers at the project's cache. The user's own stay read-only, as other projects trust them."""

from collections.abc import Mapping

from dsh.safety.sandbox import Policy
from dsh.safety.sandbox.look import Look

_CACHES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "PIPX_HOME": "pipx",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
}
#: Builds read their dependencies from these. The user's own serve until the project has had to download something.
_STORES = {
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-mod",
    "PRE_COMMIT_HOME": "pre-commit",
    "COREPACK_HOME": "corepack",
    "PNPM_HOME": "pnpm",
}
#: With the network closed, use what is cached, and fail without first retrying for a minute.
_OFFLINE = {"UV_OFFLINE": "1", "npm_config_fetch_retries": "0", "PIP_RETRIES": "1"}


async def cache_variables(look: Look, policy: Policy, env: Mapping[str, str], backend: str) -> dict[str, str]:
    root = policy.cache
    if not root or await look.kind_alone(root) != "directory":
        root = f"{policy.temp}/.cache"
    filled = await look.entries(root)
    stores = {name: folder for name, folder in _STORES.items() if policy.network or folder in filled}
    caches = env.get("XDG_CACHE_HOME") or f"{policy.user_home}/.cache"
    # pre-commit fails without a store, and with one that it takes for writable, as all seem to be under Landlock.
    if backend == "landlock" or not await look.kind_alone(env.get("PRE_COMMIT_HOME") or f"{caches}/pre-commit"):
        stores["PRE_COMMIT_HOME"] = "pre-commit"
    places = {name: f"{root}/{folder}" for name, folder in (_CACHES | stores).items()}
    return places if policy.network else places | _OFFLINE
