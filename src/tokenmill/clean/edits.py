"""Changes to the text. Each returns its very argument when it can tell that nothing changes."""

import unicodedata
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.base.arrays import utf8
from tokenmill.base.params import Clean

BLOCK_BYTES = 1 << 17


def edit(texts: pa.StringArray, clean: Clean) -> pa.StringArray:
    if (utf8(texts)[0] == ord("\r")).any():
        texts = pc.replace_substring(texts, "\r\n", "\n")
    return texts if clean.normalize == "none" else normalize(texts, clean.normalize)


def normalize(texts: pa.StringArray, form: Any) -> pa.StringArray:
    offsets = utf8(texts)[1]
    cuts = np.unique([*np.searchsorted(offsets, range(0, offsets[-1], BLOCK_BYTES)), len(texts)])
    blocks = [texts[low:high] for low, high in pairwise(cuts)]
    wrong = [n for n, block in enumerate(blocks) if not _is_normal(block, form)]
    for n in wrong:
        normal = [unicodedata.normalize(form, text) for text in blocks[n].to_pylist()]
        blocks[n] = pa.array(normal, pa.string())
    return pa.concat_arrays(blocks) if wrong else texts


def _is_normal(texts: pa.StringArray, form: Any) -> bool:
    # ASCII is normal, and can only combine with what follows it: the rest need not be decoded.
    data = utf8(texts)[0]
    matters = data >= 0x80
    matters[:-1] |= data[1:] >= 0x80
    return unicodedata.is_normalized(form, str(data[matters], "utf-8"))
