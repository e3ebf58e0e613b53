"""One function for each command: it takes the parsed arguments, and prints."""

import json
import os
import shutil
import sys
import warnings
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from tokenmill import inspect
from tokenmill.errors import InputError, counted, escape_lines
from tokenmill.format import MANIFEST, TOKENIZER
from tokenmill.inspect.changes.exports import is_project
from tokenmill.loader import Corpus
from tokenmill.loader.order import state
from tokenmill.shards.folders import EXPORT

STATE_NOTE = (
    "note: if the run called set_weights or skip after this state was saved, or resumed with other "
    "options, it saw other windows than these; then give a state that was saved after that"
)


def init(args: Namespace) -> None:
    from tokenmill.cli import project

    said = (
        project.upgrade(args.folder) if args.upgrade else project.create(args.folder, args.source)
    )
    print(escape_lines("\n".join(said)))


def show(args: Namespace) -> None:
    on_screen = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    color = {"auto": on_screen and not os.environ.get("NO_COLOR"), "always": True, "never": False}
    width = shutil.get_terminal_size((100, 24)).columns
    for window in _windows(args):
        print(window.show(color=color[args.color], ids=args.ids, width=width), end="\n\n")


def trace(args: Namespace) -> None:
    if not args.windows and not args.state:
        raise InputError(
            "name a window, as in `tokenmill trace 12`, or a training step, as in "
            "`tokenmill trace --state checkpoint.pt --step 37`"
        )
    for window in _windows(args):
        print(window.trace(full=args.full), end="\n\n")


def report(args: Namespace) -> None:
    print(f"wrote {inspect.report(_export(args), args.out)}")


def diff(args: Namespace) -> None:
    print(inspect.diff(args.old, args.new))


def verify(args: Namespace) -> None:
    export = _export(args)
    if faults := inspect.verify(export):
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise InputError(
            f"{export} does not match its manifest:{listed}\n"
            "copy it again, or run `dvc repro --force export` in its project"
        )
    print(f"{export} matches its manifest")


def convert(args: Namespace) -> None:
    from tokenmill.convert import convert

    corpus = Corpus(_export(args))
    done = convert(corpus, args.out, to=args.to, source=args.source)
    counts = ", ".join(f"{split} {count:,}" for split, count in done.tokens.items())
    print(f"wrote {counted(len(done.files), 'files')} to {args.out}; {done.dtype} tokens: {counts}")
    if "predict" in corpus.splits:
        print("the split predict is left out, since it is not for training")


def _windows(args: Namespace) -> list[inspect.Window]:
    corpus = Corpus(_export(args))
    if args.state:
        if args.windows or args.split or args.source or args.view:
            raise InputError(
                "the state already says which split, sources and view the run used; "
                "with --state, leave out WINDOW, --split, --source and --view"
            )
        saved, step = _read_state(args.state), args.step or 0
        print(STATE_NOTE, file=sys.stderr)
        with warnings.catch_warnings(action="ignore"):  # the note says the same
            windows = inspect.step_windows(corpus, saved, step)
        print(_step_title(state.parse(saved), step), end="\n\n")
        return windows
    if args.step is not None:
        raise InputError("--step counts batches from a saved state of the loader; give --state too")
    split, options = args.split or "train", {"view": args.view, "source": args.source}
    if args.windows:
        return inspect.windows(corpus, split, args.windows, **options)
    return inspect.sample(corpus, split, args.count, **options)


def _step_title(saved: state.State, step: int) -> str:
    """Name a batch as the run's log does, since `--step` counts from the state and from 0."""
    skipped = sum(change.skip for change in saved.history.after_next_step) if step else 0
    return (
        f"loader.step is {saved.step + skipped + step + 1} while the run trains on this batch; "
        f"it was {saved.step} when the state was saved"
    )


def _export(args: Namespace) -> str:
    """Return the export that --export names, or else the current folder's or its project's."""
    if args.export:
        return args.export
    for folder in (Path(), *Path.cwd().parents):
        if (folder / MANIFEST).exists() and (folder / TOKENIZER).is_dir():
            return str(folder)
        if is_project(folder):
            return str(folder / EXPORT)
    raise InputError(
        f"{Path.cwd()} is not inside a project or an export; "
        "change to a project's folder, or name an export with --export"
    )


def _read_state(path: Path) -> dict[str, Any]:
    try:
        if zipfile.is_zipfile(path):
            import torch

            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        else:
            saved = json.loads(path.read_bytes())
    except OSError:
        raise
    except Exception:  # torch has no one error for a file that it will not read
        raise InputError(
            f"{path} is neither JSON nor a checkpoint that torch loads with weights_only=True; "
            "save the state with `json.dump(loader.state_dict(), file)`"
        ) from None
    states = _states_in(saved)
    training = [each for each in states if state.parse(each).settings.split == "train"] or states
    if not training or any(each != training[0] for each in training):
        raise InputError(
            f"{path} holds {'the states of several loaders' if states else 'no loader state'}; "
            "save the one to trace with `json.dump(loader.state_dict(), file)`"
        )
    return training[0]


def _states_in(value: object) -> list[dict[str, Any]]:
    """Find the loader states at any depth of a checkpoint."""
    if isinstance(value, dict):
        if state.is_state(value):
            return [value]
        value = list(value.values())
    return [s for item in value for s in _states_in(item)] if isinstance(value, list) else []
