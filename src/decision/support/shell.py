"""Spelling commands for the user's shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def shell_word(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./-]+", word):
        return word
    # Cmd, PowerShell and Git Bash agree on double quotes, unless the word has something that one of them expands.
    if not re.search(r'[$`%"“”„]|\\$', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"  # For PowerShell, which takes curly quotes for quotes.


def shell_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))
