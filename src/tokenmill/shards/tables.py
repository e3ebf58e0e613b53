"""Store a table as one Arrow file."""

import sys
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from tokenmill.arrays import Array, numbers


def write_table(path: Path, table: pa.Table, *, compressed: bool = True) -> None:
    """Compression pays for itself, since DVC hashes and copies every byte of a stage's output.

    A scratch file that many jobs read is better left uncompressed: they then share its memory.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression="zstd" if compressed else None, use_threads=False)
    with pa.OSFile(str(path), "wb") as file:  # noqa: SIM117
        with pa.ipc.new_file(file, table.schema, options=options) as writer:
            writer.write_table(table.combine_chunks())


def read_table(path: Path, columns: Iterable[str] | None = None) -> pa.Table:
    """Read all columns, or only these, in the file's order. The others are not decompressed."""
    with pa.memory_map(str(path)) as file:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if columns is not None:
            options.included_fields = list(map(column_names(path).index, columns))
        return pa.ipc.open_file(file, options=options).read_all()


def read_column(path: Path, name: str) -> Array:
    """Read one column of numbers."""
    return numbers(read_table(path, [name])[name])


def column_names(path: Path) -> list[str]:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).schema.names


class _NoPandas:
    """An import hook under which pandas looks absent."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


# pyarrow looks for pandas once, to make its first array. That import would double the start-up
# of each stage. `to_pandas` looks again, and still works.
sys.meta_path.insert(0, _NoPandas)
pa.array([])
sys.meta_path.remove(_NoPandas)
