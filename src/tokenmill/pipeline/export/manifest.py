"""Describe the export, for the loader and for people."""

import shutil
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import pyarrow.parquet as pq

from tokenmill import format as fmt
from tokenmill.params import Params
from tokenmill.pipeline.export.counts import FileSummary
from tokenmill.shards.folders import VOCAB, write_json
from tokenmill.shards.outputs import Assigned, Frame, Vocab
from tokenmill.shards.vocab import TEMPLATE_FILE, TOKENIZER_FILE, TOKENIZER_FOLDER

Files = list[tuple[fmt.File, FileSummary]]


def write_tokenizer(export: Path, frames: dict[str, Frame]) -> None:
    """Add the first chat template that was used, so that prompts are later rendered alike."""
    (export / fmt.TOKENIZER).mkdir(parents=True, exist_ok=True)
    for file in TOKENIZER_FOLDER.iterdir():
        shutil.copyfile(file, export / fmt.TOKENIZER / file.name)
    chat = next((frame.chat for frame in frames.values() if frame.chat), None)
    if chat and not chat.tool_template:  # named ones are in the config, which this file would hide
        (export / fmt.TOKENIZER / TEMPLATE_FILE).write_bytes(chat.template.encode())


def describe(
    export: Path,
    params: Params,
    output: Assigned,
    frames: dict[str, Frame],
    kept: dict[str, fmt.KeptColumn],
    files: Files,
) -> fmt.Manifest:
    vocab = Vocab.read(VOCAB)
    tokenizer = sorted((export / fmt.TOKENIZER).iterdir())
    digests = {file.name: fmt.digest(file.read_bytes()) for file in tokenizer}
    pad_id = vocab.special.get("pad", vocab.special.get("eos", 0))
    manifest = fmt.Manifest(
        context_length=params.window.context_length,
        vocabulary=fmt.Vocabulary(
            vocab.size, vocab.dtype, pad_id, vocab.special, digests[TOKENIZER_FILE]
        ),
        sources={
            name: _source(params, name, assignment.method, frames[name], files)
            for name, assignment in output.assignments.items()
        },
        kept=kept,
        params=_portable(params),
        ledger=msgspec.to_builtins(output.ledger),
        tokenizer_files=digests,
        files=[file for file, _ in files],
    )
    return msgspec.structs.replace(manifest, fingerprint=manifest.own_fingerprint())


def write_manifest(export: Path, manifest: fmt.Manifest) -> None:
    """The manifest comes last, and in one step, because an export opens as soon as it has one."""
    for split in set(fmt.SPLITS) - {file.split for file in manifest.files}:
        # DVC needs each of its outputs to exist, and warns about an empty folder.
        (export / split).mkdir(exist_ok=True)
        (export / split / ".empty").touch()
    columns = pq.read_schema(export / manifest.files[0].path).names
    (export / fmt.CARD).write_bytes(_card(manifest, columns).encode())
    draft = export / f"{fmt.MANIFEST}.draft"
    write_json(draft, manifest)
    draft.replace(export / fmt.MANIFEST)


def _source(params: Params, name: str, split_by: str, frame: Frame, files: Files) -> fmt.Source:
    source, window, mode = params.sources[name], params.window.of(name), params.mode(name)
    stride = window.step if mode in fmt.SLIDING else window.context_length
    lead_in = mode == "slide" and window.lead_in
    files = [(file, summary) for file, summary in files if file.source == name]
    splits = {
        split: _total(own)
        for split in fmt.SPLITS
        if (own := [summary for file, summary in files if file.split == split])
    }
    if frame.joined:  # the loss is taken on a kept label, and on no token
        splits = {split: msgspec.structs.replace(own, targets=0) for split, own in splits.items()}
    content = [(file.split, summary.identity) for file, summary in files]
    identity = fmt.fingerprint([source.kind, mode, window.context_length, stride, lead_in, content])
    return fmt.Source(
        source.kind, mode, stride, lead_in, list(source.keep), split_by, splits, identity,
        branches=list(source.traits.branches), joined=frame.joined, token_types=frame.token_types,
    )  # fmt: skip


def _total(files: list[FileSummary]) -> fmt.Counts:
    shared = sum(a.edge_documents[1] == b.edge_documents[0] for a, b in pairwise(files))
    counts = [file.counts for file in files]
    return fmt.Counts(
        documents=sum(c.documents for c in counts) - shared,
        windows=sum(c.windows for c in counts),
        tokens=sum(c.tokens for c in counts),
        targets=sum(c.targets for c in counts),
        longest=max(c.longest for c in counts),
    )


def _portable(params: Params) -> dict[str, Any]:
    """The params that shape the export, with nothing of the machine that built it."""
    values = msgspec.to_builtins(params, order="sorted")
    for section in ("run", "downloads"):  # a URL may hold a secret
        del values[section]
    places = [(source, "path") for source in values["sources"].values()]
    for section, key in [*places, (values["vocab"], "name"), (values["tokenize"], "template")]:
        path = PureWindowsPath(section[key] or "")  # which takes either kind of slash
        if path.anchor:
            section[key] = None
    return values


def _card(manifest: fmt.Manifest, columns: list[str]) -> str:
    """`datasets` needs the empty splits left out, and the fingerprint to see a rebuild."""
    present = [split for split in fmt.SPLITS if any(f.split == split for f in manifest.files)]
    lines = ["---", "configs:", "- config_name: default"]
    lines += [f"  description: tokenmill export {manifest.fingerprint}", "  data_files:"]
    lines += [f"  - {{split: {split}, path: {split}/*.parquet}}" for split in present]
    lines += [
        "---",
        "# Token windows",
        "",
        f"Built by tokenmill: context length {manifest.context_length}, "
        f"{manifest.vocabulary.size:,} tokens in the vocabulary. "
        "`tokenmill.loader.Corpus` opens this folder, and manifest.json has its params and ledger.",
        "",
        "| source | kind | mode | split | documents | windows | tokens |",
        "|---|---|---|---|--:|--:|--:|",
    ]
    lines += [
        f"| {name} | {s.kind} | {s.mode} | {split} "
        f"| {c.documents:,} | {c.windows:,} | {c.tokens:,} |"
        for name, s in manifest.sources.items()
        for split, c in s.splits.items()
    ]
    lines += ["", "| column | holds |", "|---|---|"]
    lines += [f"| `{name}` | {what} |" for name, what in fmt.ROW_COLUMNS.items()]
    lines += [
        f"| `{name}` | for each segment, {what} |" for name, what in fmt.SEGMENT_COLUMNS.items()
    ]
    lines += [
        f"| `{name}` | {what} |" for name, what in fmt.TRAINER_COLUMNS.items() if name in columns
    ]
    return "\n".join(lines) + "\n"
