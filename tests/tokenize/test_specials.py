"""Text that spells a special token: `tokenize.specials_in_text`."""

import json

import pytest
from project import NO_HOLDOUT, chat, prose, scored
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tokenmill.errors import InputError

END = "<|endoftext|>"
GPT2 = {"type": "pretrained", "name": "openai-community/gpt2"}
SMOL = {"type": "pretrained", "name": "HuggingFaceTB/SmolLM2-135M-Instruct"}
STORIES = "".join(f"{story}\n{END}\n" for story in prose(12, words=8))
KEPT = "spellings of a special token kept as text"
TAKEN = "spellings of a special token taken as that token"


def notes(project):
    return project.manifest["ledger"]["tokenize"]["a"]["notes"]


@pytest.fixture
def own(project):
    """A project whose pretrained tokenizer has bytes, adds BOS, and has a chat template."""
    symbols = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>", "[ASK]", "<|turn|>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 256)])
    (folder := project.root / "data/tokenizers/own").mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"chat_template": "{% for m in messages %}[ASK]{{ m.content }}{% endfor %}"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return project.set(vocab={"type": "pretrained", "name": "own"}, split=NO_HOLDOUT)


def test_stories_between_end_tokens_stop_the_build_until_they_are_settled(project, hub):
    project.source("a.txt", STORIES).set(vocab=GPT2, split=NO_HOLDOUT)
    with pytest.raises(
        InputError, match=r"endoftext\|> in the record at a.txt:1.*\n.*{a: {\w+: tokens}}"
    ):
        project.build()
    project.build(tokenize={"specials_in_text": "tokens"})
    assert project.ids() == project.tokenizer.encode(STORIES).ids
    assert project.ids().count(50256) == notes(project)[TAKEN] == 12
    project.build(tokenize={"specials_in_text": "text"})
    assert (project.ids().count(50256), notes(project)[KEPT]) == (1, 12)
    assert project.text() == STORIES + END


def test_chats_in_a_models_own_format_get_its_markers(project, hub):
    texts = [
        f"<|im_start|>user\n{n}?<|im_end|>\n<|im_start|>assistant\nYes.<|im_end|>" for n in range(9)
    ]
    project.source("a.jsonl", texts).set(vocab=SMOL, split=NO_HOLDOUT)
    with pytest.raises(InputError, match="9 of 9 records"):
        project.build()
    project.build(tokenize={"specials_in_text": "tokens"})
    assert project.ids() == project.tokenizer.encode("".join(texts)).ids


@pytest.mark.parametrize("marker", ["</s>", "[ASK]", "<|turn|>"])
def test_a_tenth_of_a_sources_records_may_spell_a_marker(own, marker):
    texts = [f"{marker}{marker} a", f"b {marker}", *(f"<unk> {n}" for n in range(18))]
    own.source("a.jsonl", texts, shard_bytes=120).build()
    assert notes(own)[KEPT] == 21
    with pytest.raises(InputError, match="2 of 19 records"):
        own.source("a.jsonl", texts[:-1], shard_bytes=120).build()


def test_a_list_takes_only_its_tokens_and_only_in_its_source(own):
    own.source("a.txt", "a[ASK]b<unk>").source("b.txt", "<unk>")
    own.build(tokenize={"overrides": {"a": {"specials_in_text": ["[ASK]"]}}})
    assert [i for i in own.ids() if i > 255] == [256, 259, 257, 256, 257]
    assert (notes(own)[TAKEN], notes(own)[KEPT]) == (1, 1)


@pytest.mark.parametrize(
    ("value", "advice"), [(["[ASC]"], r"did you mean '\[ASK\]'"), ("token", "mean 'tokens'")]
)
def test_a_misspelled_choice_is_refused(own, value, advice):
    with pytest.raises(InputError, match=advice):
        own.source("a.txt", "a").build(tokenize={"specials_in_text": value})


def test_a_text_that_has_its_own_bos_or_eos_gets_no_second(own):
    own.source("a.jsonl", ["<s>a", "b</s>", "<s>c</s>\n", "d</s>e<s>"])
    own.build(tokenize={"specials_in_text": "tokens"})
    tokens = "".join(map(own.tokenizer.id_to_token, own.ids()))
    assert tokens == "<s>a</s>" + "<s>b</s>" + "<s>c</s>Ċ" + "<s>d</s>e<s></s>"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("keep_start", ["<s>abc</s>\n", "\n<s>abc</s>", "<s>abcd</s>"]),
        ("keep_end", ["<s>fgh</s>\n", "\n<s>fgh</s>", "<s>efgh</s>"]),
    ],
)
@pytest.mark.parametrize("kind", ["text", "pair"])
def test_truncation_keeps_a_texts_own_bos_and_eos_inside_white_space(own, kind, rule, expected):
    texts = ["abcdefgh</s>\n", "\n<s>abcdefgh", "abcdefgh"]
    own.source(
        "a.jsonl",
        [{"text": t} if kind == "text" else {"src": t, "tgt": t} for t in texts],
        kind=kind,
    )
    window = {"mode": "single", "context_length": 6, "too_long": rule}
    own.build(tokenize={"specials_in_text": "tokens"}, window=window)
    rows = ["".join(map(own.tokenizer.id_to_token, row["input_ids"])) for row in own.rows()]
    assert rows == [text.replace("\n", "Ċ") * (1 + (kind == "pair")) for text in expected]


def test_pairs_and_chats_take_tokens_too(project):
    project.source("a.jsonl", [{"src": "a<sep>b", "tgt": "c<eos>"}], kind="pair")
    project.source("b.jsonl", [chat("d<sep>", "e<pad>f")], kind="chat")
    project.build(vocab={"type": "byte"}, tokenize={"specials_in_text": "tokens"}, split=NO_HOLDOUT)
    assert scored(project) == [["<bos>c<eos>"], ["e<pad>f<eos>"]]
    assert project.tokenizer.decode(project.ids()) == "abc\nd\n\nef\n"


def test_a_prefix_always_has_real_tokens(own):
    own.source("a.jsonl", [{"src": "<unk>", "tgt": "b"}], kind="pair")
    own.build(tokenize={"prefix": "[ASK] "})
    assert [i for i in own.ids() if i > 255] == [256, 259, 257, 256, 257]


def test_a_split_by_position_never_cuts_through_a_token(project):
    vocab = {"type": "char", "special": {"eos": END}}
    project.source("a.txt", "a" * 84 + END + "bcd")  # test starts at character 95
    project.build(vocab=vocab, tokenize={"specials_in_text": "tokens"}, split={"valid": 0})
    assert (project.text(), len(project.ids("test"))) == ("a" * 84, 5)
    assert project.text("test") == f"{END}bcd{END}"
