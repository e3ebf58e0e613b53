"""TRL's trainers on our exports, beside the same trainers on the raw files."""

import datasets
import pytest
import torch
import transformers
import trl
from kinds.reference import call, reply, user
from project import NO_HOLDOUT, ROOT, Project, chat

from tokenmill.loader import IGNORE, Corpus, OptionError
from tokenmill.loader.trl import DPOTrainer

CHATS, PREFERENCES = ROOT / "data/raw/chats/everyday.jsonl", ROOT / "data/raw/preferences.jsonl"
# TRL needs the generation tags. It scores all that follows a reply, so nothing follows its EOS.
TEMPLATE = (
    "{% for m in messages %}{{ '[' + m.role + ']' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + eos_token }}{% endgeneration %}"
    "{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def run(sources, **window):
        project = Project(tmp_path_factory.mktemp("project")).set(run={"workers": 1})
        (project.root / "data/tokenizers/own.jinja").write_text(TEMPLATE)
        for name, (kind, rows, *more) in sources.items():
            project.source(f"{name}.jsonl", rows if isinstance(rows, list) else rows.read_text(), kind=kind, **dict(*more))  # fmt: skip
        project.set(vocab={"type": "byte"}, tokenize={"template": "own.jinja"}, split=NO_HOLDOUT)
        return Corpus(project.build(window={"context_length": 512} | window).export)

    return run


@pytest.fixture(autouse=True)
def quiet_and_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setenv("CI", "1")  # or each trainer reports its use to the Hub
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, torch's threads mostly wait for each other
    yield
    torch.set_num_threads(threads)


def llama(corpus, head=transformers.LlamaForCausalLM, seed=0):
    """Its weights are large, so that a wrong context or target changes the loss much."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    more = {"num_hidden_layers": 1, "num_labels": 1, "initializer_range": 0.5}
    return head(transformers.LlamaConfig(vocab_size=corpus.vocab_size, **sizes, **more))


def losses(trainer, config, corpus, dataset, *models, **options):
    """Of two steps, each on all of the dataset."""
    args = config(
        "out", max_steps=2, per_device_train_batch_size=len(dataset), logging_steps=1,
        learning_rate=1e-3, max_length=None, use_cpu=True, bf16=False, report_to="none",
        gradient_checkpointing=False, save_strategy="no", disable_tqdm=True, **options,
    )  # fmt: skip
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"{corpus.export.url}/tokenizer")
    made = trainer(*models, args=args, train_dataset=dataset, processing_class=tokenizer)
    made.train()
    first, second = (entry["loss"] for entry in made.state.log_history[:2])
    assert second < first
    return pytest.approx([first, second], rel=1e-4)


def raw(path):
    return datasets.Dataset.from_json(str(path))


def test_sft_has_trls_own_loss_by_either_route_packed_or_not(build):
    def sft(corpus, dataset, **options):
        return losses(trl.SFTTrainer, trl.SFTConfig, corpus, dataset, llama(corpus), **options)

    single, packed = (build({"a": ("chat", CHATS)}, mode=mode) for mode in ("single", "pack"))
    expected = sft(single, raw(CHATS), assistant_only_loss=True).expected
    assert len(packed.to_datasets()) < len(single.to_datasets()) / 2
    for corpus in (single, packed):
        assert sft(corpus, corpus.to_datasets("train")) == expected
        assert sft(corpus, datasets.load_dataset(corpus.export.url, split="train")) == expected


@pytest.fixture(scope="module")
def pairs(build):
    return build({"a": ("preference", PREFERENCES)})


def test_a_reward_model_has_trls_own_loss(pairs):
    ours, theirs = (
        losses(trl.RewardTrainer, trl.RewardConfig, pairs, dataset, llama(pairs, transformers.LlamaForSequenceClassification))
        for dataset in (pairs.to_datasets("train"), raw(PREFERENCES))
    )  # fmt: skip
    assert ours == theirs.expected


@pytest.mark.parametrize("precompute", [False, True])
def test_dpo_has_trls_own_loss(pairs, precompute):
    """The reference model is another, since with the same one any ids give a loss of log 2."""
    ours, theirs = (
        losses(trainer, trl.DPOConfig, pairs, dataset, llama(pairs), llama(pairs, seed=1), precompute_ref_log_probs=precompute)
        for trainer, dataset in ((DPOTrainer, pairs.to_datasets("train")), (trl.DPOTrainer, raw(PREFERENCES)))
    )  # fmt: skip
    assert ours == theirs.expected


def test_dpo_scores_no_result_of_a_tool_and_cuts_nothing(build):
    row = {"prompt": [user("Tides?")], "chosen": [*call(1), reply("One.")], "rejected": "Never."}
    corpus = build({"a": ("preference", [row])})
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"{corpus.export.url}/tokenizer")

    def trainer(dataset, max_length):
        args = trl.DPOConfig("out", max_length=max_length, use_cpu=True, bf16=False)
        models = llama(corpus), llama(corpus)
        return DPOTrainer(*models, args, train_dataset=dataset, processing_class=tokenizer)

    (batch,) = trainer(corpus.to_datasets(), None).get_train_dataloader()
    chosen = tokenizer.decode(batch["input_ids"][0][batch["completion_mask"][0] == 1])
    assert chosen == '{"name": "tide", "arguments": {"port": "Port 1"}}<eos>One.<eos>'
    with pytest.raises(OptionError, match="set max_length=None"):
        trainer(corpus.to_datasets(), 20)
    with pytest.raises(OptionError, match=r"give one from corpus\.to_datasets"):
        trainer(raw(PREFERENCES), None)


MIXED = {
    "a": ("text", ["Some text."]),
    "b": ("chat", [chat("Hi", "Yes"), chat("Bye", "No")]),
    "c": ("preference", [{"prompt": "Tea?", "chosen": "Mint", "rejected": "Mud"}]),
    "d": ("pair", [{"source": "cat", "target": "Katze"}]),
}


def test_load_dataset_has_the_targets_of_every_kind_in_a_mixed_export(build):
    corpus = build(MIXED, overrides={"b": {"mode": "pack"}})
    rows = datasets.load_dataset(corpus.export.url, split="train")
    marked = [[n for n, is_target in zip(row["input_ids"], row["assistant_masks"], strict=True) if is_target] for row in rows]  # fmt: skip
    assert corpus.tokenizer.decode_batch(marked) == ["Some text.", "YesNo", "Mint", "Katze"]
    assert [len(row["seq_lengths"]) for row in rows] == [1, 2, 1, 1]
    assert all(sum(row["seq_lengths"]) == len(row["input_ids"]) for row in rows)


def test_text_gets_no_trainer_columns_and_resumes_when_chats_join_it(build):
    text, mixed = build({"a": MIXED["a"]}), build(MIXED, overrides={"b": {"mode": "pack"}})
    assert "assistant_masks" not in datasets.load_dataset(text.export.url, split="train").features
    assert text.manifest.sources["a"].fingerprint == mixed.manifest.sources["a"].fingerprint
    other = build(MIXED | {"a": ("text", ["Some test."])})
    assert other.manifest.sources["a"].fingerprint != mixed.manifest.sources["a"].fingerprint


@pytest.mark.parametrize(
    "options",
    [{"source": ["a", "b"]}, {"source": "a", "context_length": 4}, {"source": "d"}, {"weights": {"a": 1, "b": 3}}, {"source": "e", "labels": "good"}, {"source": "e"}],
)  # fmt: skip
def test_to_datasets_has_the_examples_of_dataset(build, options):
    rated = ("chat", [chat("Hi", "Yes") | {"good": True}, chat("Hi", "Go away") | {"good": False}], {"keep": ["good"]})  # fmt: skip
    corpus = build(MIXED | {"e": rated}, context_length=64)
    examples = corpus.dataset("train", pad="longest", **options)
    expected = [{k: v.tolist() for k, v in examples[n].items() if k != "attention_mask"} for n in range(len(examples))]  # fmt: skip
    assert corpus.to_datasets("train", **options).to_list() == expected
    assert IGNORE not in expected[0]["input_ids"]


def test_to_datasets_refuses_padding_and_views_of_tuples(pairs, build):
    with pytest.raises(OptionError, match="leave out `pad`"):
        pairs.to_datasets("train", pad=8)
    with pytest.raises(OptionError, match="cannot store the examples of view 'shifted'"):
        build({"a": MIXED["a"]}).to_datasets("train", "shifted")
