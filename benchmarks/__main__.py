"""Time a part of faunapose against its baseline. `ratio` is our speed over the baseline's."""

import argparse
import importlib
import json
from pathlib import Path

BENCHMARKS = (
    *("train-step", "training", "data-loading", "yolo-epoch", "yolo-parity", "video", "video-memory", "time-budget"),
    *("verbs", "report", "models", "reading"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=BENCHMARKS)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument(
        "--precision", choices=["32-true", "bf16-mixed", "16-mixed"], help="Of our side, where it has one."
    )
    parser.add_argument("--data", type=Path, help="yolo-*: a COCO folder with train and val. Else synthetic pens.")
    parser.add_argument("--epochs", type=int, help="yolo-*: of both sides.")
    parser.add_argument("--run", type=Path, help="time-budget: a run of posture-yolo.yaml on synthetic pens.")
    arguments = parser.parse_args()
    if arguments.name == "time-budget" and not arguments.run:
        parser.error("time-budget needs --run.")
    figures = importlib.import_module(f"benchmarks.{arguments.name.replace('-', '_')}").measure(arguments)
    print(json.dumps(figures) if arguments.json else "\n".join(f"{name}: {value}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
