"""Chats to ids: those of the rendered conversation, cut where its turns and replies start."""

from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, numbers, offsets_of, ranges, strings, unlist, utf8
from tokenmill.base.errors import InputError
from tokenmill.base.ledger import Tally
from tokenmill.format import PREDICT, Role
from tokenmill.tokenize.encoder import Encoder
from tokenmill.tokenize.engines import Engine
from tokenmill.tokenize.ids import Ids
from tokenmill.tokenize.plan import Plan
from tokenmill.tokenize.spec import alias
from tokenmill.tokenize.template import Part, Template, TemplateError


def load_template(plan: Plan, encoder: Encoder) -> Template:
    try:
        return Template(plan.template, encoder.special, plan.spellings)
    except TemplateError as error:
        raise InputError(f"the chat template: {error}; mend it, or set tokenize.template") from None


def render_chats(records: pa.Table, plan: Plan, encoder: Encoder, tally: Tally) -> pa.Table:
    """The records with the parts that the template makes of their turns."""
    template = load_template(plan, encoder)
    head, tail = ("".join(map(alias, ids)) for ids in (plan.frame.head, plan.frame.tail))
    prompts = numbers(records["split"]) == PREDICT
    rows, chats = [], []
    columns = (records[name].to_pylist() for name in ("roles", "texts"))
    for row, (roles, texts) in enumerate(zip(*columns, strict=True)):
        try:
            parts = template.parts(list(zip(roles, texts, strict=True)), bool(prompts[row]))
        except TemplateError as error:
            if not plan.skip_errors:
                raise InputError(
                    f"{records['file'][row]}:{records['line'][row]}: the chat template refuses "
                    f"this conversation: {error}; set tokenize.template to builtin, "
                    "or the source's on_error to skip"
                ) from None
            tally.drop("refused by the chat template")
            continue
        rows.append(row)
        chats.append(_framed(parts, head, "" if prompts[row] else tail))
    for what, count in template.losses.items():
        tally.note(what, count)
    roles = pa.array([[role for role, _ in parts] for parts in chats], pa.list_(pa.uint8()))
    texts = pa.array([[text for _, text in parts] for parts in chats], pa.list_(pa.string()))
    kept = records.drop_columns(["roles", "texts"]).take(np.array(rows, int))
    return kept.append_column("roles", roles).append_column("texts", texts)


def _framed(parts: list[Part], head: str, tail: str) -> list[Part]:
    """Add the BOS and EOS that were asked for, unless the template has given them."""
    if not (head or tail):
        return parts
    text = "".join(text for _, text in parts)
    if not text.startswith(head):
        parts = [(Role.SYSTEM, head), *parts]
    if not text.rstrip().endswith(tail):
        last = max(place for place, (_, text) in enumerate(parts) if text)
        parts[last] = (parts[last][0], parts[last][1] + tail)
    return parts


def encode_chats(records: pa.Table, encoder: Encoder, engine: Engine) -> Ids:
    """The ids of each part. Most often they are what the part gives alone, which is checked."""
    texts, firsts = unlist(records["texts"])
    data, offsets = utf8(texts)
    apart, together = engine(texts), engine(strings(data, offsets[firsts]))
    differing = np.flatnonzero(_differ(Ids(apart.values, apart.offsets[firsts]), together))
    chats = records.select(["roles", "texts"]).take(differing).to_pylist()
    mended = Ids.joined([_cut(chat["roles"], chat["texts"], encoder) for chat in chats])
    return apart.with_rows(ranges(firsts[differing], np.diff(firsts)[differing]), mended)


def _differ(left: Ids, right: Ids) -> Array:
    differ = left.lengths != right.lengths
    rows = np.flatnonzero(~differ)
    left, right = left.take(rows), right.take(rows)
    differ[rows[left.rows_with(left.values != right.values)]] = True
    return differ


def _cut(roles: list[int], texts: list[str], encoder: Encoder) -> Ids:
    """Encode one conversation whole, and give each token to the part in which it ends.

    No token may hold both the end of a prompt and the start of its reply, since a model that is
    given that prompt could never produce it. There the two sides are encoded apart.
    """
    text, ends = "".join(texts), np.array(list(accumulate(map(len, texts))))
    ids, spans = _encode(text, 0, encoder)
    replies = ends[np.array(roles) == Role.SEPARATOR]
    begun, ended = np.searchsorted(spans[:, 0], replies), np.searchsorted(spans[:, 1], replies + 1)
    if crossed := replies[begun > ended].tolist():
        pieces = [_encode(text[a:b], a, encoder) for a, b in pairwise([0, *crossed, len(text)])]
        ids, spans = map(np.concatenate, zip(*pieces, strict=True))
    lengths = np.bincount(np.searchsorted(ends, spans[:, 1]), minlength=len(texts))
    return Ids(ids, offsets_of(lengths))


def _encode(text: str, start: int, encoder: Encoder) -> tuple[Array, Array]:
    """The ids of a text that lies at `start`, and the characters from and to which each reaches."""
    encoding = encoder.tokenizer.encode(text)
    ids, spans = np.array(encoding.ids, np.uint32), np.array(encoding.offsets, int).reshape(-1, 2)
    # A special token may swallow the white space after it, which can be another part's.
    for place in np.flatnonzero(np.isin(ids, list(encoder.special.values()))):
        begin, end = spans[place]
        spans[place, 1] = begin + len(text[begin:end].rstrip())
    return ids, spans + start
