"""The `tokenmill` command, for what DVC does not do. docs/commands.md describes it.

This module only parses the arguments, and imports the rest later, so that --help is quick.
"""

import argparse
import io
import os
import sys
from pathlib import Path

FORMATS = ["megatron", "nanogpt", "llmc"]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tokenmill",
        description="From raw text to training batches. `tokenmill init` makes a project, and "
        "`dvc repro` builds its export: the folder of Parquet files that the loader reads. "
        "The other commands read an export.",
        epilog="`tokenmill COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, what: str, example: str, one_export: bool = True
    ) -> argparse.ArgumentParser:
        description, epilog = (
            f"{what[0].upper()}{what[1:]}.",
            f"example: tokenmill {name} {example}",
        )
        own = commands.add_parser(name, help=what, description=description, epilog=epilog)
        if one_export:
            own.add_argument(
                "-e", "--export", metavar="PATH",
                help="the export's folder or URL (default: data/export of the project you are in)",
            )  # fmt: skip
        return own

    init = command("init", "make a project, or upgrade its code", "corpus --source books/", False)
    init.add_argument(
        "folder", type=Path, metavar="FOLDER", help="the project's folder, which may exist already"
    )
    either = init.add_mutually_exclusive_group()
    either.add_argument(
        "--source", type=Path, nargs="+", action="append", default=[], metavar="PATH",
        help="your data: a file, a folder, or files that belong together, such as a.en a.de. "
        "Repeat the option for more sources (default: a small sample)",
    )  # fmt: skip
    either.add_argument(
        "--upgrade", action="store_true",
        help="replace the project's code with that of the installed tokenmill; your edits are kept",
    )  # fmt: skip

    show = command(
        "show", "print windows token by token, and mark those that count in the loss", "-n 3"
    )
    _add_choice_of_windows(show)
    show.add_argument(
        "-n", "--count", type=int, default=1, metavar="N",
        help="if no WINDOW is given, print N windows of each source, evenly spread (default: 1)",
    )  # fmt: skip
    show.add_argument(
        "--ids", action="store_true", help="print each token's id instead of its text"
    )
    show.add_argument(
        "--color", choices=["auto", "always", "never"], default="auto",
        help="when to use color (default: auto, which is in a terminal unless NO_COLOR is set)",
    )  # fmt: skip

    trace = command(
        "trace", "find the file and line that a window or a training step came from",
        "--state checkpoint.pt --step 37",
    )  # fmt: skip
    _add_choice_of_windows(trace)
    trace.add_argument(
        "--full", action="store_true", help="print long texts whole, not just their start and end"
    )

    report = command(
        "report", "write an HTML page on sizes, lengths, the loss and dropped text", "-o run1.html"
    )
    report.add_argument(
        "-o", "--out", type=Path, default=Path("report.html"), metavar="FILE",
        help="the file to write (default: report.html)",
    )  # fmt: skip

    diff = command(
        "diff", "compare two exports, and say how much text moved between the splits",
        "HEAD~1 HEAD", False,
    )  # fmt: skip
    diff.add_argument(
        "old", nargs="?", default="HEAD", metavar="OLD",
        help="an export's folder or URL, a git revision or a DVC experiment (default: HEAD)",
    )  # fmt: skip
    diff.add_argument(
        "new", nargs="?", default="workspace", metavar="NEW",
        help="the same for the newer export (default: workspace, this project's data/export)",
    )  # fmt: skip

    command("verify", "check that an export is complete and undamaged", "-e /mnt/copy")

    convert = command(
        "convert",
        "write an export's tokens in the format of another trainer",
        "--to nanogpt -o out",
    )
    convert.add_argument("--to", choices=FORMATS, required=True, help="the trainer to write for")
    convert.add_argument(
        "-o", "--out", required=True, metavar="FOLDER",
        help="the folder to write to; an earlier conversion in it is replaced",
    )  # fmt: skip
    convert.add_argument(
        "--source", action="append", metavar="NAME",
        help="convert only this source; repeat the option for several (default: all)",
    )  # fmt: skip
    return parser


def _add_choice_of_windows(command: argparse.ArgumentParser) -> None:
    by_number = command.add_argument_group("to choose windows by number")
    by_number.add_argument(
        "windows", type=int, nargs="*", metavar="WINDOW",
        help="a window's number in its split, from 0, before any shuffling",
    )  # fmt: skip
    by_number.add_argument("--split", help="train (the default), valid, test or predict")
    by_number.add_argument(
        "--source", metavar="NAME", help="take only this source's windows, and number them from 0"
    )
    by_number.add_argument(
        "--view",
        help="the loader's view, such as causal or shifted, which decides what counts in the loss "
        "(default: the one that the loader would choose)",
    )
    by_step = command.add_argument_group("to choose the windows of a training step")
    by_step.add_argument(
        "--state", type=Path, metavar="FILE",
        help="a JSON file or a torch checkpoint that holds the run's loader.state_dict()",
    )  # fmt: skip
    by_step.add_argument(
        "--step", type=int, metavar="N",
        help="how many batches came between that state and the one to print "
        "(default: 0, the first batch after the state)",
    )  # fmt: skip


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
