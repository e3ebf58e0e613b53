"""The examples of chats, cut to fit by whole turns."""

import numpy as np

from tokenmill.base.arrays import Array
from tokenmill.base.params import Window
from tokenmill.base.streams import FULL_LOSS, LOSS_BY_ROLE, NO_LOSS, TokenShard
from tokenmill.format import PREDICT, Role
from tokenmill.window.examples import Examples


def chat_examples(shard: TokenShard, window: Window) -> Examples:
    """Each is three spans: the opening with its system turn, the history, and the last reply.

    In the predict split an example stops after the reply's separator.
    """
    least, most = window.bounds()
    at, roles = shard.part_offsets, shard.roles
    # A reply is three parts: its separator, its text and its trailer.
    separators = np.flatnonzero(roles == Role.SEPARATOR)
    record, reply = _last_replies(shard, separators, window.examples == "turn")
    begin, record_end = shard.record_offsets[record], shard.record_offsets[record + 1]
    answered = reply >= 0
    prompt = shard["split"][record] == PREDICT
    spoken = np.append(np.flatnonzero(roles != Role.SYSTEM), len(roles))
    opening_end = np.minimum(
        at[spoken[np.searchsorted(spoken, shard.first_parts[record])]], record_end
    )

    reply_start = np.where(answered, at[reply], record_end)
    reply_end = np.where(answered, at.take(reply + np.where(prompt, 1, 3), mode="clip"), record_end)
    end = reply_end if window.examples == "turn" else np.where(prompt, reply_end, record_end)
    uncut = end - begin
    too_long = uncut > most

    history = opening_end
    if window.too_long == "keep_end":
        end = np.where(too_long, reply_end, end)
        turns = np.append(at[:-1][np.isin(roles, (Role.SYSTEM, Role.USER, Role.TOOL))], at[-1])
        earliest = np.maximum(end - most + (opening_end - begin), opening_end)
        first = turns.take(np.searchsorted(turns, earliest), mode="clip")
        history = np.where((end - begin > most) & (first < reply_start), first, opening_end)
    elif window.too_long == "keep_start" and window.examples == "conversation":
        # By turn, the start of a conversation is an example already; a prompt needs its end.
        replies = separators[roles.take(separators + 1, mode="clip") == Role.ASSISTANT]
        last = np.append(replies, -1)[np.searchsorted(at[replies + 3], begin + most, "right") - 1]
        cut = too_long & ~prompt & (last >= shard.first_parts[record])
        reply = np.where(cut, last, reply)
        reply_start = np.where(cut, at[reply], reply_start)
        end = np.where(cut, at.take(reply + 3, mode="clip"), end)

    starts = np.stack([begin, history, reply_start], axis=1)
    lengths = np.stack([opening_end, reply_start, end], axis=1) - starts
    earlier = window.loss == "assistant" and window.examples == "conversation"
    losses = [NO_LOSS, LOSS_BY_ROLE if earlier else NO_LOSS, LOSS_BY_ROLE]
    if window.loss == "all":
        losses, has_target = [FULL_LOSS] * 3, lengths.sum(axis=1) > 1
    else:
        has_target = answered & (at.take(reply + 2, mode="clip") > at.take(reply + 1, mode="clip"))
    return Examples(
        record, starts, lengths, np.where(prompt[:, None], NO_LOSS, losses).astype(np.uint8),
        uncut=uncut, needs=uncut, too_long=too_long, fits=lengths.sum(axis=1) <= most,
        too_short=uncut < least, has_target=has_target,
    )  # fmt: skip


def _last_replies(shard: TokenShard, separators: Array, by_turn: bool) -> tuple[Array, Array]:
    """Each example's record, and the separator of its last reply, or -1 if it has none."""
    last = np.full(len(shard.records), -1)
    np.maximum.at(last, shard.record_of_part[separators], separators)
    if not by_turn:
        return np.arange(len(last)), last
    silent = np.flatnonzero(last < 0)
    record = np.concatenate([shard.record_of_part[separators], silent])
    order = np.argsort(record, kind="stable")
    return record[order], np.concatenate([separators, last[silent]])[order]
