"""An import-linter contract: a module with `apply` is a plugin, and only its own folder may import it."""

import re
from pathlib import Path

from importlinter import Contract, ContractCheck, output

SOURCE = Path(__file__).parents[1] / "src"


class DefinitionsOnly(Contract):
    def check(self, graph, verbose):
        plugins = [
            ".".join(path.relative_to(SOURCE).with_suffix("").parts)
            for path in SOURCE.glob("dsh/**/*.py")
            if re.search(r"^(async def apply\(|def apply\(|apply = )", path.read_text(encoding="utf-8"), re.MULTILINE)
        ]
        offences = [
            f"{importer} imports the plugin {plugin}"
            for plugin in plugins
            for importer in graph.find_modules_that_directly_import(plugin)
            if plugin.endswith(".loop") or not importer.startswith(plugin.rpartition(".")[0] + ".")
        ]
        return ContractCheck(kept=not offences, metadata={"offences": offences})

    def render_broken_contract(self, check):
        for offence in check.metadata["offences"]:
            output.print_error(offence)
