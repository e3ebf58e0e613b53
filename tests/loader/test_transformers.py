"""Batches through real transformers models, small and with random weights."""

import pytest
import torch
import transformers
from accelerate import Accelerator, PartialState
from project import NO_HOLDOUT
from torch.utils.data import ConcatDataset, DataLoader

from tests.loader.flash import use_stand_in
from tokenmill.loader import Corpus, OptionError

BYTES = {"type": "byte"}


def gpt2(corpus):
    torch.manual_seed(0)
    sizes = {"vocab_size": corpus.vocab_size, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None)
    return transformers.GPT2LMHeadModel(config).eval()


def llama(corpus):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=corpus.vocab_size, num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


def t5(corpus):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=corpus.vocab_size, **sizes, decoder_start_token_id=0)
    return transformers.T5ForConditionalGeneration(config).eval()


def mean_loss(model, loader):
    parts = [(model(**batch).loss * loader.step_targets, loader.step_targets) for batch in loader]
    return (sum(loss for loss, _ in parts) / sum(count for _, count in parts)).item()


def trainer_of(model, folder, settings=None, **parts):
    quiet = {
        "use_cpu": True,
        "save_strategy": "no",
        "report_to": [],
        "dataloader_pin_memory": False,
    }
    arguments = transformers.TrainingArguments(folder, **quiet, **settings or {})
    return transformers.Trainer(model, arguments, **parts)


@pytest.fixture(scope="module")
def packed(new_project):
    """The rows `123 45`, `9999 4` and `77777`, packed, and again in a stream of text."""
    project = new_project()
    for name, texts in {"a": ["123", "45"], "b": ["9999", "4"], "c": ["77777"]}.items():
        project.source(f"{name}.jsonl", texts)
    project.source("stream.jsonl", ["888", "45", "66", "456"])
    window = {"mode": "pack", "context_length": 6, "overrides": {"stream": {"mode": "concat"}}}
    project.build(vocab=BYTES, tokenize={"eos": False}, window=window, split=NO_HOLDOUT)
    return Corpus(project.export)


@pytest.mark.parametrize("model", [gpt2, llama])
@pytest.mark.parametrize("attention", ["eager", "sdpa", "flash_attention_2"])
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"source": ["a", "b", "c"]}, [["123", "45"], ["9999", "4"], ["77777"]]),
        ({"source": "stream", "keep_apart": True}, [["888", "45", "6"], ["6", "456"]]),
    ],
    ids=["pack", "concat"],
)
def test_packed_documents_get_the_logits_that_they_have_alone(
    packed, monkeypatch, tmp_path, model, attention, options, rows
):
    if (model, attention) == (gpt2, "flash_attention_2") and transformers.__version__ < "5":
        pytest.skip("in transformers 4, GPT-2 does not hand the borders on to flash attention")
    model, dataset = model(packed), packed.dataset("train", **options)
    alone = [
        torch.cat([model(torch.tensor([list(text.encode())])).logits[0] for text in row])
        for row in rows
    ]
    use_stand_in(monkeypatch)
    model.config._attn_implementation = attention

    def is_apart(logits):
        pairs = zip(torch.as_tensor(logits), alone, strict=True)
        return all(found[: len(row)].allclose(row, atol=1e-5) for found, row in pairs)

    def run(batches):
        on_device = ({name: value.to("cpu") for name, value in b.items()} for b in batches)
        return torch.cat([model(**batch).logits for batch in on_device])

    assert not is_apart(run({"input_ids": batch["input_ids"]} for batch in DataLoader(dataset, 3)))
    for size in (1, 2, 3):
        assert is_apart(run(packed.loader("train", size, shuffle=False, **options)))
        assert is_apart(run(DataLoader(dataset, size)))
        assert is_apart(run(DataLoader(ConcatDataset([dataset]), size)))
        trainer = trainer_of(model, tmp_path, {"per_device_eval_batch_size": size})
        assert is_apart(trainer.predict(dataset).predictions)


def test_a_trainer_that_would_pad_packed_examples_stops_and_says_what_to_give(packed, tmp_path):
    model, dataset = llama(packed), packed.dataset("train", source=["a", "b"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"{packed.export.url}/tokenizer")
    with pytest.raises(OptionError, match=r"data_collator=transformers\.default_data_collator"):
        trainer_of(model, tmp_path, processing_class=tokenizer).predict(dataset)
    collator = transformers.default_data_collator
    trainer = trainer_of(model, tmp_path, processing_class=tokenizer, data_collator=collator)
    (batch,) = DataLoader(dataset, 2)
    logits = torch.from_numpy(trainer.predict(dataset).predictions)
    torch.testing.assert_close(logits, model(**batch).logits)


@pytest.mark.parametrize(
    ("model", "options"),
    [(t5, {}), (gpt2, {"view": "causal"}), (gpt2, {"view": "causal", "pad_side": "left"})],
)
def test_a_padded_batchs_loss_is_that_of_its_examples_run_alone(project, model, options):
    rows = [{"q": "a" * q, "a": "xyz"[:a]} for q, a in ((1, 3), (5, 1), (3, 2))]
    project.source("rows.jsonl", rows, kind="pair", field=["q", "a"])
    corpus = Corpus(project.build(vocab=BYTES, split=NO_HOLDOUT).export)
    model = model(corpus)
    together, alone = (mean_loss(model, corpus.loader("train", n, **options)) for n in (3, 1))
    assert together == pytest.approx(alone, rel=1e-5)


def test_a_rank_with_only_filler_adds_nothing_to_the_loss_or_the_gradient(lines):
    corpus = lines(text=["abc"])
    model, losses = gpt2(corpus), []
    for rank in (1, 0):
        loader = corpus.loader("train", 2, rank=rank, world_size=2)
        (batch,) = loader
        losses.append(model(**batch, num_items_in_batch=loader.step_targets).loss)
    losses[0].backward()
    assert losses[0] == 0 and not any(weight.grad.any() for weight in model.parameters())
    assert losses[1].item() == pytest.approx(mean_loss(model, corpus.loader("train")))


def test_padded_prompts_generate_what_they_do_alone(project):
    for split in ("train", "predict"):
        project.write(f"text/{split}.jsonl", ["a long prompt", "hi"])
    files = {"train": "train.jsonl", "predict": "predict.jsonl"}
    project.set(sources={"text": {"path": "data/raw/text", "files": files}})
    corpus = Corpus(project.build(vocab=BYTES, window={"mode": "single"}, split=NO_HOLDOUT).export)
    model = gpt2(corpus)

    def scores(batch_size):
        settings = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
        loader = corpus.loader("predict", batch_size)
        return torch.cat([model.generate(**batch, **settings).logits[-1] for batch in loader])

    torch.testing.assert_close(scores(2), scores(1))


@pytest.mark.parametrize("mode", ["single", "pack"])
def test_a_dataset_goes_straight_into_the_trainer(project, tmp_path, mode):
    project.source("text.jsonl", ["abc", "defgh", "i", "jk"] * 2)
    window = {"mode": mode, "context_length": 8}
    corpus = Corpus(project.build(vocab=BYTES, window=window, split=NO_HOLDOUT).export)
    model, dataset = gpt2(corpus), corpus.dataset("train")
    (batch,) = corpus.loader("train", 8, shuffle=False)
    settings = {"max_steps": 5, "learning_rate": 0.01}
    trainer = trainer_of(model, tmp_path, settings, train_dataset=dataset, eval_dataset=dataset)
    logits = torch.from_numpy(trainer.predict(dataset).predictions)
    torch.testing.assert_close(logits, model(**batch).logits)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before - 0.1


def test_the_trainer_gets_a_mixture_from_a_dataset_with_weights(lines, tmp_path):
    corpus, seen = lines(many=list("abcdefghijkl"), few=list("XY")), []
    model, dataset = gpt2(corpus), corpus.dataset("train", weights={"many": 1, "few": 1})
    model.transformer.wte.register_forward_pre_hook(
        lambda _, ids: seen.extend(ids[0][:, 0].tolist())
    )
    trainer_of(model, tmp_path, {"num_train_epochs": 1}, train_dataset=dataset).train()
    assert "".join(sorted(corpus.tokenizer.decode(seen))) == "XXXXXXYYYYYYabcdefghijkl"


def test_accelerate_moves_a_prepared_loaders_batches_and_checks_its_ranks(mixed, monkeypatch):
    accelerator = Accelerator(cpu=True)
    with pytest.raises(
        OptionError, match="1 data-parallel ranks, and the loader's world_size is 2"
    ):
        accelerator.prepare(mixed.loader("train", rank=0, world_size=2))
    monkeypatch.setattr(PartialState(), "device", torch.device("meta"))
    batch = next(iter(accelerator.prepare(mixed.loader("train", 2))))
    assert batch["input_ids"].is_meta
