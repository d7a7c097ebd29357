"""The public exception and warning types, and formatting helpers for error messages."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """A scenario, input file or option is invalid. The command exits with status 2.

    `key` is the dotted scenario key that caused the error, if any. `Document.format_error` resolves it to a file and
    line.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class RunError(RuntimeError):
    """A run started and could not finish. The command exits with status 1."""


class DeadlockError(RunError):
    """The sensors wait on each other, or the protocol has reached `max_rounds`."""


class TreeError(RunError):
    """A call on the routing tree cannot complete."""


class NotConvergedWarning(UserWarning):
    """A run finished, but missed its tolerance."""


def format_list(items: Collection[object], max_items: int = 8) -> str:
    """Return the first `max_items` of `items`, comma-separated, and the count of the rest."""
    text = ", ".join(map(str, islice(items, max_items)))
    return text if len(items) <= max_items else f"{text} and {len(items) - max_items:,} more"


def find_closest_match(word: object, choices: Iterable[str]) -> str | None:
    """Return the one of `choices` that `word` probably misspells, ignoring case, or None."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def format_suggestion(word: object, choices: Collection[str]) -> str:
    """Return a hint that names the closest of `choices` to `word`, or else lists `choices`."""
    if (match := find_closest_match(word, choices)) is not None:
        return f"did you mean '{match}'?"
    return f"choose from {format_list(choices, max_items=24)}"
