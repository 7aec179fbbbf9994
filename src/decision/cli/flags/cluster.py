"""Gives a command ``--ray [ADDRESS]``, ``--workers`` and ``--gpus-per-worker``."""

import inspect
import re
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from decision.cli.flags.parameters import Command, expand_parameter
from decision.cli.help import GroupedCommand
from decision.jobs.cluster.options import LOCAL, ClusterOptions
from decision.loading.options import ModelOptions
from decision.support.errors import InputError

if TYPE_CHECKING:
    from decision.core.decider import Decider

_ADDRESS = re.compile(rf"{LOCAL}|auto|[^\s/]+:\d+")
_flag = partial(typer.Option, rich_help_panel="Ray options")
_FLAGS = {
    "ray": Annotated[
        str | None,
        _flag(metavar="[ADDRESS]", help="Share the job among Ray workers: here, or at HOST:PORT or auto."),
    ],
    "workers": Annotated[
        int | None, _flag(metavar="N", min=1, max=1024, help="Default: one a GPU, or without GPUs one a node.")
    ],
    "gpus_per_worker": Annotated[
        float | None, _flag(metavar="SHARE", min=0, max=1, help="A fraction shares a GPU. Default: 1, if any.")
    ],
}


class RayCommand(GroupedCommand):
    """Typer has no flag whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], ""]
        bare = (word == "--ray" and not _ADDRESS.fullmatch(value) for word, value in zip(args, following, strict=False))
        return super().parse_args(ctx, [f"--ray={LOCAL}" if b else word for word, b in zip(args, bare, strict=True)])


def with_cluster_options(command: Command) -> Command:
    """Replace the command's keyword parameter ``cluster: ClusterOptions | None`` with its flags."""
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _FLAGS.items()
    ]
    return expand_parameter(command, "cluster", flags, _collect)


def job_decider(options: ModelOptions, cluster: ClusterOptions | None) -> "Decider":
    from decision.jobs.cluster.scorer import cluster_decider
    from decision.loading.load import build_decider

    return cluster_decider(options, cluster) if cluster else build_decider(options)


def _collect(given: dict[str, Any]) -> ClusterOptions | None:
    address = given.pop("ray")
    if address is None:
        if any(value is not None for value in given.values()):
            raise InputError("--workers and --gpus-per-worker apply to Ray. Add --ray.")
        return None
    if not _ADDRESS.fullmatch(address):
        raise InputError("--ray takes HOST:PORT, auto, or nothing for this machine.")
    return ClusterOptions(address, **given)
