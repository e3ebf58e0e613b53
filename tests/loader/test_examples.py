"""The scripts in examples/, run as a user would, and other runs on several real processes."""

import json
import math
import re
import socket
import sys
from pathlib import Path

import pytest
from project import ROOT, prose

from tests.loader.runs import ranks
from tokenmill.loader import Corpus

WATCHED = Path(__file__).with_name("watched.py")
ON_THIS_MACHINE = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "MASTER_ADDR": "127.0.0.1"}
ON_THIS_MACHINE["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"


def losses(output):
    return [float(loss) for loss in re.findall(r"validation loss ([\d.]+)", output)]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_watched(project, example, processes, *words, die_at=-1):
    """What the example printed, and the labels that each rank trained on."""
    port = free_port()
    command = ["torchrun", f"--nproc-per-node={processes}", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", WATCHED]
    if example == "train_lightning":
        command = [sys.executable, WATCHED, f"--devices={processes}"]
    env = ON_THIS_MACHINE | {"EXAMPLE": example, "DIE_AT": str(die_at), "MASTER_PORT": port}
    done = project.run(*command, *words, env=env, check=die_at < 0)
    notes = [project.root / f"rank{rank}.jsonl" for rank in range(processes)]
    seen = [list(map(json.loads, path.read_text().splitlines())) for path in notes]
    for path in notes:
        path.unlink()
    return done.stdout, seen


def test_the_tiny_gpts_validation_loss_falls(sample):
    done = sample.run(sys.executable, ROOT / "examples/train.py", env={"OMP_NUM_THREADS": "1"})
    first, *_, last = losses(done.stdout)
    assert last < first - 1


@pytest.mark.parametrize("example", ["train_torchrun", "train_lightning"])
def test_two_ranks_killed_and_resumed_twice_see_an_unbroken_runs_batches(sample, project, example):
    def run(die_at):
        words = sample.export, "--epochs=2", "--save-every=2"
        return run_watched(project, example, 2, *words, die_at=die_at)

    corpus = Corpus(sample.export)
    loaders = [corpus.loader("train", 2, "shifted", rank=rank, world_size=2) for rank in (0, 1)]
    unbroken = [[y.tolist() for _ in range(2) for _, y in loader] for loader in loaders]
    assert len(loaders[0]) > 5  # so both kills fall inside an epoch, each a step after a checkpoint

    assert run(die_at=3)[1] == [batches[:3] for batches in unbroken]
    assert run(die_at=3)[1] == [batches[2:5] for batches in unbroken]
    output, seen = run(die_at=-1)
    assert seen == [batches[4:] for batches in unbroken]
    assert 0 < losses(output)[-1] < 7


def test_pretraining_killed_and_resumed_on_more_ranks_is_the_unbroken_run(project):
    for seed, name in enumerate(["web", "books", "code"]):
        project.source(f"{name}.jsonl", prose(100, words=8, seed=seed))
    project.build(vocab={"size": 300}, window={"context_length": 16})

    def run(processes, checkpoint, die_at=-1):
        words = "--steps=32", "--save-every=3", f"--checkpoint={checkpoint}"
        output, seen = run_watched(project, "pretrain", processes, *words, die_at=die_at)
        return output, [sum(rows, []) for rows in zip(*seen, strict=True)]  # noqa: RUF017

    output, unbroken = run(1, "unbroken.pt")
    assert [(len(y), len(y[0])) for y in unbroken] == [(32, 4)] * 4 + [(16, 8)] * 4 + [(8, 16)] * 24
    assert run(1, "broken.pt", die_at=7)[1] == unbroken[:7]
    resumed_output, resumed = run(2, "broken.pt")
    assert resumed == unbroken[6:]
    assert losses(resumed_output) == pytest.approx(losses(output), abs=0.002)

    # Bits per byte, from the held-out text itself. The first of its tokens is no target.
    corpus, pattern = Corpus(project.export), r"(\w+): validation loss (\S+), (\S+) bits per byte"
    reported = re.findall(pattern, resumed_output)
    assert [source for source, *_ in reported] == ["web", "books", "code"]
    for source, loss, bits in reported:
        ids = [
            id for row in corpus.to_pandas("valid", source=source)["input_ids"] for id in row[1:]
        ]
        size = len(corpus.tokenizer.decode(ids).encode())
        assert float(bits) == pytest.approx(float(loss) * len(ids) / size / math.log(2), abs=0.002)


@pytest.mark.parametrize(
    ("trainer", "data_parallel_ranks"), [("lightning", [0, 0, 1, 1]), ("accelerate", [0, 1])]
)
def test_each_process_gets_the_batches_of_its_data_parallel_rank(
    mixed, project, trainer, data_parallel_ranks
):
    """Lightning runs with tensor parallelism. accelerate prepares, saves and loads the loader."""
    script = WATCHED.with_name("several_processes.py")
    project.run(sys.executable, script, trainer, mixed.export.url, free_port(), env=ON_THIS_MACHINE)
    loaders = ranks(mixed, 2, batch_size=100)
    expected = [[b["index"].tolist() for _ in range(2) for b in loader] for loader in loaders]
    for process, rank in enumerate(data_parallel_ranks):
        assert json.loads((project.root / f"rank{process}.json").read_text()) == expected[rank]
