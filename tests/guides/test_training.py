"""The tutorial, and the guides that train a model. Each is run from its page, by tests/page.py."""

from pathlib import Path

import pytest
from page import Page, check_output
from project import NO_HOLDOUT, ROOT

from tokenmill.loader import IGNORE, Corpus


def sample(name):
    return (ROOT / "data/raw" / name).read_text()


def first_targets(made):
    labels = made["batch"]["labels"][0]
    return made["corpus"].tokenizer.decode(labels[labels != IGNORE].tolist(), False)


def count_examples(made, view=None):
    return sum(len(made["corpus"].dataset(split, view)) for split in ("train", "valid"))


def test_every_guide_is_run():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    names = [path.name for path in ROOT.glob("docs/guides/*.md")]
    assert names and [name for name in names if f'Page("guides/{name}")' not in tests] == []


@pytest.mark.parametrize("shown", ["2 rows", "loss 2.5", "loss", "end\n3 rows", "... columns"])
def test_output_that_differs_from_the_page_is_noticed(shown):
    printed = "3  rows\nloss 2.03\nend"
    check_output("3 r...\nloss 2.00\nend", printed)
    with pytest.raises(AssertionError):
        check_output(shown, printed)


def test_the_tutorial():
    Path("path/to").mkdir(parents=True)
    Path("path/to/tokenmill").symlink_to(ROOT)
    Page("tutorial.md").run()
    assert Path("report.html").exists()


def test_pretraining_on_a_mix(project):
    Page("guides/pretrain.md").run()


def test_the_character_mlp_has_an_example_for_each_letter_and_end(project):
    made = Page("guides/characters.md").run().variables
    assert count_examples(made, "next_token") == len(sample("names.txt"))


def test_perplexity_scores_each_token_once(hub, project):
    made = Page("guides/perplexity.md").run().variables
    assert made["targets"] == len(project.ids("test")) - 1 > 128


def test_chat_tuning_scores_whole_replies_and_dialogs_have_an_example_for_each(hub, project):
    page, chats = Page("guides/chat.md"), sample("chats/everyday.jsonl")
    *replies, rest = first_targets(page.run(until="examples: turn").variables).split("<|im_end|>")
    assert replies and not rest
    assert all(f'"assistant", "content": "{reply}"' in chats for reply in replies)

    made = page.run().variables
    assert count_examples(made) == chats.count('"assistant"')
    assert made["batch"]["token_type_ids"].unique().tolist() == [0, 1]


def test_a_batch_of_preferences_starts_with_the_chosen_replies(project):
    made = Page("guides/preferences.md").run().variables
    reply = first_targets(made).removesuffix("<eos>")
    assert f'"chosen": [{{"role": "assistant", "content": "{reply}"' in sample("preferences.jsonl")
    assert len(made["batch"]["labels"]) == 16


def test_a_label_puts_two_replies_in_order(project):
    page = Page("guides/preferences.md")
    del page.blocks[: next(n for n, (_, text) in enumerate(page.blocks) if "by_label" in text)]
    page.run()
    row = {"input": "Name a bird.", "output_1": "A plum.", "output_2": "A heron."}
    rows = [row | {"label": 2}, row | {"input": "Name a fruit.", "label": 1}]
    project.source("labelled.jsonl", rows, kind="preference", map="by_label")
    project.build(vocab={"type": "byte"}, split=NO_HOLDOUT)
    corpus = Corpus(project.export)
    (batch,) = corpus.loader("train", batch_size=2, shuffle=False)
    replies = [corpus.tokenizer.decode(ids[ids != IGNORE].tolist()) for ids in batch["labels"]]
    assert replies == ["A heron.", "A plum.", "A plum.", "A heron."]


def test_translation_keeps_the_sides_aligned(project):
    made = Page("guides/translate.md").run().variables
    source = made["corpus"].tokenizer.decode(made["batch"]["input_ids"][0].tolist())
    sides = [sample(f"pairs/phrases.{side}").splitlines() for side in ("en", "de")]
    assert (source, first_targets(made).removesuffix("<eos>")) in zip(*sides, strict=True)


def test_the_classifier_keeps_its_tokenizer_when_new_texts_are_added(project):
    page = Page("guides/classify.md").run(until="new.csv")
    vocabulary = project.manifest["vocabulary"]
    page.run()
    assert project.manifest["vocabulary"] == vocabulary


def test_a_loss_spike_is_traced_to_its_line(project):
    Page("guides/loss-spike.md").run()
