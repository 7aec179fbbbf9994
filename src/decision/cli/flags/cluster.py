"""The flags ``--ray [ADDRESS]``, ``--workers`` and ``--gpus-per-worker``."""

from functools import partial
from typing import Any

from decision.cli.flags.parameters import flag
from decision.cli.help import GroupedCommand
from decision.jobs.cluster.options import ADDRESS, LOCAL

_flag = partial(flag, rich_help_panel="Ray options")
CLUSTER_FLAGS = [
    _flag("ray", str, "[ADDRESS]", "Share the job among Ray workers: here, or at HOST:PORT or auto."),
    _flag("workers", int, "N", "Default: one a GPU, or without GPUs one a node.", min=1, max=1024),
    _flag("gpus_per_worker", float, "SHARE", "A fraction shares a GPU. Default: 1, if any.", min=0, max=1),
]


class RayCommand(GroupedCommand):
    """Typer has no flag whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], ""]
        bare = (word == "--ray" and not ADDRESS.fullmatch(value) for word, value in zip(args, following, strict=False))
        return super().parse_args(ctx, [f"--ray={LOCAL}" if b else word for word, b in zip(args, bare, strict=True)])
