"""Write a run's model as an ONNX file, with its skeleton and preprocessing in the metadata."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from datamodules.errors import require
from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat
from experiments.files import write_bytes
from experiments.runs.folder import RunFolder


def export(arguments: Namespace, _flags: Flat) -> Outcome:
    require(not (arguments.int8 and arguments.output), "--int8 writes into the run's folder. Leave out --output.")
    folder = RunFolder(Path(arguments.run).expanduser())
    file = folder.eight_bits if arguments.int8 else Path(arguments.output or folder.onnx).expanduser()
    require(file.suffix == ".onnx", f"--output is {file}: name a file that ends in .onnx.")
    cure = "Pass --overwrite to make it again." if arguments.int8 else "Pass --overwrite, or another --output."
    require(arguments.overwrite or not file.exists(), f"{file} exists. {cure}")
    from experiments.inference.eight_bits import write_eight_bits
    from experiments.inference.onnx_file import exported
    from experiments.runs.trained import load_run

    run = load_run(folder.path, "cpu")
    print(f"Model: {run.title}", flush=True)
    if arguments.int8:
        scores = write_eight_bits(run)
        lines = ["Val {} is {fp32:.2f}, and {int8:.2f} in 8 bits.".format(name, **own) for name, own in scores.items()]
        return Outcome({"onnx": str(file), **scores}, "\n".join([*lines, f"Wrote {file}, which predict now uses."]))
    content, metadata = exported(run)
    write_bytes(file, content)
    return Outcome({"onnx": str(file), **metadata}, f"Wrote {file} ({len(content) / 1e6:.1f} MB).")


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.export", __doc__)
    parser.add_argument("--run", required=True, metavar="DIR", help="A finished run's folder.")
    parser.add_argument("--output", metavar="FILE", help="By default model.onnx in that folder.")
    parser.add_argument("--overwrite", action="store_true", help="Replace a file that is there.")
    parser.add_argument("--int8", action="store_true", help="Instead, make predict's 8-bit form. It needs the data.")
    return run_verb(parser, export, argv)


if __name__ == "__main__":
    sys.exit(main())
