"""Chats to ids: those of the rendered conversation, cut where its turns and replies start."""

from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, numbers, offsets_of, run_sums, strings, unlist, utf8
from tokenmill.base.errors import InputError
from tokenmill.base.ledger import Tally
from tokenmill.format import SPLITS, Role
from tokenmill.tokenize.encoder import Encoder
from tokenmill.tokenize.engines import Engine
from tokenmill.tokenize.ids import Ids
from tokenmill.tokenize.plan import Plan
from tokenmill.tokenize.spec import alias
from tokenmill.tokenize.template import Part, Template, TemplateError


def render_chats(records: pa.Table, plan: Plan, encoder: Encoder, tally: Tally) -> pa.Table:
    """The records with the parts that the template makes of their turns."""
    try:
        template = Template(plan.template, encoder.special, plan.spellings)
    except TemplateError as error:
        raise InputError(f"the chat template: {error}; mend it, or set tokenize.template") from None
    head, tail = ("".join(map(alias, ids)) for ids in (plan.frame.head, plan.frame.tail))
    prompts = numbers(records["split"]) == SPLITS.index("predict")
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
    for key, count in template.unread.items():
        tally.note(f"turns whose {key} the template does not read", count)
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
    if not len(differing):
        return apart
    parts = np.arange(len(texts))
    mended = [apart]
    count = len(texts)
    for row in differing:
        mended.append(_cut(records["roles"][row].as_py(), records["texts"][row].as_py(), encoder))
        size = firsts[row + 1] - firsts[row]
        parts[firsts[row] : firsts[row + 1]] = count + np.arange(size)
        count += size
    return Ids.joined(mended).take(parts)


def _differ(left: Ids, right: Ids) -> Array:
    differ = left.lengths != right.lengths
    rows = np.flatnonzero(~differ)
    left, right = left.take(rows), right.take(rows)
    differ[rows] = run_sums(left.values != right.values, left.offsets) > 0
    return differ


def _cut(roles: list[int], texts: list[str], encoder: Encoder) -> Ids:
    """Encode one conversation whole, and give each token to the part in which it ends.

    No token may hold both the end of a prompt and the start of its reply, since a model that is
    given that prompt could never produce it. There the two sides are encoded apart.
    """
    text, ends = "".join(texts), np.array(list(accumulate(map(len, texts))))
    encodings, cuts = [encoder.tokenizer.encode(text)], [0]
    spans = np.array(encodings[0].offsets).reshape(-1, 2)
    replies = ends[np.array(roles) == Role.SEPARATOR]
    begun, ended = (
        np.searchsorted(spans[:, 0], replies),
        np.searchsorted(spans[:, 1], replies + 1),
    )
    if (begun > ended).any():
        cuts += replies[begun > ended].tolist()
        encodings = encoder.tokenizer.encode_batch([text[a:b] for a, b in pairwise([*cuts, None])])
    token_ends = np.concatenate(
        [
            cut + np.array(e.offsets).reshape(-1, 2)[:, 1]
            for cut, e in zip(cuts, encodings, strict=True)
        ]
    )
    lengths = np.bincount(np.searchsorted(ends, token_ends), minlength=len(texts))
    return Ids(Ids.of([encoding.ids for encoding in encodings]).values, offsets_of(lengths))
