"""Train a tiny GPT on the export: python examples/train.py"""

import argparse

import torch
from tiny_gpt import TinyGPT

from tokenmill.loader import Corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", default="data/export")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    corpus = Corpus(arguments.export)
    train = corpus.loader("train", batch_size=4, view="shifted")
    valid = corpus.loader("valid", batch_size=4, view="shifted")

    torch.manual_seed(0)
    model = TinyGPT(corpus.vocab_size, corpus.context_length)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

    @torch.no_grad()
    def validation_loss() -> float:
        loss = targets = 0
        for x, y in valid:
            loss += model(x, y).item()
            targets += valid.step_targets
        return loss / targets

    print(f"epoch 0: validation loss {validation_loss():.3f}")
    for epoch in range(1, arguments.epochs + 1):
        for x, y in train:
            (model(x, y) / train.step_targets).backward()
            optimizer.step()
            optimizer.zero_grad()
        print(f"epoch {epoch}: validation loss {validation_loss():.3f}")


if __name__ == "__main__":
    main()
