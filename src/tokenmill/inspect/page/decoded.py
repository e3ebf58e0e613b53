"""Decode the examples that the window stage dropped. It has only ids, so it lists no text."""

import msgspec
import numpy as np

from tokenmill.arrays import Array, places_by_value
from tokenmill.errors import counted
from tokenmill.format import Role, Source
from tokenmill.inspect.page.fits import has_separate_sides
from tokenmill.inspect.page.stages import SourceExcerpt, Stages
from tokenmill.inspect.params import window_params
from tokenmill.loader import Corpus
from tokenmill.params import WindowParams
from tokenmill.params.kinds import TRAITS
from tokenmill.shards.excerpts import shortened
from tokenmill.shards.tokens import TokenShard


def with_texts(
    excerpts: list[SourceExcerpt], corpus: Corpus, stages: Stages
) -> list[SourceExcerpt]:
    """One source's excerpts, where those that name a record of a token shard have its text."""
    found = list(excerpts)
    waiting = {n: each.record for n, each in enumerate(excerpts) if each.record is not None}
    for path in stages.token_shards(excerpts[0].source) if waiting else []:
        shard = TokenShard(path)
        for n, record in list(waiting.items()):
            place = shard.records.select(["file", "line"])[record : record + 1].to_pylist()
            if place == [{"file": found[n].file, "line": found[n].line}]:
                found[n] = _decoded(found[n], shard, waiting.pop(n), corpus)
        if not waiting:
            break
    return found


def _decoded(
    excerpt: SourceExcerpt, shard: TokenShard, first: int, corpus: Corpus
) -> SourceExcerpt:
    """Mark the text that lies past the limit. Of a document with branches, take the longest."""
    source = corpus.manifest.sources[excerpt.source]
    lengths = np.diff(shard.record_offsets[first : first + (len(source.branches) or 1) + 1])
    branch = int(lengths.argmax())
    begin, end = shard.first_parts[first + branch : first + branch + 2]
    borders = shard.part_offsets[begin : end + 1]
    detail = counted(int(lengths.max()), "tokens")
    if source.branches:
        detail += f" with the {source.branches[branch]} reply"
    detail += _tokens_by_role(shard.roles[begin:end], np.diff(borders))

    limits = _limits(source, window_params(corpus.manifest, excerpt.source), borders)
    ids, most = max(((shard.ids[a:b], n) for a, b, n in limits), key=lambda x: len(x[0]) - x[1])
    text, cause = corpus.tokenizer.decode(ids.tolist(), skip_special_tokens=False), None
    if len(ids) > most:
        detail += f"; the marked text lies past the limit of {most:,}"
        fitting = corpus.tokenizer.decode(ids[:most].tolist(), skip_special_tokens=False)
        cause = len(fitting.rstrip("\ufffd")), len(text)  # the limit may divide a character
    text, cause = shortened(text, cause)
    return msgspec.structs.replace(excerpt, text=text, cause=cause, detail=detail)


def _tokens_by_role(roles: Array, lengths: Array) -> str:
    """As in " (user 265, assistant 759)". Plain text has no roles to tell apart."""
    counts = [
        f"{Role(role).name.lower()} {lengths[own].sum():,}"
        for role, own in places_by_value(roles)
        if role not in (Role.TEXT, Role.SEPARATOR, Role.TRAILER) and lengths[own].any()
    ]
    return f" ({', '.join(counts)})" if counts else ""


def _limits(source: Source, window: WindowParams, borders: Array) -> list[tuple[int, int, int]]:
    """Each range of an example's tokens that has a limit: its start, its stop and that limit."""
    start, stop, most = borders[0], borders[-1], window.bounds()[1]
    by_side = isinstance(window.max_length, dict)
    if not TRAITS[source.kind].two_sided or (source.joined and not by_side):
        return [(start, stop, most)]
    sides = [(start, borders[1], most), (borders[1], stop, window.bounds("target")[1])]
    return sides if has_separate_sides(source) else [*sides, (start, stop, window.context_length)]
