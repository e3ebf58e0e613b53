"""The usual collator for T5's span corruption, written out after transformers' run_t5_mlm_flax.py.

No library ships it. As there, each row's noise is drawn by itself, and the batch is then rewritten.
"""

import numpy as np


def random_lengths(total, parts):
    opens_part = np.arange(total - 1) < parts - 1
    np.random.shuffle(opens_part)
    return np.unique(np.cumsum(np.pad(opens_part, (1, 0))), return_counts=True)[1]


def noise_mask(length, density, mean_span):
    noise = min(max(int(np.round(length * density)), 1), length - 1)
    spans = max(int(np.round(noise / mean_span)), 1)
    noisy = random_lengths(noise, spans)
    runs = np.stack([random_lengths(length - noise, spans), noisy], axis=1)
    opens_run = np.zeros(length, np.int8)
    opens_run[np.cumsum(runs)[:-1]] = 1
    return np.cumsum(opens_run) % 2 == 1


def without(ids, mask, first_sentinel, eos):
    """Put one sentinel in the place of each masked run."""
    opens = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    ids = np.where(opens, first_sentinel + 1 - np.cumsum(opens, axis=1), ids)
    rows = ids[opens | ~mask].reshape(len(ids), -1)
    return np.concatenate([rows, np.full((len(ids), 1), eos)], axis=1)


def collate(rows, first_sentinel, eos, density=0.15, mean_span=3.0):
    ids = np.array(rows)
    mask = np.array([noise_mask(ids.shape[1], density, mean_span) for _ in ids])
    return {
        "input_ids": without(ids, mask, first_sentinel, eos),
        "labels": without(ids, ~mask, first_sentinel, eos),
    }
