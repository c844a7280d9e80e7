"""Language servers: which there are, and what each is for."""

from typing import Annotated, Any, Literal

import msgspec

from cordis import Options

Action = Literal["definition", "references", "implementation", "hover", "symbols", "diagnostics"]


class ServerSettings(Options):
    """An entry of `languageServers` in the settings."""

    command: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    #: Endings of file names, such as `.py`.
    extensions: tuple[str, ...]
    #: Sent as `initializationOptions`.
    options: dict[str, Any] = {}


_C = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp")
_SCRIPT = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
#: Otherwise, until the project is loaded, a second server answers that knows only the open file.
_WHOLE_PROJECT = {"tsserver": {"useSyntaxServer": "never"}}

#: For each ending, the first that is installed is used.
KNOWN = {
    "ty": ServerSettings(("ty", "server"), (".py", ".pyi")),
    "basedpyright": ServerSettings(("basedpyright-langserver", "--stdio"), (".py", ".pyi")),
    "pyright": ServerSettings(("pyright-langserver", "--stdio"), (".py", ".pyi")),
    "pylsp": ServerSettings(("pylsp",), (".py", ".pyi")),
    "typescript": ServerSettings(("typescript-language-server", "--stdio"), _SCRIPT, _WHOLE_PROJECT),
    "gopls": ServerSettings(("gopls",), (".go",)),
    "rust-analyzer": ServerSettings(("rust-analyzer",), (".rs",)),
    "clangd": ServerSettings(("clangd",), _C),
    "jdtls": ServerSettings(("jdtls",), (".java",)),
}
