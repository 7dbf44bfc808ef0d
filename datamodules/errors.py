"""The one exception for failures that the user can mend."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

SHOWN_PROBLEMS = 20


class UserError(Exception):
    """A failure whose message names the cause and the cure. The verbs print it without a traceback."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [message]


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def listed(problems: Sequence[str]) -> list[str]:
    more = len(problems) - SHOWN_PROBLEMS
    return [*problems[:SHOWN_PROBLEMS], *[f"... and {more} more problems."] * (more > 0)]


def refuse(problems: Sequence[str]) -> None:
    """Raise all the problems as one error, if there are any."""
    if problems:
        raise UserError("\n".join(listed(problems)), problems)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that lists the near matches of a mistyped name, or nothing."""
    matches = get_close_matches(name, list(known))
    return f" Did you mean {' or '.join(matches)}?" if matches else ""


def gist(error: BaseException) -> str:
    """The start of a library's message, on one line."""
    return " ".join(str(error).split())[:200]
