"""The running plugins: their states and reasons, what needs what, and changes that apply without a restart."""

from cordis import FIBER_STATE, FIBER_UPDATED, Context, CordisError
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.plugins import PLUGINS, Changed

inject = [SLOTS, PLUGINS]


def apply(ctx: Context) -> None:
    plugins = ctx[PLUGINS]

    def draw(tab: Tab) -> str:
        from dsh.apps.web.settings import forms, graph

        tree = plugins.tree()
        if row := next((row for row in tree.rows if row.plugin.name == tab.state.get("plugins/shown")), None):
            fields = forms.fields(row.config_schema, row.config) if row.config_schema else []
            return tab.render("settings/plugin.html", row=row, graph=graph.around(tree, row), fields=fields)
        text = tab.state.get("plugins/text", "").lower()
        rows = [row for row in tree.rows if text in f"{row.id} {row.module} {row.summary}".lower()]
        rows.sort(key=lambda row: (not row.problem, row.built_in))
        return tab.render("settings/plugins.html", rows=rows, graph=graph.overview(tree))

    def search(tab: Tab, text: str = "") -> None:
        tab.state["plugins/text"] = text.strip()

    def show(tab: Tab, row: str = "") -> None:
        tab.state["plugins/shown"] = row

    async def switch(tab: Tab, row: str, on: bool) -> None:
        _warn(tab, await (plugins.enable if on else plugins.disable)(row))

    async def configure(tab: Tab, row: str, **typed: str) -> str:
        from dsh.apps.web.settings import forms

        if not (found := next((each for each in plugins.tree().rows if each.id == row), None)):
            raise CordisError(f"there is no row '{row}'.")
        config = forms.config_from(forms.fields(found.config_schema or {}, found.config), typed)
        return " ".join((await plugins.configure(row, config)).warnings) or tab.t("Saved, and in effect.")

    async def add(tab: Tab, source: str) -> str:
        changed = await plugins.add(source.strip())
        _warn(tab, changed)
        return tab.t("Added {rows}.", rows=", ".join(changed.rows))

    async def remove(tab: Tab, row: str) -> None:
        _warn(tab, await plugins.remove(row))

    actions = (search, show, switch, configure, add, remove)
    ctx[SLOTS].add(
        ctx, Panel("settings", "plugins", draw, "Plugins", 70, (FIBER_STATE, FIBER_UPDATED), actions=actions)
    )


def _warn(tab: Tab, changed: Changed) -> None:
    if changed.warnings:
        tab.toast(" ".join(changed.warnings[:3]))
