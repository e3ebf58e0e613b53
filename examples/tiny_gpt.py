"""The model that the examples train: a GPT small enough for a laptop's CPU."""

import torch
from torch import Tensor, nn


class TinyGPT(nn.Module):
    def __init__(self, vocab_size: int, context_length: int, width: int = 64, depth: int = 2):
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, width)
        self.positions = nn.Embedding(context_length, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, 0, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocab_size))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """The loss summed over the targets. A mean would be NaN on a batch of filler rows."""
        length = x.shape[1]
        hidden = self.tokens(x) + self.positions(torch.arange(length, device=x.device))
        mask = nn.Transformer.generate_square_subsequent_mask(length, device=x.device)
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits = self.head(hidden)
        return nn.functional.cross_entropy(logits.flatten(0, 1), y.flatten(), reduction="sum")
