"""Take ids straight from their Parquet pages.

pyarrow works out two list levels for each id and widens it to four bytes, which takes longer than
decompressing it. The loader needs no lists: the segments' lengths say where each row ends.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from tokenmill.arrays import Array


def _thrift_spec(**fields: tuple[int, int, Any]) -> tuple[Any, ...]:
    """The table by which thrift reads a struct, given each field's number, type and inner spec."""
    rows = {n: (n, kind, name, inner, None) for name, (n, kind, inner) in fields.items()}
    return tuple(map(rows.get, range(max(rows) + 1)))


@dataclass
class _DataPageHeader(TBase):
    """These classes have the fields of parquet.thrift that are needed. The others are skipped."""

    values: int = 0
    definition_bytes: int = 0  # version 1 compresses the levels with the values, and has no sizes
    repetition_bytes: int = 0
    is_compressed: bool = True
    thrift_spec = _thrift_spec(values=(1, TType.I32, None))


class _DataPageHeaderV2(_DataPageHeader):
    thrift_spec = _thrift_spec(
        values=(1, TType.I32, None),
        definition_bytes=(5, TType.I32, None),
        repetition_bytes=(6, TType.I32, None),
        is_compressed=(7, TType.BOOL, None),
    )


@dataclass
class _PageHeader(TBase):
    size: int = 0
    stored_size: int = 0
    version_1: _DataPageHeader = field(default_factory=_DataPageHeader)
    version_2: _DataPageHeader | None = None
    thrift_spec = _thrift_spec(
        size=(2, TType.I32, None),
        stored_size=(3, TType.I32, None),
        version_1=(5, TType.STRUCT, [_DataPageHeader, _DataPageHeader.thrift_spec]),
        version_2=(8, TType.STRUCT, [_DataPageHeaderV2, _DataPageHeaderV2.thrift_spec]),
    )


def read_ids(data: bytes, start: int, ids: Array) -> None:
    """Fill `ids` from the pages at `start`, which must be undamaged."""
    while len(ids):
        planes, start = _read_page(data, start)
        own, ids = ids[: planes.shape[1]], ids[planes.shape[1] :]
        high, *lower = planes[: own.itemsize][::-1]
        for plane in lower:
            high = np.multiply(high, 256, out=own, dtype=own.dtype)  # quicker than a shift
            own += plane
        if not lower:
            own[:] = high


def _read_page(data: bytes, start: int) -> tuple[Array, int]:
    """A page's ids, and where it ends.

    The ids are as BYTE_STREAM_SPLIT stores them: a row of their lowest bytes, then the next.
    """
    header, reader = _PageHeader(), TMemoryBuffer(data, start)
    header.read(TCompactProtocolAccelerated(reader))
    page, start = header.version_2 or header.version_1, reader.cstringio_buf.tell()
    levels, end = page.definition_bytes + page.repetition_bytes, start + header.stored_size
    body = memoryview(data)[start + levels : end]
    if page.is_compressed:
        # As bytes, because Arrow's allocator would keep several megabytes for each thread.
        body = pa.decompress(body, header.size - levels, "zstd", asbytes=True)
    return np.frombuffer(body, np.uint8)[-4 * page.values :].reshape(4, page.values), end
