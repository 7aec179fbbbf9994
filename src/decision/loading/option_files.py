"""Model options from a TOML file. Imported for ``--help``, so nothing here may be slow to import."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from decision.loading.options import ModelOptions, UrlFromFile
from decision.support.errors import InputError, located, quote, suggest


def read_options(path: Path) -> dict[str, Any]:
    """The options that the file sets. It may have come with a cloned folder, so it cannot run code or draw a key."""
    import tomllib

    known = {option.name: option for option in fields(ModelOptions)}
    with located(str(path)):
        try:
            stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"not valid TOML in UTF-8: {error}.") from None
        except (RecursionError, ValueError):
            raise InputError("holds a value that is nested too deeply or too long to read.") from None
        settings = {key.replace("-", "_"): value for key, value in stored.items()}
        for name in settings:
            if name not in known:
                raise InputError(f"{quote(name)} is not a model option. {suggest(name, known)}")
            if not known[name].metadata["in_file"]:
                raise InputError(f"{quote(name)} cannot be set in a file. Pass --{name.replace('_', '-')}.")
        if isinstance(settings.get("extra_body"), dict):
            settings["extra_body"] = json.dumps(settings["extra_body"], default=str)
        if isinstance(settings.get("url"), str):
            settings["url"] = UrlFromFile(settings["url"])
        ModelOptions(**settings)  # A wrong value is reported here, with the file's name.
    return settings
