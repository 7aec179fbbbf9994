"""The ``decision`` command: its subcommands, and how faults become messages and exit codes.

``--help`` must be quick, so a command's module imports ``cli.output`` and what else is slow inside the command.
"""

import atexit
import errno
import functools
import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from decision.cli import exit_codes
from decision.cli.flags.cluster import RayCommand
from decision.support.errors import DecisionError, InputError

# In the order of a user's journey. Each is the function of that name in the module of that name in ``commands``.
COMMANDS = ["label", "check", "ask", "eval", "quantize", "train", "calibrate", "export", "latency", "batch", "serve"]
COMMANDS += ["mcp", "monitor", "gate", "compare", "report"]

app = typer.Typer(
    help="Typed decisions with calibrated probabilities, read from a language model in one forward pass.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's help takes longer to import than all the rest.
    pretty_exceptions_enable=False,  # Its tracebacks would print states.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"decision {version('decision')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _only_errors(record: Any) -> bool:
    return record.levelname in ("ERROR", "CRITICAL")


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        import logging

        from decision.cli import output

        # Where torchao is installed, transformers imports it, and these warn of things that we do not use.
        for name in ("torchao", "torch.utils._pytree"):
            logging.getLogger(name).addFilter(_only_errors)
        logger, handler = logging.getLogger("decision"), output.LogHandler()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            command(**arguments)
            sys.stdout.flush()
        except DecisionError as error:
            output.error(str(error))
            raise typer.Exit(
                exit_codes.BAD_INPUT if isinstance(error, InputError) else exit_codes.MODEL_FAILED
            ) from None
        except OSError as error:
            if _is_closed_pipe(error):
                output.discard(sys.stdout)
                raise typer.Exit(exit_codes.CLOSED_PIPE) from None
            place = error.filename or ("the output cannot be written" if error.errno == errno.ENOSPC else None)
            output.error(f"{place}: {error.strerror}." if place else f"{error.strerror or error}.")
            raise typer.Exit(exit_codes.BAD_INPUT) from None
        except KeyboardInterrupt as interrupt:
            output.note(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
            raise typer.Exit(exit_codes.INTERRUPTED) from None
        finally:
            logger.removeHandler(handler)

    return run


for _name in COMMANDS:
    _command = getattr(import_module(f"decision.cli.commands.{_name}"), _name)
    app.command(_name, cls=RayCommand, short_help=(_command.__doc__ or "").partition("\n")[0])(_guarded(_command))


def main() -> None:
    gc.set_threshold(20_000)  # By default, a tenth of a short command's time goes to searching its imports for garbage.
    atexit.register(gc.freeze)  # And as much again as it ends.
    # Set before the libraries are imported, which is when they read these. A user's own setting wins.
    for name, value in {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    if not sys.warnoptions:
        import warnings

        warnings.simplefilter("ignore")
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # Windows would give a file or a pipe its legacy code page, and another line end than --out does.
            if sys.platform == "win32" and not stream.isatty():
                reconfigure(encoding=None if os.environ.get("PYTHONIOENCODING") else "utf-8", newline="\n")
            reconfigure(errors="backslashreplace")
    # On Windows, Typer would put file names and environment variables in place of a state's *, ? and $NAME.
    app(prog_name="decision", windows_expand_args=False)
