"""Save a run as a State, and go on from one, perhaps with other options."""

from dataclasses import replace

import msgspec
import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader.errors import ResumeError
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.order import Origin
from tokenmill.loader.order.passes import Passes, PassOptions
from tokenmill.loader.order.picker import WindowPicker
from tokenmill.loader.order.pieces import SourcePieces, UsedTokens
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.order.run import Run, at_position, new_origin
from tokenmill.loader.order.state import History, Settings, SourceCursor, SourceState, State
from tokenmill.loader.order.steps import LengthPool, Progress
from tokenmill.loader.storage.recut import RecutIndex
from tokenmill.loader.storage.resized import has_pieces
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.views import View

RESTORE = "restore the export that the run began on (`dvc checkout` at its commit)"


def save(run: Run, history: History, view: View, world_size: int) -> State:
    plan, (position, step, pool) = run
    picker, origin, split = plan.picker, plan.origin, plan.picker.split
    cursors, ahead = run.made()
    owed = plan.turns.owed(position) if plan.weights else np.zeros(len(cursors))
    length = None if split is split.stored else split.context_length
    sources = {
        name: SourceState(
            fingerprint=source.fingerprint,
            cursor=int(cursors[n]),
            ahead=ahead.of_source(n),
            context_length=length,
            lanes=int(picker.options.lanes[n]),
            used=picker.used.get(n),
            size=int(picker.sizes[n]),
            owed=float(owed[n]),
            pooled=int(pool.counts[n]) if pool else 0,
            at_origin=(int(origin.cursors[n]), float(origin.owed[n]), int(origin.remaining[n])),
            ahead_at_origin=origin.ahead.of_source(n),
        )
        for n, (name, source) in enumerate(split.sources.items())
    }
    return State(
        epoch=run.epoch,
        step=step,
        drawn=run.drawn,
        seed=picker.options.seed,
        turns=picker.options.turns,
        tokenizer=split.manifest.vocabulary.fingerprint,
        settings=_settings_of(picker),
        sources=sources,
        weights=plan.weights,
        history=history,
        origin=(origin.rest_of_epoch, origin.next_epoch, origin.step),
        position=position,
        taken=list(pool.taken) if pool else [],
        view=view.name,
        context_length=length,
        view_options=view.saved_options(),
        pad=view.pad,
        by_length=plan.widths is not None,
        size=plan.size,
        world_size=world_size,
        infinite=plan.infinite,
        drop_last=plan.drop_last,
    )


def resume(state: State, plan: StepPlan, history: History, view: View) -> tuple[Run, History]:
    """Go on from a state, given the plan and the history of a new loader."""
    _check(state, plan, view)
    split, known = plan.picker.split, state.history.paused | state.sources
    saved = [known.get(name) for name in split.sources]
    for_new = next(iter(known.values())).lanes if state.turns else plan.picker.options.lanes[0]
    lanes = np.array([source.lanes if source else for_new for source in saved])
    options = replace(plan.picker.options, seed=state.seed, lanes=lanes, turns=state.turns)
    cursors, ahead, used = _cursors(split, options, saved)
    # With the same option as the saved run had, the weights that it set since then still hold.
    same_sources, given = list(split.sources) == list(state.sources), history.given_weights
    keeps_weights = state.history.edited and given == state.history.given_weights
    if keeps_weights and not same_sources and state.weights != given:
        raise ResumeError(
            f"the run has called set_weights for the sources {', '.join(state.sources)}, and this "
            f"loader has {', '.join(split.sources)}; give it `weights` for those"
        )
    weights = state.weights if keeps_weights else given
    plan = replace(plan, picker=WindowPicker(split, options, used), weights=weights)

    def each(field: str) -> Array:
        return np.array([getattr(source, field, 0) for source in saved])

    pool = LengthPool(each("pooled"), tuple(state.taken)) if state.taken else None
    progress = Progress(state.position, state.step, pool)
    if same_sources and _has_same_order(state, plan):
        first, owed, remaining = zip(*(s.at_origin for s in state.sources.values()), strict=True)
        ahead = Draws.of([source.ahead_at_origin for source in state.sources.values()])
        origin = Origin(np.array(first), np.array(owed), np.array(remaining), ahead, *state.origin)
        plan = replace(plan, origin=origin)
        run = at_position(plan, progress, state.position)
    else:
        drawn = -(-state.drawn * _length(state, split) // split.context_length)
        rest = None if weights else _rest_of_passes(state, plan.picker, cursors, ahead)
        behind = each("owed") * bool(weights)
        run = new_origin(plan, progress, state.epoch, drawn, cursors, ahead, behind, rest)
    paused = {
        name: msgspec.convert(source, SourceCursor, from_attributes=True)
        for name, source in known.items()
        if name not in split.sources
    }
    return run, msgspec.structs.replace(state.history, given_weights=given, paused=paused)


def _settings_of(picker: WindowPicker) -> Settings:
    split, options = picker.split, picker.options
    return Settings(
        split=split.name,
        causal=split.count_column == "causal_windows",
        shuffle=options.shuffle,
        replacement=options.replacement,
        streaming=options.streaming,
        subset=options.subset,
        text_length=split.context_length if isinstance(split, RecutIndex) else None,
    )


def _length(saved: State | SourceCursor, split: SplitIndex) -> int:
    return saved.context_length or split.manifest.context_length


def _check(state: State, plan: StepPlan, view: View) -> None:
    split, known = plan.picker.split, state.history.paused | state.sources
    if state.tokenizer != split.manifest.vocabulary.fingerprint:
        raise ResumeError(
            f"the state is for another tokenizer, so ids have changed their meaning; {RESTORE}. "
            "To add a source to a run, freeze a fitted tokenizer first"
        )
    settings = _settings_of(plan.picker)
    for name in Settings.__struct_fields__:
        if (saved := getattr(state.settings, name)) != getattr(settings, name):
            of_view = {"view": state.view} | state.view_options
            options = of_view if name in ("causal", "text_length") else {name: saved}
            listed = ", ".join(f"{n}={v!r}" for n, v in options.items() if not isinstance(v, list))
            raise ResumeError(
                f"the state was saved with {listed}, which sets the order; resume with the same"
            )
    for name in (name for name in split.sources if name in known):
        if known[name].fingerprint != split.sources[name].fingerprint:
            raise ResumeError(
                f"source {name!r} has changed since the state was saved, so the run would repeat "
                f"or skip windows; {RESTORE}. To read it again from its start, rename the source"
            )
        old, new = _length(known[name], split), split.context_length
        if old != new and not all(has_pieces(split.manifest, name, n) for n in (old, new)):
            raise ResumeError(
                f"the state has read source {name!r} at context_length={old}; resume with the "
                "same. A run can change only between lengths that divide the export's "
                f"{split.manifest.context_length}, and only if window.stride is null"
            )
    if state.taken:
        needed = [name for name, source in state.sources.items() if source.pooled]
        saved_view = state.view, state.pad, _length(state, split)
        same = saved_view == (view.name, view.pad, split.context_length)
        if not plan.widths or not same or needed != [n for n in split.sources if n in needed]:
            length = state.view_options.get("context_length", saved_view[2])
            raise ResumeError(
                "the state was saved partway through a pool of windows that are sorted by length; "
                f"resume with by_length or max_tokens, view={state.view!r}, "
                f"pad={state.pad!r}, context_length={length} and the sources {', '.join(needed)} "
                "(a weight may be 0)"
            )


def _cursors(
    split: SplitIndex, options: PassOptions, saved: list[SourceCursor | None]
) -> tuple[Array, Draws, dict[int, UsedTokens]]:
    """The cursors and the draws ahead at the loader's length, and the partly used tiles."""
    cursors, used = np.zeros(len(saved), np.int64), {}
    ahead = [np.array(source.ahead if source else [], np.int64) for source in saved]
    for n, source in enumerate(saved):
        if not source:
            continue
        cursors[n], old = source.cursor, _length(source, split)
        if source.used:
            used[n] = source.used
        if old != split.context_length and split.sizes[n] and not options.replacement:
            whole = Passes(split.stored, options)
            before = SourcePieces(whole, n, old, source.used)
            used[n] = before.used_at(source.cursor)
            after = SourcePieces(whole, n, split.context_length, used[n])
            cursors[n] = after.first_unused()
            if source.ahead:  # only whole windows are ever drawn ahead
                ahead[n] = after.unused_pieces_of(before.locate(ahead[n])[0])
    return cursors, Draws.of(ahead), used


def _has_same_order(state: State, plan: StepPlan) -> bool:
    """Whether the plan, given the state's sources and origin, draws as the saved run did."""
    split = plan.picker.split
    if _length(state, split) != split.context_length:
        return False
    if state.turns and state.by_length != (plan.widths is not None):
        return False
    if not (state.weights and plan.weights):
        return not (state.weights or plan.weights)
    steps = state.size, state.by_length, state.infinite, state.drop_last
    same_steps = steps == (plan.size, plan.widths is not None, plan.infinite, plan.drop_last)
    return (
        state.weights.steps == plan.weights.steps
        and np.array_equal(state.weights.shares(split), plan.weights.shares(split))
        and (same_steps or not plan.weights.changes)
    )


def _rest_of_passes(state: State, picker: WindowPicker, cursors: Array, ahead: Draws) -> Array:
    """How many windows of each source finish the state's epoch, if there are no weights."""
    sizes, (_, next_epoch, _) = picker.sizes, state.origin
    rest = -cursors % np.maximum(sizes, 1)
    begun = state.drawn or state.epoch < next_epoch  # at a longer length, it may count no draw
    for n, name in enumerate(picker.split.sources):
        # At a border between passes, a source may have ended this epoch's pass or not begun it.
        if begun and not state.weights and not rest[n] and name in state.sources:
            saved = state.sources[name]
            first, _, remaining = saved.at_origin
            end = first + remaining + (state.epoch - next_epoch + 1) * (saved.size or sizes[n])
            rest[n] = sizes[n] if saved.cursor < end else 0
    # A draw that was made ahead has begun its pass, so that pass is finished too.
    pass_ends = (ahead.cursors // sizes[ahead.sources] + 1) * sizes[ahead.sources]
    np.maximum.at(rest, ahead.sources, pass_ends - cursors[ahead.sources])
    under_way = begun or rest.any()
    # A source that is new to the run gives all its windows to the epoch that is under way.
    return np.where(cursors == 0, np.maximum(sizes, rest), rest) if under_way else rest
