"""A loader's state. Checkpoints hold it, so change its meaning only with `VERSION`.

Most of it is one string of JSON. torch.distributed.checkpoint loads only the keys that a new
loader's state has too, so the keys must not depend on the sources or on how far a run has come.
"""

from typing import Any

import msgspec

from tokenmill.loader.errors import ResumeError
from tokenmill.loader.order.pieces import UsedTokens
from tokenmill.loader.order.run import Change
from tokenmill.loader.order.schedule import Schedule
from tokenmill.loader.order.step_size import StepSize
from tokenmill.loader.order.steps import Count

VERSION = 3
BODY = "tokenmill_loader"  # the key of the string
READABLE = ("version", "epoch", "step")  # the keys beside it


class SourceCursor(msgspec.Struct, frozen=True, kw_only=True):
    fingerprint: str  # of the source
    cursor: Count  # how many windows were drawn from it since the run began
    ahead: list[Count] = []  # and the later cursors that were drawn too, as in Turns
    # What decides which window the cursor means.
    context_length: int | None = None  # None: the export's
    lanes: int = 1
    used: UsedTokens | None = None


class SourceState(SourceCursor, frozen=True, kw_only=True):
    size: Count | None = None  # the windows of a pass; None in version 1, where it cannot differ
    owed: float = 0  # as in Mixture
    pooled: Count  # as in LengthPool
    at_origin: tuple[Count, float, Count]  # its entries in an Origin's three arrays
    ahead_at_origin: list[Count] = []


class Settings(msgspec.Struct, frozen=True):
    """What decides which window a cursor means, and so cannot change in a run."""

    split: str
    causal: bool
    shuffle: bool
    replacement: bool
    streaming: bool
    subset: float = 1
    text_length: int | None = None  # of a window, if the view cuts the text anew


class History(msgspec.Struct, frozen=True):
    """What a run remembers that its plan does not."""

    given_weights: Schedule | None  # the loader's option, which `set_weights` may have replaced
    paused: dict[str, SourceCursor] = {}  # sources that the run once used, in case they come back
    edited: bool = False  # whether it has called `set_weights` or `skip`
    after_next_step: list[Change] = []  # made while a trainer had prefetched that step


class State(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    epoch: Count
    step: Count
    drawn: Count  # windows of this epoch
    seed: int
    turns: bool = False  # as in PassOptions. Before version 3, the lanes took no turns
    tokenizer: str
    settings: Settings
    sources: dict[str, SourceState]
    weights: Schedule | None
    history: History
    origin: tuple[Count, Count, Count]  # an Origin's three numbers
    position: Count
    taken: list[tuple[StepSize, Count]]  # as in LengthPool
    # How steps are formed, so that `trace` can follow the run. A resumed run may change these.
    view: str
    context_length: int | None = None
    view_options: dict[str, Any] = {}
    pad: str | int | None
    by_length: bool
    size: StepSize
    world_size: int
    infinite: bool
    drop_last: bool

    def options_of_view(self) -> dict[str, Any]:
        """Those that settle the run's windows, widths and targets, as the user would give them."""
        return {"context_length": self.context_length, "pad": self.pad} | self.view_options


def dump(state: State) -> dict[str, Any]:
    body = msgspec.to_builtins(state)
    return {key: body.pop(key) for key in READABLE} | {BODY: msgspec.json.encode(body).decode()}


def is_state(value: object) -> bool:
    """Whether a part of a checkpoint is a loader's state, of any version."""
    return isinstance(value, dict) and (BODY in value or {"cut", "settings"} <= value.keys())


def parse(saved: Any) -> State:
    version = saved.get("version") if isinstance(saved, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ResumeError(
            f"the state has version {version}, and this tokenmill reads up to {VERSION}; "
            "upgrade tokenmill"
        )
    try:
        fields = (
            _from_version_1(saved) if version == 1 else saved | msgspec.json.decode(saved[BODY])
        )
        return msgspec.convert(fields, State)
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError) as error:
        raise ResumeError(f"this is not what `loader.state_dict()` gave: {error!r}") from None


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 is the case of one lane, constant weights, no subset and the export's length."""
    sources, rows = saved["sources"], saved["cut"]["rows"]
    paused = saved.get("idle", {})  # torch.distributed.checkpoint drops an empty dict
    shares = {name: [source["weight"]] for name, source in sources.items()}
    weights = {"steps": [0], "weights": shares, "weigh_by": "shares"}
    # It did not count steps. This is their number if all were full and of one size.
    draws = sum(source["cursor"] for source in (paused | sources).values())
    step, first_step = (draws // rows, (draws - saved["position"]) // rows) if rows else (0, 0)
    remaining = sum(source["owed"] for source in sources.values())
    return saved | {
        "version": VERSION,
        "step": step,
        "sources": {
            name: source | {"owed": 0, "at_origin": [source["start"], 0, source["owed"]]}
            for name, source in sources.items()
        },
        "weights": None if [None] in shares.values() else weights,
        "history": {"given_weights": None, "paused": paused},
        "origin": [remaining, saved["first_epoch"], first_step],
        "size": saved["cut"],
    }
