"""The scripts in examples/, run as a user would on the default sample."""

import json
import re
import socket
import sys
from pathlib import Path

import pytest
from project import ROOT

from tokenmill.loader import Corpus


def losses(output):
    return [float(loss) for loss in re.findall(r"validation loss (\S+)", output)]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def test_the_tiny_gpts_validation_loss_falls(sample):
    done = sample.run(sys.executable, ROOT / "examples/train.py", env={"OMP_NUM_THREADS": "1"})
    first, *_, last = losses(done.stdout)
    assert last < first - 1


@pytest.mark.parametrize("example", ["train_torchrun", "train_lightning"])
def test_two_ranks_killed_and_resumed_twice_see_an_unbroken_runs_batches(sample, project, example):
    def run(die_at):
        port, script = free_port(), [Path(__file__).with_name("watched.py"), sample.export]
        command = [sys.executable, *script, "--devices=2"]
        if example == "train_torchrun":
            meeting = ["--master-addr=127.0.0.1", f"--master-port={port}"]
            command = ["torchrun", "--nproc-per-node=2", *meeting, *script]
        env = {"EXAMPLE": example, "DIE_AT": str(die_at), "OMP_NUM_THREADS": "1"}
        env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "CUDA_VISIBLE_DEVICES": ""}
        env |= {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        done = project.run(*command, "--epochs=2", "--save-every=2", env=env, check=die_at < 0)
        notes = [project.root / f"rank{rank}.jsonl" for rank in (0, 1)]
        seen = [list(map(json.loads, path.read_text().splitlines())) for path in notes]
        for path in notes:
            path.unlink()
        return done.stdout, seen

    corpus = Corpus(sample.export)
    loaders = [corpus.loader("train", 2, "shifted", rank=rank, world_size=2) for rank in (0, 1)]
    unbroken = [[y.tolist() for _ in range(2) for _, y in loader] for loader in loaders]
    assert len(loaders[0]) > 5  # so both kills fall inside an epoch, each a step after a checkpoint

    assert run(die_at=3)[1] == [batches[:3] for batches in unbroken]
    assert run(die_at=3)[1] == [batches[2:5] for batches in unbroken]
    output, seen = run(die_at=-1)
    assert seen == [batches[4:] for batches in unbroken]
    assert 0 < losses(output)[-1] < 7
