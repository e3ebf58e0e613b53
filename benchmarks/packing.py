"""Which of transformers' causal models keep packed examples apart: python -m benchmarks.packing

Each model type is built tiny, with random weights, and gets a batch from the loader. It keeps them
apart if the second example of a row has the same logits after either of two first examples.
Flash attention takes transformers' own path, with a stand-in for the kernel.
Name some model types to try only those. docs/training.md lists the result.
"""

import sys
import warnings
from collections import defaultdict
from typing import Any

import pytest
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from benchmarks.harness import scratch_project
from tests.loader.flash import use_stand_in
from tests.project import NO_HOLDOUT
from tokenmill.loader import Corpus

SMALL = {
    300: "vocab_size vocab_size_per_layer_input",
    128: "mamba_d_ssm attention_hidden_size",
    64: "hidden_size n_embd d_model embedding_size word_embed_proj_dim lru_width emb_dim",
    32: "intermediate_size moe_intermediate_size ffn_dim n_inner decoder_ffn_dim ffn_hidden_size "
    "shared_expert_intermediate_size intermediate_size_mlp expert_ffn_hidden_size mamba_d_head "
    "mamba_headdim attention_head_dim",
    16: "rotary_dim mamba_d_state mamba_chunk_size chunk_size linear_head_dim",
    8: "n_routed_experts num_local_experts num_experts",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads decoder_attention_heads "
    "mamba_n_heads n_mamba_heads linear_num_heads",
    2: "num_experts_per_tok num_experts_per_token",
    1: "n_group topk_group n_groups n_shared_experts",
}
# What released models have, where the defaults lack it or do not fit the small sizes.
HYBRID = {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]}
SETTINGS = {"lfm2": HYBRID, "lfm2_moe": HYBRID} | {
    model_type: {"head_dim": 16}
    for model_type in ["helium", "hunyuan_v1_dense", "hunyuan_v1_moe", "ministral", "nemotron"]
}
MOST_PARAMETERS = 300e6


def tiny(model_type: str, attention: str) -> Any:
    """Only the widths shrink, so that the model keeps each kind of layer that it has."""
    config = transformers.AutoConfig.for_model(model_type, **SETTINGS.get(model_type, {}))
    text = config.get_text_config()
    for size, names in SMALL.items():
        for name in vars(text).keys() & names.split():
            if isinstance(getattr(text, name), int | None):
                setattr(text, name, size)
    text.is_decoder, text.pad_token_id = True, 0

    def build() -> Any:
        return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)

    with torch.device("meta"):
        if build().num_parameters() > MOST_PARAMETERS:
            raise MemoryError
    return build().float().eval()


@torch.no_grad()
def verdict(model_type: str, batch: dict[str, torch.Tensor]) -> str:
    try:
        model = tiny(model_type, "eager")
        model(batch["input_ids"], use_cache=False)
    except Exception:
        return "not tried, as it could not be built tiny"
    supported = {"sdpa": model._supports_sdpa, "flash_attention_2": model._supports_flash_attn}
    faults = defaultdict(list)
    for attention in ["eager", *filter(supported.get, supported)]:
        try:
            first, second = tiny(model_type, attention)(**batch).logits[:, 3:5]
        except Exception:
            faults["stops"].append(attention)
        else:
            if (first - second).abs().max() > 1e-5 * first.abs().max():
                faults["joins them"].append(attention)
    return "; ".join(f"{fault} under {', '.join(faults[fault])}" for fault in faults) or "apart"


def main() -> None:
    with scratch_project(split=NO_HOLDOUT) as project:
        project.source("a.jsonl", ["123", "45"]).source("b.jsonl", ["999", "45"])
        window = {"mode": "pack", "context_length": 6}
        project.build(vocab={"type": "byte"}, tokenize={"eos": False}, window=window)
        (batch,) = Corpus(project.export).loader("train", 2, streaming=True)
    del batch["labels"]
    use_stand_in(pytest.MonkeyPatch())
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    found = defaultdict(list)
    for model_type in sys.argv[1:] or sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES):
        torch.manual_seed(0)
        found[verdict(model_type, batch)].append(model_type)
    for result, model_types in sorted(found.items()):
        print(f"{result} ({len(model_types)}): {', '.join(model_types)}\n")


if __name__ == "__main__":
    main()
