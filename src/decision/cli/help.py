"""A command's ``--help``: its own options first, then the groups that it shares with other commands."""

from typing import Any

from typer.core import TyperCommand

OWN = "Options"


class GroupedCommand(TyperCommand):
    """Typer sorts options by ``rich_help_panel`` only in Rich's help, which is too slow to import."""

    def help_sections(self, ctx: Any) -> dict[str, list[tuple[str, str]]]:
        """By title, each parameter as it is written and what it means."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], OWN: []}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((str(parameter.metavar), getattr(parameter, "help", "")))
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or OWN, []).append(record)
        return {title: records for title, records in sections.items() if records}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, records in self.help_sections(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self.help_sections(ctx).get("Arguments", ())), "[OPTIONS]"]
