"""The stream, and exports that are damaged or change under a run."""

import functools
import http.server
import itertools
import json
import logging
import multiprocessing
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import NO_HOLDOUT, chat

from tokenmill.loader import IGNORE, Corpus, ExportError
from tokenmill.loader.storage import pages, rows
from tokenmill.loader.storage.store import DrawnWindows


def contents(loader):
    return [batch["labels"].tolist() for batch in loader]


def opened(path, **options):
    return contents(Corpus(path, **options).loader("train", 16))


@pytest.fixture
def copy(mixed, tmp_path):
    return shutil.copytree(mixed.export.url, tmp_path / "copy")


def test_every_stored_token_but_the_first_is_a_target_once(text):
    stored = [i for row in text.to_pandas("train")["input_ids"] for i in row[1:]]
    assert len(stored) == text.manifest.sources["text"].splits["train"].targets
    for streaming in (False, True):
        loader = text.loader("train", 7, "shifted", shuffle=False, streaming=streaming)
        assert [i for _, y in loader for i in y[y != IGNORE].tolist()] == stored


def test_a_window_is_found_in_its_file(mixed):
    window = mixed.locate("train", 50, source="mid")
    table = pq.ParquetFile(f"{mixed.export.url}/{window.file.path}").read_row_group(
        window.row_group
    )
    ids = table["input_ids"][window.row].as_py()[window.start : window.stop]
    assert ids == mixed.dataset("train", source="mid")[50]["input_ids"].tolist()


def test_opening_and_tracing_import_no_heavy_library(mixed):
    code = (
        "import sys; from tokenmill.loader import Corpus; c = Corpus(sys.argv[1])\n"
        "c.locate('train', 3); assert 'torch' not in sys.modules\n"
        "list(c.loader('train', 8)); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, mixed.export.url], text=True)
    ours = {name for name in modules.split() if re.match(r"tokenmill\.(?!loader)", name)}
    assert ours == {f"tokenmill.{name}" for name in ("format", "arrays", "windows", "errors")}
    assert not {"pandas", "dvc"} & set(modules.split())


def test_a_stream_reads_each_row_group_once_and_holds_few(mixed, small_blocks, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_WINDOWS", 4)
    loader = mixed.loader("train", 4, source="big", streaming=True, lanes=1)
    store, reads, read = loader.dataset.batcher.store, [], mixed.export.read_row_group

    def counted(file, number, *rest):
        reads.append((file.path, number))
        return read(file, number, *rest)

    monkeypatch.setattr(mixed.export, "read_row_group", counted)
    held = [len(store._used | store._prefetched) for _ in loader]
    most = 3 * 3  # two blocks of three row groups, and a little that is prefetched
    assert held[0] <= 4 and max(held) <= most < len(reads) == len(set(reads))


@pytest.mark.parametrize("options", [{"weights": {"long": 1, "short": 0}}, {"shuffle": False}])
def test_a_stream_holds_a_whole_pool_of_windows_longer_than_the_mean(
    lines, small_blocks, monkeypatch, options
):
    monkeypatch.setattr("tokenmill.pipeline.export.shard.ROW_GROUP_TOKENS", 900)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_WINDOWS", 1000)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_TOKENS", 1000)
    corpus = lines(400, long=["a" * (200 + n * 37 % 100) for n in range(100)], short=["b"] * 5000)
    loader = corpus.loader("train", 2, by_length=True, streaming=True, **options)
    reads, read = [], corpus.export.read_row_group
    monkeypatch.setattr(corpus.export, "read_row_group", lambda *a: reads.append(a) or read(*a))
    list(itertools.islice(loader, 40))
    reads = [arguments for arguments in reads if arguments[-1] is not None]  # those with tokens
    assert len(reads) == len({(file.path, number) for file, number, *_ in reads}) > 20


def test_a_stream_leaves_alone_what_a_batch_still_needs(mixed, small_blocks):
    dataset = mixed.loader("train", source="big", streaming=True).dataset
    # The large steps are too large to be gathered together.
    steps = DrawnWindows(np.arange(12000) % 3), np.array([1, 5999, 1, 5999])
    cached = mixed.loader("train", source="big").dataset
    expected = [batch["input_ids"].tolist() for batch in cached.batches(*steps)]
    batches = dataset.batches(*steps)
    found = [next(batches)["input_ids"].tolist()]
    for window in range(len(dataset)):  # every other row group comes and goes meanwhile
        assert dataset[window]["input_ids"].tolist() == cached[window]["input_ids"].tolist()
    assert found + [batch["input_ids"].tolist() for batch in batches] == expected


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
@pytest.mark.parametrize("lengths", [[1], [3, 1, 2], [700] * 40 + [1] * 5000])
def test_pages_give_the_ids_that_pyarrow_wrote(version, dtype, lengths):
    ids = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=sum(lengths), dtype=dtype)
    table = pa.table({"input_ids": np.split(ids, np.cumsum(lengths)[:-1])})
    pq.write_table(
        table, out := pa.BufferOutputStream(), compression="zstd", use_dictionary=False,
        column_encoding="BYTE_STREAM_SPLIT", data_page_version=version, data_page_size=9000,
    )  # fmt: skip
    file, found = out.getvalue().to_pybytes(), np.zeros_like(ids)
    chunk = pq.read_metadata(pa.BufferReader(file)).row_group(0).column(0)
    pages.read_ids(file, chunk.data_page_offset, found)
    assert found.tolist() == ids.tolist()


def test_no_damaged_byte_changes_a_streamed_batch(lines):
    corpus = lines(text=["one two", "four"])
    path, expected = (
        Path(corpus.export.url, corpus.manifest.files[0].path),
        opened(corpus.export.url),
    )
    sound, refused = path.read_bytes(), 0
    for place, flip in zip(range(len(sound)), itertools.cycle((1, 2, 0x80))):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ flip]) + sound[place + 1 :])
        try:
            assert contents(corpus.loader("train", 16, streaming=True)) == expected
        except ExportError:
            refused += 1
    assert refused > 200


def test_no_damaged_byte_changes_what_is_read_without_tokens(project):
    project.source(
        "chats.jsonl", [chat("one", "two"), chat("three", "four", "five", "six")], kind="chat"
    )
    project.build(vocab={"type": "byte"}, tokenize={"template": "plain"}, split=NO_HOLDOUT)
    corpus = Corpus(project.export)
    split, path = corpus.dataset("train").view.split, project.export / corpus.manifest.files[0].path

    def read():
        index, flags = rows.read_group(split, 0, 0, None, with_flags=True)
        return index.rows.tolist(), index.first_windows.tolist(), flags.tolist()

    sound, expected, refused = path.read_bytes(), read(), 0
    for place, flip in itertools.product(range(corpus.manifest.files[0].parts[0][0]), (1, 2, 8)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ flip]) + sound[place + 1 :])
        try:
            assert read() == expected
        except ExportError:
            refused += 1
    assert refused > 200


def test_a_rebuild_never_reaches_a_running_loader(lines):
    corpus = lines(text=["aa", "bb"])
    cached, stream = corpus.loader("train"), corpus.loader("train", streaming=True)
    before = contents(corpus.loader("train"))
    lines(text=["aa", "bc"])
    assert contents(cached) == before
    with pytest.raises(ExportError, match="rebuilt or removed while in use"):
        contents(stream)
    with pytest.raises(ExportError, match="rebuilt or removed while in use"):
        corpus.loader("train", keep_apart=True)


@pytest.mark.parametrize("old_manifest", [False, True])
def test_a_stream_notices_a_rebuild_that_changes_labels_only(project, old_manifest):
    def build(*labels):
        rows = [{"text": "ab"[n], "label": label} for n, label in enumerate(labels)]
        project.source("rows.jsonl", rows, keep=["label"])
        return project.build(vocab={"type": "byte"}, split=NO_HOLDOUT).export

    stream = Corpus(build(0, 1)).loader("train", streaming=True)
    manifest = (project.export / "manifest.json").read_bytes()
    build(1, 0)
    if old_manifest:  # as a copy that is under way leaves it
        (project.export / "manifest.json").write_bytes(manifest)
    with pytest.raises(
        ExportError, match="partly copied" if old_manifest else "rebuilt or removed"
    ):
        contents(stream)


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def first_file(folder):
    return min(folder.glob("train/*.parquet"))


def flip_a_token(folder):
    data = bytearray(first_file(folder).read_bytes())
    chunk = pq.read_metadata(first_file(folder)).row_group(0).column(0)
    data[chunk.data_page_offset + chunk.total_compressed_size - 40] ^= 1
    first_file(folder).write_bytes(data)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder: (folder / "manifest.json").unlink(), "no manifest.json"),
        (lambda folder: os.truncate(folder / "manifest.json", 99), "cannot be read"),
        (lambda folder: edit_manifest(folder, format_version=99, files=0), "format version 99"),
        (lambda folder: edit_manifest(folder, context_length=9), "its own fingerprint"),
        (lambda folder: (path := folder / "manifest.json").unlink() or path.mkdir(), "your access"),
        (lambda folder: first_file(folder).unlink(), "parquet is missing"),
        (lambda folder: os.truncate(first_file(folder), 99), "has 99 bytes"),
        (lambda folder: (folder / "tokenizer/tokenizer.json").write_text("{}"), "its digest"),
        (flip_a_token, "damaged"),
    ],
)
def test_a_harmed_export_is_refused_with_the_cause(copy, tmp_path, harm, cause, streaming):
    harm(copy)
    with pytest.raises(ExportError, match=cause):
        contents(Corpus(copy, cache_dir=tmp_path).loader("train", 16, streaming=streaming))


def test_a_stream_goes_on_once_a_missing_file_is_back(copy, mixed, small_blocks):
    loader, file = Corpus(copy).loader("train", 16, streaming=True), first_file(copy)
    away = file.rename(copy / "away")
    with pytest.raises(ExportError, match="is missing"):
        contents(loader)
    away.rename(file)
    loader.set_epoch(0)
    assert contents(loader) == contents(mixed.loader("train", 16, streaming=True))


def test_a_stream_may_be_forked_while_it_reads(mixed, monkeypatch):
    loader, parent, read = (
        mixed.loader("train", 16, streaming=True),
        os.getpid(),
        mixed.export.read_row_group,
    )
    forked = threading.Event()
    monkeypatch.setattr(
        mixed.export,
        "read_row_group",
        lambda *a: (os.getpid() != parent or forked.wait()) and read(*a),
    )
    batcher = loader.dataset.batcher
    batcher.stream.prefetch(batcher.row_groups(np.arange(len(loader.dataset))))
    process = multiprocessing.get_context("fork").Process(
        target=contents, args=[loader], daemon=True
    )
    process.start()
    forked.set()
    process.join(60)
    assert process.exitcode == 0


def test_an_export_streams_from_inside_a_zip(mixed, tmp_path):
    archive = shutil.make_archive(tmp_path / "export", "zip", mixed.export.url)
    loader = Corpus(f"zip://::{archive}").loader("valid", 9, streaming=True)
    assert contents(loader) == contents(mixed.loader("valid", 9))


def test_an_export_may_lie_anywhere(copy, mixed, monkeypatch):
    monkeypatch.chdir(copy.rename(copy.with_name("my [export] é*")).parent)
    loader = Corpus("my [export] é*").loader("valid", 9, streaming=True)
    monkeypatch.chdir(copy.parent.parent)
    assert contents(loader) == contents(mixed.loader("valid", 9))


@pytest.fixture
def server(mixed, monkeypatch):
    """Serves `mixed` on loopback. It answers the next `failures` requests with an error."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if server.failures:
                server.failures -= 1
                return self.send_error(503)
            if not (asked and server.ranges):
                return super().do_GET()
            data = Path(self.translate_path(self.path)).read_bytes()
            self.send_response(206)
            self.end_headers()
            self.wfile.write(data[int(asked[1]) : int(asked[2]) + 1])

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("tokenmill.loader.storage.export.RETRY_SECONDS", (0, 0))
    handler = functools.partial(Handler, directory=mixed.export.url)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.failures, server.ranges = 0, True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("cache", ["", "simplecache::", "filecache::"])
def test_an_export_streams_over_http(mixed, server, cache):
    loader = Corpus(cache + server.url).loader("train", 16, streaming=True)
    assert contents(loader) == contents(mixed.loader("train", 16, streaming=True))


def test_a_stream_outlasts_a_failed_request_and_names_a_server_that_stays_down(mixed, server):
    corpus, expected = Corpus(server.url), contents(mixed.loader("valid", 9))
    server.failures = 2
    assert contents(corpus.loader("valid", 9, streaming=True)) == expected
    loader, server.failures = corpus.loader("valid", 9, streaming=True), 1000
    with pytest.raises(ExportError, match=r"cannot be read \(503.*the server"):
        contents(loader)
    server.failures = 0
    assert contents(loader) == expected
    server.ranges = False
    with pytest.raises(ExportError, match="only whole files"):
        contents(corpus.loader("valid", 9, streaming=True))


def test_streaming_from_an_s3_server(text, monkeypatch, tmp_path):
    import fsspec
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint}
        bucket = fsspec.filesystem("s3", **options)
        bucket.mkdir("corpora")
        bucket.put(text.export.url, "corpora/export", recursive=True)

        corpus = Corpus(
            "s3://corpora/export", storage_options=options, cache_dir=tmp_path / "cache"
        )
        expected = contents(text.loader("train", 32))
        assert contents(corpus.loader("train", 32, streaming=True)) == expected
        assert contents(corpus.loader("train", 32, streaming=True, num_workers=1)) == expected
        assert not (tmp_path / "cache").exists()
        assert contents(corpus.loader("train", 32)) == expected
    finally:
        server.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="reads private memory as Linux reports it")
def test_a_million_short_rows_take_no_private_memory(project):
    project.source("rows.txt", "".join(f"{n}\n" for n in range(1_000_000)))
    project.build(
        clean={"unit": "line"},
        vocab={"type": "byte"},
        window={"mode": "single", "context_length": 8},
        split=NO_HOLDOUT,
    )
    corpus = Corpus(project.export)
    assert len(pickle.dumps(corpus.loader("train").dataset)) < 20_000
    # In a new process, whose heap has no free memory from earlier tests for growth to hide in.
    script = Path(__file__).with_name("private_memory.py")
    growth = json.loads(subprocess.check_output([sys.executable, script, project.export]))
    assert len(growth) == 3 and max(growth) < 8e6
