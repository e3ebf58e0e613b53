"""The guides about building and moving data. Each is run from its page, by tests/page.py."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

from bucket import SECRET, s3_bucket
from megatron_reader import megatron_documents
from page import Page

from tests.ingest.crawls import wet
from tokenmill.inspect import verify
from tokenmill.loader import Corpus

# Model-written.
ENGLISH = (
    "the harbour was quiet that morning and people who have boats wanted to be out with their nets "
    "before rain came over hills of this small town where children walk through narrow streets "
    "because every family knows which market sells fresh bread while others would rather stay home"
)
GERMAN = (
    "der Hafen war an diesem Morgen ruhig und die Leute wollten mit ihren Netzen hinaus bevor es "
    "über den Hügeln dieser kleinen Stadt regnet wo Kinder durch enge Straßen nach Hause gehen"
)
NOTICE = "This site uses cookies, and by reading on you agree to all of them.\n"


def article(words, seed):
    draw = random.Random(seed)
    return "\n".join(" ".join(draw.sample(words.split(), 14)) + "." for _ in range(12))


def test_a_queued_sweep_is_compared_and_kept_side_by_side(project):
    page = Page("guides/sweep.md").run(until="dvc exp run --queue")
    assert project.run("git", "check-ignore", "data/mine").stdout

    code = Path("src/tokenmill/pipeline/split.py")
    sound = code.read_text()
    code.write_text(f"{sound}\nprint('the code as it was queued')\n")
    page.run(until="dvc exp run --run-all")
    code.write_text("raise SystemExit('the code of the workspace')\n")
    log = page.run(until="dvc exp show").printed
    code.write_text(sound)
    assert re.findall(r"Running stage '(\w+)", log) == ["window", "split", "export"] * 3, log
    assert log.count("the code as it was queued") == 3

    (project.export / "model.pt").write_text("mine")
    page.run()
    assert (project.export / "model.pt").exists() and verify(project.export) == []
    assert [Corpus(path).context_length for path in ("data/length-1", "data/export")] == [128, 512]
    assert "log2_tokens" in Path("dvc_plots/index.html").read_text()


def test_scaling_up_ends_with_the_same_export_in_a_clone(hub, project):
    made = Page("guides/scale-up.md").run().variables
    assert Path.cwd() != project.root and not Path("data/ingested").exists()
    assert made["corpus"].manifest == Corpus(project.export).manifest


def test_other_trainers_take_the_export(project):
    Page("guides/other-trainers.md").run()


def test_from_wet_files_in_a_bucket_to_megatrons_files(project, tmp_path):
    good = [article(ENGLISH, seed) for seed in range(30)]
    pages = {f"https://site{n % 10}.example/{n}": text for n, text in enumerate(good)}
    others = {
        "https://site0.example/de": article(GERMAN, 0),
        "https://site0.example/short": "The page that you have asked for is not here any more.",
        "https://site0.example/copy": good[0] + " Thanks.",
        "https://spam.example/": article(ENGLISH, 99),
    }
    with s3_bucket("bucket", tmp_path) as bucket:
        for name, texts in {"0": pages, "1": others}.items():
            with_notice = {url: NOTICE + text for url, text in texts.items()}
            bucket.put(f"crawl/{name}.warc.wet.gz", wet(with_notice))
        Page("guides/crawl.md").run()

    eos, sites = project.manifest["vocabulary"]["special"]["eos"], defaultdict(set)
    expected = {(*project.tokenizer.encode(text).ids, eos): n for n, text in enumerate(good)}
    for split in ("train", "valid", "test"):
        for (ids,) in megatron_documents(project.root / "out" / split):
            sites[expected.pop(tuple(ids)) % 10].add(split)
    assert not expected and all(len(splits) == 1 for splits in sites.values())
    ledger = project.manifest["ledger"]
    dropped = [ledger[stage]["web"]["dropped"] for stage in ("ingest", "clean", "assign")]
    assert [sum(counts.values()) for counts in dropped] == [1, 2, 1]
    assert dropped[1]["in language de"] == 1
    assert SECRET not in json.dumps(project.manifest) + (project.root / "dvc.lock").read_text()


def test_fill_in_the_middle_can_be_undone_to_the_code(project):
    page = Page("guides/fill-in-the-middle.md").run(until="MAPS[")
    files = {path.name: path.read_text("utf-8") for path in Path("data/raw/code").glob("*.py")}
    files |= {"copy.py": files["ingest.py"], "end.py": "END = '<eos>'\n"}
    for name, code in (files | {"markers.py": "MIDDLE = '<fim_middle>'\n"}).items():
        project.write(f"code/{name}", code)
    page.run()

    tokenizer, special = project.tokenizer, project.manifest["vocabulary"]["special"]
    markers = [special[f"fim_{name}"] for name in ("prefix", "suffix", "middle")]
    pieces, splits, reordered = defaultdict(dict), defaultdict(set), 0
    for split in ("train", "valid", "test"):
        for row in project.rows(split):
            rest, segments = row["input_ids"], (row[f"segment_{key}"] for key in ("file", "document", "length"))  # fmt: skip
            for name, document, length in zip(*segments, strict=True):
                (*ids, end), rest = rest[:length], rest[length:]
                assert end == special["eos"] and end not in ids
                if ids[0] == markers[0]:
                    suffix, middle = map(ids.index, markers[1:])
                    ids = ids[1:suffix] + ids[middle + 1 :] + ids[suffix + 1 : middle]
                    reordered += 1
                pieces[name][document] = tokenizer.decode(ids, skip_special_tokens=False)
                splits[name].add(split)
    assert {name: "".join(own[n] for n in sorted(own)) for name, own in pieces.items()} == files
    assert 0 < reordered < sum(map(len, pieces.values()))
    assert len(splits["copy.py"] | splits["ingest.py"]) == 1
