"""Tell the user how `init` has read a source, and how else it could be read."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from tokenmill.cli.trial_read import Trial
from tokenmill.format import Role
from tokenmill.inspect.window import SIDE_NAMES
from tokenmill.kinds.chat.turns import ATTACHED_ROLES, Part
from tokenmill.kinds.columns import listing
from tokenmill.params.advice import as_yaml
from tokenmill.params.kinds import TRAITS

TARGETS = {Role.TEXT, Role.ASSISTANT, Role.CALLS, Role.TARGET}
MOST_PARTS = 10
MOST_CHARS = 160


def report(trial: Trial, name: str, path: Path) -> list[str]:
    """Return the lines to print for the source `name`."""
    said = list(trial.guess.remarks)
    if trial.unread_columns:
        said.append(f"not read: {listing(sorted(trial.unread_columns))}")
    if trial.example:
        said += [f"the first example, from {trial.example_place}:", *_example(trial)]
    if trial.guess.others:
        shared: dict[str, object] = {"path": path.as_posix()}
        if isinstance(files := trial.guess.settings.get("files"), dict):  # its split
            shared["files"] = files
        how = "it can be read in other ways too" if trial.example else "choose how to read it"
        said.append(f"{how}; one of these lines can replace sources.{name} in params.yaml:")
        said += [f"  {name}: {as_yaml(shared | other)}" for other in trial.guess.others]
    return [f"  {line}" for line in said]


def _example(trial: Trial) -> list[str]:
    """One line for each part, with the margin of `tokenmill show`."""
    lines = []
    parts = list(_marked(trial.example))
    branches = iter(TRAITS[trial.guess.settings.get("kind", "text")].branches)
    for role, text, is_target in parts[:MOST_PARTS]:
        if role == Role.BRANCH:
            lines.append(f"  ── {next(branches)}")
            continue
        text = trial.lines[0] if trial.is_list else text
        if len(text) > MOST_CHARS:
            text = f"{text[: MOST_CHARS - 40]} … {text[-37:]}"
        name = role.name.lower()
        margin = f"{'target' if is_target else 'context':8}{SIDE_NAMES.get(name, name):10}"
        lines.append(f"  {margin}│" + text.replace("\n", "\\n"))
    more = len(parts) - MOST_PARTS
    return lines + [f"  and {more} more"] * (more > 0)


def _marked(parts: list[Part]) -> Iterator[tuple[Role, str, bool]]:
    """The parts to show, each with whether it is a target."""
    for place, (role, text) in enumerate(parts):
        attached = takewhile(ATTACHED_ROLES.__contains__, (each for each, _ in parts[place + 1 :]))
        if role != Role.UNSCORED:
            yield role, text, role in TARGETS and Role.UNSCORED not in attached
