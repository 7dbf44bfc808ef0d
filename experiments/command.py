"""What every verb does alike: flags, errors, signals and `--json`."""

import atexit
import gc
import json
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import zip_longest
from types import FrameType
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from datamodules.errors import UserError
from experiments.config import KEYS, Flat, brief, require_known

FULL_SEARCH_INTERVAL = 1000
INPUT_FLAGS = ("--data.root", "--input", "--annotations", "--predictions")


@dataclass(frozen=True)
class Outcome:
    """What a verb found: `data` for `--json`, else `text`."""

    data: dict[str, Any]
    text: str
    exit_code: int = 0


def verb_parser(module: str, description: str | None) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"python -m {module}", description=description, exit_on_error=False, allow_abbrev=False
    )
    parser.usage = "%(prog)s [options]"
    parser.add_argument("--json", action="store_true", help="Print one JSON object, and all else on standard error.")
    return parser


def given_settings(arguments: Namespace, argv: Sequence[str]) -> Flat:
    """The settings that stand on the command line, without their defaults."""
    named = {word[2:].partition("=")[0] for word in argv if word.startswith("--")}
    return {key: arguments[key] for key in KEYS if key in named}


def run_verb(parser: ArgumentParser, action: Callable[[Namespace, Flat], Outcome], argv: Sequence[str] | None) -> int:
    """Parse, act and print. Returns the exit code."""
    if argv is None:
        argv = sys.argv[1:]
        _spare_the_imports()
    # Under nohup a hang-up is ignored, and stays so.
    stops = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, _terminate) for number in stops}
    try:
        for word in argv:
            if word.startswith("--") and "." in (key := word[2:].partition("=")[0]):
                require_known(key, "The command line")
        arguments = parser.parse_args(list(argv))
        _check_single_inputs(argv)
        with redirect_stdout(sys.stderr if arguments.json else sys.stdout):
            outcome = action(arguments, given_settings(arguments, argv))
    except ArgumentError as error:
        return _fail(f"{brief(error)} See --help.", 2)
    except (UserError, OSError) as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if text := json.dumps(outcome.data, allow_nan=False) if arguments.json else outcome.text:
        print(text)
    return outcome.exit_code


def _check_single_inputs(argv: Sequence[str]) -> None:
    """A repeated setting overrides the earlier one, but a user who names two inputs expects both to be read."""
    value_by_flag: dict[str, str] = {}
    for word, next_word in zip_longest(argv, argv[1:], fillvalue=""):
        flag, separator, value = word.partition("=")
        value = value if separator else next_word
        if flag in INPUT_FLAGS and value_by_flag.setdefault(flag, value) != value:
            raise UserError(f"{flag} is given twice, as {value_by_flag[flag]} and as {value}. It takes one path.")


def _spare_the_imports() -> None:
    """Torch's imports leave half a million lasting objects, which each full search for cycles would go through."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_SEARCH_INTERVAL)
    atexit.register(gc.freeze)


def _fail(message: str, code: int) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return code


def _terminate(number: int, _frame: FrameType | None) -> None:
    # Left to itself, Lightning exits with 0, and a scheduler would take the run for finished.
    raise SystemExit(128 + number)
