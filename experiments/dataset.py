"""Check a data set, count what it holds, draw its labels and convert it to COCO. Its files are only read."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat


def dataset(arguments: Namespace, _flags: Flat) -> Outcome:
    from experiments.checking import outputs
    from experiments.checking.survey import describe, survey

    found = survey(Path(arguments.path).expanduser(), arguments.skeleton, arguments.split_number)
    record = found.record()
    written = {}
    if arguments.preview and found.splits:
        written["preview"] = outputs.write_preview(Path(arguments.preview), found)
    if arguments.to_skeleton and found.splits:
        written["skeleton_file"] = outputs.write_skeleton(Path(arguments.to_skeleton), found)
    if arguments.to_coco and not found.broken:
        written["coco"] = outputs.write_coco(Path(arguments.to_coco), found)
    for problem in found.doubts:
        print(f"Warning: {problem}", file=sys.stderr)
    for problem in found.broken + found.leaks:
        print(f"Error: {problem}", file=sys.stderr)
    if arguments.to_coco and found.broken:
        print(f"{arguments.to_coco} is not written, as it would lack the broken records.", file=sys.stderr)
    text = "\n".join([describe(found, record), *(f"Wrote {file}" for file in written.values())])
    return Outcome(record | written, text, exit_code=int(bool(found.broken or found.leaks)))


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.dataset", __doc__)
    parser.usage = "%(prog)s PATH [options]"
    parser.add_argument("path", metavar="PATH", help="A folder or label file: COCO, YOLO, DeepLabCut or SLEAP.")
    parser.add_argument("--preview", metavar="PNG", help="Draw the labels of some photos.")
    parser.add_argument("--to-coco", metavar="FILE", help="Write all splits as one COCO file. Photos are not copied.")
    parser.add_argument("--to-skeleton", metavar="FILE", help="Write its skeleton as a file to edit.")
    parser.add_argument("--skeleton", metavar="NAME", help="A skeleton's name or file.")
    parser.add_argument("--split-number", type=int, default=1, metavar="N", help="Of files named split1, split2, ...")
    return run_verb(parser, dataset, argv)


if __name__ == "__main__":
    sys.exit(main())
