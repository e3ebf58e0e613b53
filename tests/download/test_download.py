import gzip
import hashlib
import io
import json
import threading
import time
import zlib
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.ingest.writers import tarred, zipped
from tokenmill.errors import InputError

TEXT = b"one two three\n" * 10_000
SHA256 = hashlib.sha256(TEXT).hexdigest()
PACKED = gzip.compress(TEXT)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        if isinstance(fault, tuple):
            return self.answer(*fault)
        resumed = self.headers["If-Range"] == server.sent.get("ETag", "")
        start, size = int(self.headers["Range"][6:-1]) if resumed else 0, len(server.body)
        body, headers = server.body[start:], {"Content-Length": size - start}
        if resumed:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        sent = body[: len(body) // 2] if fault == "cut" else body
        self.answer(206 if resumed else 200, server.sent | headers, sent)

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.sent, server.ranges = TEXT, [], {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_file_lands_under_its_name_and_its_checksum_is_offered(download, server):
    assert download(url=f"{server.url}/x/my%20book.txt?raw=1") == {"d/my book.txt": TEXT}
    assert f"`sha256: {SHA256}`" in download.said


def test_a_wrong_checksum_leaves_nothing(download, server, project):
    with pytest.raises(InputError, match=f"downloads.d: the file's sha256 is {SHA256}"):
        download(url=f"{server.url}/a.txt", sha256="a" * 64)
    assert not list((project.root / "data/downloads").iterdir())


@pytest.mark.parametrize("tagged", [True, False])
def test_failures_that_may_pass_are_retried_and_a_cut_transfer_goes_on(download, server, tagged):
    server.faults, server.sent = [503, "cut"], {"ETag": '"v1"'} if tagged else {}
    assert download(url=f"{server.url}/a.txt", sha256=SHA256.upper()) == {"d/a.txt": TEXT}
    assert len(server.ranges) == 3
    assert bool(server.ranges[-1]) == tagged


def test_retries_end_and_a_missing_file_gets_none(download, server):
    server.faults = [404]
    with pytest.raises(InputError, match="404 Not Found; check `url`"):
        download(url=f"{server.url}/a.txt")
    server.faults = ["cut"] * 3
    with pytest.raises(InputError, match="in 2 tries"):
        download(url=f"{server.url}/a.txt", retries=1)
    assert len(server.ranges) == 3


def test_compression_in_transit_is_undone_but_a_gz_file_stays_as_published(download, server):
    server.body, server.sent = gzip.compress(TEXT), {"Content-Encoding": "gzip"}
    assert download(url=f"{server.url}/a.txt") == {"d/a.txt": TEXT}
    assert download(url=f"{server.url}/a.txt.gz") == {"d/a.txt.gz": server.body}


@pytest.mark.parametrize(
    ("name", "encoding", "sent", "saved"),
    [
        ("a.txt", "deflate", zlib.compress(TEXT), TEXT),
        ("a.txt", "zstd", pa.compress(TEXT, "zstd", asbytes=True), TEXT),
        ("a.txt.zst", "GZIP", gzip.compress(b"zstd bytes"), b"zstd bytes"),
        ("a.txt.gz", "gzip", gzip.compress(PACKED), PACKED),
        ("a.txt", "utf-8", TEXT, TEXT),
    ],
    ids=["deflate", "zstd", "another codec", "twice", "a wrong label"],
)
def test_any_content_encoding_gives_the_published_file(
    download, server, name, encoding, sent, saved
):
    server.body, server.sent = sent, {"Content-Encoding": encoding}
    pin = {"sha256": SHA256} if encoding == "utf-8" else {}
    assert download(url=f"{server.url}/{name}", **pin) == {f"d/{name}": saved}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((206, {"Content-Range": "bytes 0-2/9"}, b"one"), "sends 3 of 9 bytes, in 2 tries"),
        ((206, {"Content-Range": "bytes 6-8/9"}, b"one"), "a part of the file that we did not ask"),
        ((206, {}, b"one"), "a part of the file that we did not ask"),
        ((202, {}), "answers 202 Accepted, in 2 tries"),
        ((204, {}), "answers 204 No Content; check `url`"),
        ((200, {}), "an empty file"),
        ((200, {"Content-Encoding": "gzip"}, PACKED[:-20]), "sent as gzip, cannot be unpacked"),
        ((200, {"Content-Encoding": "compress"}, TEXT), f"'compress'; if .* `sha256: {SHA256}`"),
        ((429, {"Retry-After": 7200}), "asks us to wait 120 minutes"),
    ],
)  # fmt: skip
def test_an_answer_that_is_not_the_whole_file_is_an_error(
    download, server, project, answer, message
):
    server.faults = [answer] * 2
    with pytest.raises(InputError, match=message):
        download(url=f"{server.url}/a.txt", retries=1)
    assert not list((project.root / "data/downloads").iterdir())


def test_a_part_is_completed_and_the_server_says_how_long_to_wait(download, server, monkeypatch):
    waits, server.sent = [], {"ETag": '"v1"'}
    monkeypatch.setattr(
        "tokenmill.pipeline.download.retries.time", SimpleNamespace(sleep=waits.append)
    )
    server.faults = [
        (429, {"Retry-After": 7}),
        (503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)}),
        (202, {"Retry-After": "soon"}),
        (206, server.sent | {"Content-Range": f"bytes 0-2/{len(TEXT)}"}, TEXT[:3]),
    ]
    assert download(url=f"{server.url}/a.txt") == {"d/a.txt": TEXT}
    assert waits == [7, pytest.approx(550, abs=50), 0, 0]
    assert server.ranges[-1] == "bytes=3-"


def test_a_web_page_is_not_taken_for_the_file_that_it_shows(download, server):
    server.sent = {"Content-Type": "text/html; charset=utf-8"}
    with pytest.raises(InputError, match=r"a web page, not a\.txt"):
        download(url=f"{server.url}/blob/main/a.txt")


def test_archives_are_unpacked(download, server):
    for name, server.body in (
        ("a.zip", zipped({"x/a.txt": "a"})),
        ("a.tgz", gzip.compress(tarred({"./x/a.txt": b"a"}))),
    ):
        assert download(url=f"{server.url}/get", name=name) == {"d/x/a.txt": b"a"}
    assert download(url=f"{server.url}/a.tgz", unpack=False) == {"d/a.tgz": server.body}


def test_an_archive_cannot_write_outside_its_folder(download, server, project):
    outside = project.root / "out.txt"
    for name in ("../../../out.txt", "x\\..\\..\\..\\..\\out.txt", str(outside)):
        server.body = gzip.compress(tarred({name: b"a"}))
        with pytest.raises(InputError, match="outside its folder"):
            download(url=f"{server.url}/a.tgz")
    server.body = gzip.compress(tarred({"link": str(project.root), "link/out.txt": b"a"}))
    assert download(url=f"{server.url}/a.tgz") == {"d/link/out.txt": b"a"}
    assert not outside.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "either `url` or `hub`"), ({"url": "books.txt"}, "start it with https"),
     ({"hub": "a/b", "sha256": "a" * 64}, "goes with `url` only"),
     ({"hub": "a/b", "splits": {"validation": "dev"}}, "did you mean 'valid'")],
)  # fmt: skip
def test_mistakes_in_a_download_are_named(download, settings, message):
    with pytest.raises(InputError, match=message):
        download(**settings)


def test_a_dataset_streams_its_first_rows_under_our_split_names(download, project, monkeypatch):
    # `datasets` takes a folder that is laid out as a Hub repository in place of a name.
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.root / "cache")
    names = ["train_sft", "validation"]
    files = [{"split": name, "path": f"{name}.jsonl"} for name in names]
    card = json.dumps({"configs": [{"config_name": "small", "data_files": files}]})
    project.write("repo/README.md", f"---\n{card}\n---\n")
    for name in names:
        project.write(f"repo/{name}.jsonl", [f"{name} {n}" for n in range(5)])
    hub = {"hub": "data/raw/repo", "config": "small"}

    got = download(**hub, splits={"train": "train_sft"}, rows=2)
    assert list(got) == ["d/train/00000.parquet"]
    rows = pq.read_table(io.BytesIO(got["d/train/00000.parquet"])).to_pydict()
    assert rows == {"text": ["train_sft 0", "train_sft 1"]}
    assert sorted(download(**hub)) == ["d/train_sft/00000.parquet", "d/valid/00000.parquet"]
    assert project.build(until="ingest").said[0].startswith("ingest s: kept 10 of 10")
    with pytest.raises(InputError, match="did you mean 'train_sft'"):
        download(**hub, splits={"train": "train"})
    with pytest.raises(InputError, match="cannot be fetched"):
        download(**hub | {"config": "large"})


def test_editing_other_params_never_downloads_again(project, server):
    project.set(
        downloads={"d": {"url": f"{server.url}/a.txt", "sha256": SHA256}},
        sources={"s": {"path": "data/downloads/d"}},
    ).with_dvc()
    for shard_bytes in (100_000, 200_000):
        project.set(sources={"s": {"path": "data/downloads/d", "shard_bytes": shard_bytes}})
        said = project.run("dvc", "repro", "ingest@s", env={"no_proxy": "127.0.0.1"}).stdout
        assert "ingest s: kept 1 of 1 document; 1 file\n" in said
    assert len(server.ranges) == 1

    for name in ("windows.py", "pipeline/hashing/minhash.py"):
        (project.root / "src/tokenmill" / name).write_text("# edited")
    assert "up to date" in project.run("dvc", "status", "download", "ingest").stdout

    (project.root / "data/downloads/d/a.txt").write_bytes(TEXT.upper())
    damaged = project.run("dvc", "repro", "--single-item", "ingest@s", check=False)
    assert "data/downloads/d/a.txt is damaged" in damaged.stderr
