"""transformers' own path for flash attention, on a stand-in for the kernel that runs on a CPU."""

from itertools import pairwise

import torch
from transformers import PreTrainedModel
from transformers import modeling_flash_attention_utils as utils
from transformers.integrations import flash_attention


def attend(q, k, v, causal=False, softmax_scale=None, **_):
    heads_first = (tensor.transpose(-3, -2) for tensor in (q, k, v))
    settings = {"is_causal": causal, "scale": softmax_scale, "enable_gqa": True}
    return torch.nn.functional.scaled_dot_product_attention(*heads_first, **settings).transpose(
        -3, -2
    )


def attend_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal=False, softmax_scale=None, softcap=0, s_aux=None):  # fmt: skip
    """It checks what the real kernel needs."""
    assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q.equal(cu_seqlens_k)
    assert cu_seqlens_q[0] == 0 and cu_seqlens_q[-1] == len(q)
    assert int(max_seqlen_q) == int(max_seqlen_k) >= cu_seqlens_q.diff().max()
    runs = [slice(*ends) for ends in pairwise(cu_seqlens_q.tolist())]
    return torch.cat([attend(q[run], k[run], v[run], causal, softmax_scale) for run in runs])


def use_stand_in(monkeypatch):
    """Let models be built with flash_attention_2, and run in float32."""
    # transformers 5 also asks for a kernel that uses a cache.
    kernels = [attend, attend_varlen, *[None] * hasattr(utils, "_flash_with_kvcache_fn")]
    kernels += [utils._pad_input, utils._unpad_input]
    monkeypatch.setattr(utils, "_lazy_imports", lambda *_, **__: kernels)
    monkeypatch.setattr(flash_attention, "get_target_dtype", lambda *_: None, raising=False)
    unchecked = lambda _, name, **__: name or "eager"  # noqa: E731
    monkeypatch.setattr(PreTrainedModel, "_check_and_adjust_attn_implementation", unchecked)
