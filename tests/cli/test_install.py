"""Really install tokenmill, in a new environment that borrows this one's libraries."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig

import pytest
from project import ENV, ROOT, prose

SPAWN = "import multiprocessing; multiprocessing.set_start_method('spawn', force=True)"
TRAIN = """
import sys, torch, tokenmill
from tokenmill.loader import Corpus

if __name__ == "__main__":
    assert tokenmill.__file__.startswith(sys.prefix)
    corpus = Corpus("data/export", cache_dir="cache")
    x, y = next(iter(corpus.loader("train", batch_size=2, view="shifted", num_workers=1)))
    table = torch.zeros(corpus.vocab_size, corpus.vocab_size, requires_grad=True)
    for _ in range(2):
        loss = torch.nn.functional.cross_entropy(table[x].flatten(0, 1), y.flatten())
        table = table - torch.autograd.grad(loss, table)[0]
        print(loss.item())
"""


@pytest.mark.parametrize("way", ["wheel", "git URL"])
def test_from_an_install_to_a_training_step(tmp_path, way):
    home = tmp_path / "мои 文本 files"
    environment, origin = home / "env", tmp_path / "origin"
    paths = sysconfig.get_paths("venv", {"base": str(environment), "platbase": str(environment)})
    env = ENV | {"PATH": paths["scripts"] + os.pathsep + ENV["PATH"], "PYTHONPATH": ""}

    def run(*words, cwd=home):
        command = [shutil.which(words[0], path=env["PATH"]), *words[1:]]
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for folder in ("src", "stages", "data/raw", "data/tokenizers"):
        shutil.copytree(ROOT / folder, origin / folder)
    (origin / ".dvc").mkdir()
    for file in (ROOT / ".dvc/config", *(path for path in ROOT.iterdir() if path.is_file())):
        if file.name != ".git":
            shutil.copy(file, origin / file.relative_to(ROOT))
    home.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    (environment / paths["purelib"] / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    offline = ["-q", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    if way == "wheel":
        run("python", "-m", "pip", "wheel", *offline, origin)
        (package,) = home.glob("*.whl")
    else:
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "tokenmill"]):
            run("git", *words, cwd=origin)
        package = f"git+{origin.as_uri()}"
    run("python", "-m", "pip", "install", "--ignore-installed", "--no-compile", *offline, package)
    shutil.rmtree(origin)
    assert shutil.which("tokenmill", path=env["PATH"]).startswith(str(environment))

    project = home / "новый проект"
    if way == "wheel":  # the user's own files, and processes started as on macOS and Windows
        (environment / paths["purelib"] / "spawn.pth").write_text(SPAWN)
        (home / "мой текст").mkdir()
        for seed, split in enumerate(["train", "valid"]):  # two shards, so two workers
            (home / f"мой текст/{split}.txt").write_text("\n".join(prose(60, seed=seed)))
        run("tokenmill", "init", project.name, "--source", "мой текст")
        params = project / "params.yaml"
        params.write_bytes(params.read_bytes().replace(b"workers: null", b"workers: 2"))
    else:
        run("tokenmill", "init", project.name)
    run("dvc", "repro", cwd=project)
    (project / "train.py").write_text(TRAIN)
    losses = run("python", "train.py", cwd=project)
    before, after = map(float, losses.split())
    assert after < before
    assert run("tokenmill", "report", cwd=project) == "wrote report.html\n"
