"""The `tokenmill` command, for what DVC does not do. docs/commands.md describes it.

This module only parses the arguments, and imports the rest later, so that --help is quick.
"""

import argparse
import io
import os
import sys
from pathlib import Path

VIEWS = ["causal", "shifted", "next_token", "seq2seq", "masked", "span_corruption"]
VIEWS += ["preference", "classify", "prompt"]
FORMATS = ["megatron", "nanogpt", "llmc"]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tokenmill",
        description="From raw text to training batches. `dvc repro` builds the export; "
        "these commands start a project, and look at or convert what it built.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, what: str, reads_export: bool = True) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=what, description=f"{what[0].upper()}{what[1:]}.")
        if reads_export:
            own.add_argument(
                "-e", "--export", help="the export's folder or URL (default: this project's)"
            )
        return own

    init = command("init", "make a project, or bring its code up to this version", False)
    init.add_argument("folder", type=Path, metavar="FOLDER", help="new or existing")
    either = init.add_mutually_exclusive_group()
    either.add_argument(
        "--source", type=Path, nargs="+", action="append", default=[], metavar="PATH",
        help="your file or folder, or files that belong together; repeat it for more sources",
    )  # fmt: skip
    either.add_argument("--upgrade", action="store_true", help="update the code; edits are kept")

    show = command("show", "print windows as the model sees them")
    trace = command("trace", "find the text, file and line of a window or a training step")
    for own in (show, trace):
        own.add_argument(
            "windows", type=int, nargs="*", metavar="WINDOW", help="an index in the dataset"
        )
        own.add_argument("--split", help="train (the default), valid, test or predict")
        own.add_argument("--source", help="count windows in this source alone")
        own.add_argument("--view", choices=VIEWS, help="default: the loader's")
        own.add_argument(
            "--state", type=Path, metavar="FILE",
            help="a loader's state, as JSON or in a torch checkpoint: take a step's windows",
        )  # fmt: skip
        own.add_argument(
            "--step", type=int, metavar="N", help="steps after the state (default: 0, the next)"
        )
    show.add_argument(
        "-n", "--count", type=int, default=1, help="with no WINDOW: so many of each source"
    )
    show.add_argument("--ids", action="store_true", help="print ids, not text")
    show.add_argument("--color", choices=["auto", "always", "never"], default="auto")
    trace.add_argument("--full", action="store_true", help="print all the text, not its two ends")

    report = command("report", "write one HTML page about an export")
    report.add_argument(
        "-o", "--out", type=Path, default=Path("report.html"), help="default: report.html"
    )
    diff = command("diff", "compare two exports, and say what moved between the splits", False)
    diff.add_argument(
        "old", nargs="?", default="HEAD", metavar="OLD",
        help="an export's folder or URL, a git revision or a DVC experiment (default: HEAD)",
    )  # fmt: skip
    diff.add_argument(
        "new", nargs="?", default="workspace", metavar="NEW",
        help="another one (default: workspace, the export that this project has now)",
    )  # fmt: skip
    command("verify", "check an export against its manifest")

    convert = command("convert", "write an export's tokens as the files of another trainer")
    convert.add_argument("--to", choices=FORMATS, required=True, help="the trainer")
    convert.add_argument("-o", "--out", required=True, metavar="FOLDER", help="new or existing")
    convert.add_argument("--source", action="append", help="default: all; repeat it for several")
    return parser


def main(words: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        return print(f"tokenmill {version('tokenmill')}")
    if not args.command:
        return parser.print_help()
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a corpus's letters
        sys.stdout.reconfigure(errors="backslashreplace")

    from tokenmill.cli import commands
    from tokenmill.errors import InputError, escape_lines
    from tokenmill.loader import LoaderError

    try:
        getattr(commands, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, LoaderError, OSError) as error:
        sys.exit(f"error: {escape_lines(str(error))}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
