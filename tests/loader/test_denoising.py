"""The views `masked` and `span_corruption`, beside the collators that they stand in for."""

import json
import random
from collections import Counter
from itertools import combinations, groupby, islice, pairwise

import numpy as np
import pytest
import torch
import transformers
from project import NO_HOLDOUT
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.utils.data import DataLoader

from benchmarks.peers import t5_collator
from tests.loader.runs import ranks
from tests.loader.test_transformers import t5
from tokenmill import inspect
from tokenmill.loader import IGNORE, Corpus, OptionError, ResumeError

PAD, UNK, CLS, SEP, MASK = range(5)
WORDS, SENTINELS = range(5, 205), range(235, 205, -1)
VIEWS = ["masked", "span_corruption"]


def build(project, sizes, window, split=NO_HOLDOUT, **sections):
    """Documents of so many words, with a tokenizer that has the tokens of both BERT and T5."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    sentinels = [f"<extra_id_{n}>" for n in range(len(SENTINELS) + 1)][::-1]
    tokens = [*special, *(f"w{id}" for id in WORDS), *sentinels]
    tokenizer = Tokenizer(models.WordLevel({t: id for id, t in enumerate(tokens)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS))
    tokenizer.add_special_tokens(special + sentinels)
    tokenizer.save(str(project.root / "data/tokenizers/words.json"))
    rng = random.Random(0)
    texts = [" ".join(f"w{id}" for id in rng.choices([*WORDS, "?"], k=size)) for size in sizes]
    vocab = {"type": "pretrained", "name": "words.json", "special": {"eos": "[SEP]"}}
    project.source("text.jsonl", texts, shard_bytes=8000)
    project.build(vocab=vocab | {"pad_to_multiple": 64}, window=window, split=split, **sections)
    return Corpus(project.export)


@pytest.fixture(scope="module")
def words(new_project):
    held_out = {"valid": 0.1, "test": 0, "by": "document"}
    return build(new_project(), range(1, 200), {"context_length": 64}, held_out)


def rows_of(batch):
    """Each row's inputs and labels, without their padding. Empty rows are left out."""
    for n in range(len(batch["input_ids"])):
        real, labels = batch["attention_mask"][n].bool(), batch["labels"][n]
        if (inputs := batch["input_ids"][n][real].tolist()) != [PAD]:
            is_masked = "label_lengths" not in batch
            yield inputs, labels[real if is_masked else labels != IGNORE].tolist()


def restored(view, inputs, labels):
    """A row as it was before anything was hidden, with its frame."""
    if view == "masked":
        return [id if label == IGNORE else label for id, label in zip(inputs, labels, strict=True)]
    assert labels[-1] == SEP
    starts = [place for place, id in enumerate(labels) if id in SENTINELS]
    spans = {labels[a]: labels[a + 1 : b] for a, b in pairwise([*starts, -1])}
    assert [id for id in inputs if id in SENTINELS] == [*spans] == [*SENTINELS[: len(spans)]]
    assert all(spans.values())
    return [each for id in inputs for each in spans.get(id, [id])]


def masks(loaders, steps):
    """What each window looks like each time that it comes."""
    found = {}
    for batches in islice(zip(*loaders, strict=True), steps):
        for batch in batches:
            indices = batch["index"][batch["lengths"] > 0].tolist()
            for index, row in zip(indices, rows_of(batch), strict=True):
                found.setdefault(index, []).append(row)
    return found


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("mode", "framed"), [("concat", True), ("concat", False), ("slide", True), ("slide", False)]
)
def test_every_token_is_in_one_row_which_has_one_frame(project, view, mode, framed):
    tokenize = {} if framed else {"bos": False, "eos": False}
    # Under slide, some of these end exactly at a row's end, and some one token after it.
    corpus = build(project, range(2, 60), {"mode": mode, "context_length": 12}, tokenize=tokenize)
    text = [id for id in project.ids() if id not in (CLS, SEP)]
    for options in (
        {},
        {"streaming": True, "pad_side": "left", "pad": 8},
        {"context_length": 5},
        {"context_length": 8},
        {"context_length": 31, "streaming": True, "num_workers": 1},
    ):
        rows, loader = [], corpus.loader("train", 7, view, shuffle=False, lengths=True, **options)
        for batch in loader:
            assert max(batch[n].shape[1] for n in ("input_ids", "labels")) <= options.get("context_length", 12)  # fmt: skip
            assert loader.step_targets == (batch["labels"] != IGNORE).sum()
            assert batch["lengths"].equal((batch["input_ids"] != PAD).sum(1))
            rows += [restored(view, *row) for row in rows_of(batch)]
        assert [id for row in rows for id in row if id not in (CLS, SEP)] == text
        assert all(row[-1] == SEP for row in rows)
        if view == "masked":
            assert all(row[0] == CLS and not {CLS, SEP} & {row[1], row[-2]} for row in rows)
        elif mode == "slide":
            assert all(row.count(SEP) == 1 for row in rows)


@pytest.mark.parametrize("view", VIEWS)
def test_in_mode_single_a_row_is_an_example(project, view):
    corpus = build(project, range(1, 31), {"mode": "single", "context_length": 32})
    batches = corpus.loader("train", 4, view, shuffle=False, lengths=True)
    rows = [restored(view, *row) for batch in batches for row in rows_of(batch)]
    assert rows == [row["input_ids"] for row in project.rows()]


@pytest.mark.parametrize("view", VIEWS)
def test_a_limited_split_keeps_its_tokens(project, view):
    corpus = build(project, [100], {"context_length": 16}, NO_HOLDOUT | {"limit": 3})
    (batch,) = corpus.loader("train", 9, view, shuffle=False, lengths=True)
    found = [id for row in rows_of(batch) for id in restored(view, *row) if id not in (CLS, SEP)]
    assert found == project.ids()[1:] and len(found) == 48


@pytest.mark.parametrize(
    "rates",
    [{}, {"mlm_probability": 0.4, "mask_replace_prob": 0.5, "random_replace_prob": 0.3}],
    ids=str,
)
def test_masked_has_the_rates_of_transformers_collator(words, rates):
    (batch,) = islice(words.loader("train", 3000, "masked", infinite=True, **rates), 1)
    ids = torch.where(batch["labels"] == IGNORE, batch["input_ids"], batch["labels"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(f"{words.export.url}/tokenizer")
    torch.manual_seed(0)
    theirs = transformers.DataCollatorForLanguageModeling(tokenizer, **rates)(list(ids))

    def shares(batch):
        chosen = batch["labels"] != IGNORE
        inputs, labels = batch["input_ids"][chosen], batch["labels"][chosen]
        assert labels.min() >= WORDS[0]  # no special token, and no padding
        return [each.float().mean().item() for each in (chosen, inputs == MASK, inputs == labels)]

    assert shares(batch) == pytest.approx(shares(theirs), abs=0.008)
    chosen = batch["labels"] != IGNORE
    assert {UNK, CLS, SEP, PAD} <= set(ids.unique().tolist())
    assert set(batch["input_ids"][chosen & (batch["input_ids"] != ids)].tolist()) == {MASK, *WORDS}
    by_column, neighbours = chosen[:, 2:-2].float().mean(0), (chosen[:, 1:] & chosen[:, :-1])
    assert by_column.max() - by_column.min() < 0.06
    assert neighbours.float().mean() == pytest.approx(shares(batch)[0] ** 2, rel=0.1)


@pytest.mark.parametrize(("density", "mean_span"), [(0.15, 3), (0.4, 5)])
def test_span_corruption_has_the_form_and_the_rates_of_the_usual_collator(
    words, density, mean_span
):
    options = {"noise_density": density, "mean_noise_span_length": mean_span, "lengths": True}
    (batch,) = islice(words.loader("train", 2000, "span_corruption", infinite=True, **options), 1)
    ours = [row for row in rows_of(batch) if len(row[0]) == 64]
    texts = [restored("span_corruption", *row)[:-1] for row in ours]
    texts = [text for text in texts if len(text) == max(map(len, texts))]
    np.random.seed(0)
    batch = t5_collator.collate(texts, SENTINELS[0], SEP, density, mean_span)
    theirs = list(zip(batch["input_ids"].tolist(), batch["labels"].tolist(), strict=True))
    assert len(texts) > 1800

    def run_lengths(rows):
        runs = (groupby(row[:-1], SENTINELS.__contains__) for row in rows)
        lengths = [len(list(run)) for row in runs for is_sentinel, run in row if not is_sentinel]
        return np.bincount(lengths, minlength=64) / len(lengths)

    for side in (0, 1):
        assert {len(row[side]) for row in ours} == {len(row[side]) for row in theirs}
        found, expected = (run_lengths(row[side] for row in rows) for rows in (ours, theirs))
        assert found == pytest.approx(expected, abs=0.02)


def test_each_way_to_place_the_spans_is_equally_likely(project):
    corpus = build(project, [9], {"context_length": 16}, tokenize={"bos": False, "eos": False})
    options = {"noise_density": 0.34, "mean_noise_span_length": 1, "infinite": True}
    (batch,) = islice(corpus.loader("train", 5000, "span_corruption", **options), 1)
    found = Counter(tuple(np.flatnonzero(row >= SENTINELS[-1])) for row in batch["input_ids"])
    apart = [(a, b, 8) for a, b in combinations(range(1, 7), 2) if b > a + 1]
    assert found == pytest.approx(dict.fromkeys(apart, 5000 / len(apart)), rel=0.15)


@pytest.mark.parametrize("view", VIEWS)
def test_masks_are_new_each_epoch_and_the_same_however_the_run_is_divided(words, view):
    def run(world_size=1, steps=50, **options):
        options = {"view": view, "batch_size": 12, "infinite": True, "lengths": True} | options
        return masks(ranks(words, world_size, **options), steps)

    plain = {index: rows[:2] for index, rows in run().items()}
    assert sum(first != second for first, second in plain.values()) > 0.97 * len(plain)
    for other in (
        run(3),
        run(num_workers=1, streaming=True, pad="longest", pad_side="left"),
        run(2, by_length=True),
        run(shuffle=False),
    ):
        assert {index: rows[:2] for index, rows in other.items()} == plain
    assert all(rows[0] != plain[index][0] for index, rows in run(seed=1, steps=1).items())

    (stopped,) = ranks(words, view=view, batch_size=12, infinite=True, lengths=True)
    before, after = masks([stopped], 30), run(2, 20, state=stopped.state_dict(), seed=5)
    assert {index: (before[index] + after.get(index, []))[:2] for index in before} == plain


@pytest.mark.parametrize("view", VIEWS)
def test_each_evaluation_has_the_same_masks(words, view):
    loader = words.loader("valid", 5, view, index=True, lengths=True)
    assert masks([loader], None) == masks([loader], None)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"max_tokens": 3000}], ids=str)
def test_step_targets_counts_the_labels_of_all_ranks(words, small_blocks, view, options):
    size = {} if "max_tokens" in options else {"batch_size": 51}
    loaders = ranks(words, 3, view=view, **size, **options)
    for batches in zip(*loaders, strict=True):
        targets = sum(int((batch["labels"] != IGNORE).sum()) for batch in batches)
        assert [loader.step_targets for loader in loaders] == [targets] * 3
        assert max(batch["input_ids"].numel() for batch in batches) <= 17 * 64


@pytest.mark.parametrize("view", VIEWS)
def test_a_datasets_masks_change_with_its_epoch_and_with_the_trainers_shuffle(words, view):
    dataset = words.dataset("train", view, index=True, lengths=True)

    def shuffled(seed):
        generator = torch.Generator().manual_seed(seed)
        return masks([DataLoader(dataset, 8, shuffle=True, generator=generator)], None)

    first, second = shuffled(0), shuffled(1)
    assert first == shuffled(0) and sum(first[n] != second[n] for n in first) > 0.97 * len(first)
    alone = dataset[3]["labels"]
    assert not alone.equal(words.dataset("train", view, seed=1)[3]["labels"])
    dataset.set_epoch(1)
    assert not alone.equal(dataset[3]["labels"])


@pytest.mark.parametrize("options", [{}, {"weights": {"text": 1}}, {"subset": 0.5}], ids=str)
@pytest.mark.parametrize("size", [2, 8])
def test_each_row_of_a_datasets_batch_has_its_own_masks(words, options, size):
    batch = next(iter(DataLoader(words.dataset("train", "masked", **options), size)))
    hidden = (batch["labels"] != IGNORE).float()
    assert (hidden[1:] @ hidden[0]).max() < 0.7 * hidden[0].sum()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("streaming", [False, True])
def test_a_mixture_of_subsets_at_another_length_has_the_same_rows(project, small_blocks, view, streaming):  # fmt: skip
    project.source("other.jsonl", [" ".join(f"w{id}" for id in WORDS[n:]) for n in range(9)])
    corpus = build(project, range(1, 90), {"context_length": 64})
    same = {"view": view, "context_length": 24, "lengths": True}
    whole = masks(ranks(corpus, batch_size=50, shuffle=False, **same), None)
    options = {"weights": {"other": 1, "text": 3}, "subset": 0.5, "streaming": streaming}
    found = masks(ranks(corpus, 2, batch_size=8, infinite=True, **same, **options), 40)
    assert {index: rows[:1] for index, rows in found.items()}.items() <= whole.items()
    assert len(found) == pytest.approx(len(whole) / 2, abs=1)
    others = len(corpus.dataset("train", view, source="other", context_length=24))
    given = sum(len(rows) for index, rows in found.items() if index < others)
    assert given == pytest.approx(80, abs=4 if streaming else 0)  # each lane mixes by itself


def bert(corpus):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "max_position_embeddings": corpus.context_length}
    return transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=corpus.vocab_size, **sizes)).eval()  # fmt: skip


@pytest.mark.parametrize(("view", "model"), [("masked", bert), ("span_corruption", t5)])
def test_a_real_model_takes_the_batches_and_padding_changes_no_loss(project, view, model):
    corpus = build(project, [30, 45, 100], {"mode": "slide", "context_length": 64})
    model = model(corpus)

    def total_loss(batch_size):
        loader = corpus.loader("train", batch_size, view)
        return sum(model(**batch).loss * loader.step_targets for batch in loader).item()

    assert total_loss(4) == pytest.approx(total_loss(1), rel=1e-5)


@pytest.mark.parametrize(
    ("view", "options"),
    [("masked", {"mlm_probability": 0.3}), ("span_corruption", {"noise_density": 0.3})],
)
def test_trace_and_show_have_a_steps_own_targets(words, view, options):
    def hidden(window):
        return [token.id for token in window.tokens if token.target]

    def targets(labels):
        labels = labels[labels != IGNORE].tolist()
        return [id for id in labels[:-1] if id not in SENTINELS] if view != "masked" else labels

    loader = words.loader("train", 90, view, context_length=32, seed=3, infinite=True, **options)
    state = json.loads(json.dumps(loader.state_dict()))
    *_, batch = islice(loader, 9)  # in the second epoch
    traced = inspect.step_windows(words, state, 8)
    assert list(map(hidden, traced)) == list(map(targets, batch["labels"]))
    assert [32 - window.pad_after for window in traced] == batch["attention_mask"].sum(1).tolist()

    (window,) = inspect.windows(words, "train", [0], view)
    assert hidden(window) == targets(words.dataset("train", view)[0]["labels"])
    assert "target" in window.show() and "text.jsonl:1" in window.trace()


@pytest.mark.parametrize(
    ("view", "options", "advice"),
    [
        ("masked", {"mlm_probability": 15}, "a number from 0 to 1"),
        ("masked", {"mask_replace_prob": 0.95}, "add up to 1 or less"),
        ("masked", {"context_length": 2}, "no room for text"),
        ("masked", {"noise_density": 0.2}, "for the view 'span_corruption', not 'masked'"),
        ("span_corruption", {"noise_density": 1}, "noise_density is 1"),
        ("span_corruption", {"context_length": 1}, "no room for text"),
        ("span_corruption", {"sentinels": 100}, "a list or a range"),
        ("span_corruption", {"context_length": 1024}, r"sentinels=range\(256, 313\)"),
    ],
)
def test_a_wrong_option_is_refused(words, view, options, advice):
    with pytest.raises(OptionError, match=advice):
        words.loader("train", 2, view, **options)


@pytest.mark.parametrize(
    ("window", "advice"),
    [({"mode": "pack"}, "would see each other"), ({"stride": 4}, r"window\.stride to null")],
)
def test_windows_that_do_not_suit_are_refused(project, window, advice):
    corpus = build(project, [20], window | {"context_length": 16})
    for view in VIEWS:
        with pytest.raises(OptionError, match=advice):
            corpus.dataset("train", view)


@pytest.mark.parametrize("view", VIEWS)
def test_to_datasets_does_not_freeze_the_masks(words, view):
    with pytest.raises(OptionError, match=r"corpus\.dataset"):
        words.to_datasets("train", view)


def test_a_fitted_tokenizer_needs_only_what_the_errors_say(project):
    project.source("text.jsonl", ["abcdefghij"])
    project.build(vocab={"type": "byte"}, window={"context_length": 8}, split=NO_HOLDOUT)
    with pytest.raises(OptionError, match=r"vocab\.special to \{mask: <mask>\}"):
        Corpus(project.export).dataset("train", "masked")
    with pytest.raises(OptionError, match=r"sentinels=range\(261, 262\)"):
        Corpus(project.export).dataset("train", "span_corruption")
    assert Corpus(project.export).dataset("train", "span_corruption", sentinels=range(261, 262))[0]["labels"][0] == 261  # fmt: skip

    corpus = Corpus(project.build(vocab={"special": {"mask": "<mask>"}}).export)
    (batch,) = corpus.loader("train", 2, "masked", shuffle=False, mlm_probability=0)
    rows = corpus.tokenizer.decode_batch(batch["input_ids"].tolist(), skip_special_tokens=False)
    assert rows == ["<bos>abcdef<eos>", "<bos>ghij<eos><pad><pad>"]


def test_a_state_resumes_at_another_rate_but_not_on_other_rows(words):
    state = words.loader("train", 2, "masked").state_dict()
    words.loader("train", 2, "masked", mlm_probability=0.3).load_state_dict(state)
    for view, length in (("masked", 32), ("span_corruption", 64), ("shifted", 62)):
        with pytest.raises(ResumeError, match="view='masked', context_length=64"):
            words.loader("train", 2, view, context_length=length).load_state_dict(state)
