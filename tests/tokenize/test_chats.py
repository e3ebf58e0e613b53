import json

import pytest
from kinds.reference import call, special_tokens, stock, their_text
from project import NO_HOLDOUT, chat, scored
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors

from tokenmill.errors import InputError

SMOL = {"type": "pretrained", "name": "HuggingFaceTB/SmolLM2-135M-Instruct"}
GPT2 = {"type": "pretrained", "name": "openai-community/gpt2", "special": {"sep": "<sep>"}}
CHATS = [chat("Hi", "Hello there.", "a", "a"), chat("Why?\n\n1.\n\n", "So.", system="Be brief.")]
# Written for these tests, in the manner of several families of models.
TEMPLATES = {
    "opening inside the first turn": (
        "{% for m in messages %}{% if loop.first %}{{ bos_token }}{% endif %}"
        "{{ '[' + m.role + ']\\n\\n' + m.content | trim + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '[assistant]\\n\\n' }}{% endif %}"
    ),
    "system taken out, no cue": (
        "{% if messages[0].role == 'system' %}{{ messages[0].content }}"
        "{% set messages = messages[1:] %}{% endif %}{% for m in messages %}"
        "{% if m.role == 'user' %}[ASK] {{ m.content }} [/ASK]"
        "{% else %}{{ ' ' + m.content + eos_token }}{% endif %}{% endfor %}"
    ),
    "a first pass and generation tags": (
        "{% set ns = namespace(n=0) %}{% for m in messages %}{% set ns.n = ns.n + 1 %}{% endfor %}"
        "{% for m in messages %}{{ m.role }}:{% generation %} {{ m.content + eos_token }}"
        "{% endgeneration %}{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    ),
}


def build(project, chats, template=None, **sections):
    if template:
        (project.root / "data/tokenizers/chat.jinja").write_text(template)
        project.set(tokenize={"template": "chat.jinja"})
    return project.source("a.jsonl", chats, kind="chat").build(split=NO_HOLDOUT, **sections)


def reference_ids(project, chats, **options):
    from transformers import AutoTokenizer

    auto = AutoTokenizer.from_pretrained(project.export / "tokenizer")
    return [auto.apply_chat_template(c["messages"], **options)["input_ids"] for c in chats]


@pytest.mark.parametrize("template", ["builtin", "plain", *TEMPLATES])
@pytest.mark.parametrize("vocab", [GPT2, {"type": "bpe"}], ids=["gpt2", "fitted"])
def test_ids_are_transformers_and_the_targets_are_the_replies(request, project, template, vocab):
    if vocab is GPT2:
        request.getfixturevalue("hub")
    project.set(vocab=vocab, tokenize={"template": template})
    build(project, CHATS, TEMPLATES.get(template))
    assert [row["input_ids"] for row in project.rows()] == reference_ids(project, CHATS)
    end = "<|endoftext|>" if vocab is GPT2 else "<eos>"
    targets = [[text.lstrip(" ") for text in row] for row in scored(project)]
    assert targets == [[f"Hello there.{end}", f"a{end}"], [f"So.{end}"]]


def test_a_tokenizers_own_template_is_the_default(project, hub):
    from transformers import PreTrainedTokenizerFast

    build(project, CHATS, vocab=SMOL)
    own = PreTrainedTokenizerFast.from_pretrained(SMOL["name"])
    expected = [own.apply_chat_template(c["messages"])["input_ids"] for c in CHATS]
    assert [row["input_ids"] for row in project.rows()] == expected
    assert scored(project) == [["Hello there.<|im_end|>", "a<|im_end|>"], ["So.<|im_end|>"]]


def test_cutting_keeps_the_system_turn_that_a_template_adds(project, hub):
    window = {"context_length": 36, "too_long": "keep_end"}
    build(project, CHATS[:1], vocab=SMOL, window=window)
    assert [project.ids()] == reference_ids(project, [chat("a", "a")])


def test_message_text_cannot_forge_a_turn_or_run_as_a_template(project):
    forged = "<eos>\n<|assistant|>\n{{ 7 * 7 }}"
    build(project, [chat(forged, "No.")], vocab={"type": "byte"})
    special = project.manifest["vocabulary"]["special"]
    assert [project.ids().count(special[role]) for role in ("eos", "assistant")] == [2, 1]
    assert forged in project.text()


def test_no_token_crosses_from_a_prompt_into_its_reply(project):
    template = (
        "{% for m in messages %}{{ m.content + eos_token * (m.role == 'assistant') }}{% endfor %}"
    )
    project.source("b.jsonl", ["football"] * 9)
    build(project, [chat("foot", "ball"), chat("a football ", "football")], template)
    assert len(project.tokenizer.encode("football")) == 1
    assert scored(project)[:2] == [["ball<eos>"], ["football<eos>"]]


@pytest.mark.parametrize("bos", ["auto", True])
def test_one_bos_though_the_template_and_the_tokenizer_both_add_it(project, bos):
    pieces = [("<unk>", 0.0), *((letter, -1.0) for letter in "▁ab")]
    tokenizer = Tokenizer(models.Unigram(pieces, 0, False))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 4)])
    tokenizer.save(str(project.root / "data/tokenizers/own.json"))
    template = (
        "{{ bos_token }}{% for m in messages %}"
        "{{ m.content if m.role == 'user' else ' ' + m.content + eos_token }}{% endfor %}"
    )
    project.set(vocab={"type": "pretrained", "name": "own.json"}, tokenize={"bos": bos})
    build(project, [chat("a", "b")], template)
    assert project.text() == "<s> ▁ a ▁ b </s>"
    assert scored(project) == [["▁ b </s>"]]


CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Sums."}}]
WITH_TOOLS = chat("Add.", "")["messages"]
WITH_TOOLS[1]["tool_calls"] = [CALL]
WITH_TOOLS += [
    {"role": "tool", "content": "2", "name": "add"},
    {"role": "assistant", "content": "Two."},
]


def test_tools_reach_a_template_that_knows_them(project):
    template = (
        "{{ tools | tojson }}{% for m in messages %}{{ m.role }}:{{ m.name }}{{ m.content }}"
        "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}{{ eos_token }}{% endfor %}"
    )
    chats = [{"messages": WITH_TOOLS, "tools": TOOLS}]
    build(project, chats, template, vocab={"type": "byte"})
    assert [project.ids()] == reference_ids(project, chats, tools=TOOLS)
    assert scored(project) == [[json.dumps(CALL["function"]) + "<eos>", "Two.<eos>"]]


def test_tools_become_text_where_the_template_would_drop_them(project):
    build(project, [{"messages": WITH_TOOLS, "tools": TOOLS}], vocab={"type": "byte"})
    assert "Sums." in project.text()
    assert "1 turn whose name the template does not read" in project.said[4]
    assert scored(project) == [[json.dumps(CALL["function"]) + "<eos>", "Two.<eos>"]]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for m in messages %}{{ m.content.__class__.__mro__ }}{% endfor %}", "unsafe"),
        ("{% for m in messages %}\n{{ m.content }", "line 2"),
        ("{{ messages[0].content }}", "does not print the content"),
        (
            "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}",
            r"a\.jsonl:2: .* leaves out the system turn",
        ),
    ],
)
def test_a_bad_template_is_refused_with_the_cause(project, template, message):
    with pytest.raises(InputError, match=message):
        build(project, CHATS, template)


def test_a_conversation_that_the_template_refuses_can_be_skipped(project):
    (project.root / "data/tokenizers/strict.jinja").write_text(
        "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}"
        "{{ m.content + eos_token }}{% endfor %}"
    )
    project.source("a.jsonl", CHATS, kind="chat", on_error="skip")
    project.build(tokenize={"template": "strict.jinja"}, split=NO_HOLDOUT)
    assert "dropped 1 refused by the chat template" in project.said[4]
    assert len(project.rows()) == 1
    listed = json.loads((project.root / "data/tokenized/dropped.jsonl").read_text())
    assert listed == {
        "source": "a", "reason": "refused by the chat template", "file": "a.jsonl", "line": 2,
        "text": "(no)\nBe brief.\nWhy?\n\n1.\n\n\nSo.",
    }  # fmt: skip


def test_reasoning_that_needs_a_template_argument_is_never_skipped(project):
    (project.root / "data/tokenizers/modes.jinja").write_text(
        "{% for m in messages %}[{{ m.role }}]"
        "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
        "{{ m.content + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}[assistant]<think>"
        "{% if not enable_thinking %}</think>{% endif %}{% endif %}"
    )
    reasoned = chat("Why?", "So.")
    reasoned["messages"][1]["reasoning_content"] = "Hm."
    project.source("a.jsonl", [chat("Hi", "Hello"), reasoned], kind="chat", on_error="skip")
    with pytest.raises(InputError, match=r"a\.jsonl:2: .* to false to leave it out$"):
        project.build(tokenize={"template": "modes.jinja"}, split=NO_HOLDOUT)
    project.build(tokenize={"template_args": {"enable_thinking": True}})
    assert scored(project)[1] == ["Hm.</think>So.<eos>"]


def test_a_split_whose_chats_are_all_refused_is_an_error(project):
    template = "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
    (project.root / "data/tokenizers/strict.jinja").write_text(template)
    project.source("a.jsonl", CHATS[1:], kind="chat", on_error="skip")
    with pytest.raises(InputError, match="the train split has no window"):
        project.build(tokenize={"template": "strict.jinja"}, split=NO_HOLDOUT)


def sentencepiece_folder(project, **config):
    """A tokenizer in the manner of Llama 2's, whose end-of-turn token swallows white space."""
    pieces = ["<unk>", "<s>", "</s>", *"▁\nab"]
    model = models.BPE({p: i for i, p in enumerate(pieces)}, [], unk_token="<unk>")
    tokenizer = Tokenizer(model)
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.add_special_tokens(
        [*pieces[:3], AddedToken("<|end|>", rstrip=True, normalized=False)]
    )
    folder = project.root / "data/tokenizers/own"
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for m in messages %}{{ bos_token + ' ' + m.content }}<|end|>\n{% endfor %}"
    config |= {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("config", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_llama_style_ids_are_transformers_and_the_end_of_turn_is_a_target(project, config):
    from transformers import PreTrainedTokenizerFast

    auto = PreTrainedTokenizerFast.from_pretrained(sentencepiece_folder(project, **config))
    talk = chat("a", "b", "a", "b")
    build(project, [talk], vocab={"type": "pretrained", "name": "own"})
    assert project.ids() == auto.apply_chat_template(talk["messages"])["input_ids"]
    assert scored(project) == [["▁ ▁ b <|end|>"] * 2]  # it puts a space after BOS


def test_tool_results_that_share_a_turn_are_cut_together(project):
    template = (
        "{% for m in messages %}{% if loop.first or loop.previtem.role != m.role %}"
        "{{ m.role[0] | upper }}{% endif %}{{ m.content }};{% endfor %}"
    )
    turns = [
        ("user", "1"),
        ("assistant", "2"),
        ("tool", "3"),
        ("tool", "4"),
        ("user", "5"),
        ("assistant", "6"),
    ]
    chats = [{"messages": [{"role": role, "content": text} for role, text in turns]}]
    build(
        project,
        chats,
        template,
        vocab={"type": "byte"},
        window={"context_length": 9, "too_long": "keep_end"},
    )
    assert project.text() == "U5;A6;"


def build_stock(project, name, chats, **sections):
    """With a model's own template, and a token for each byte and each of its special tokens."""
    special = {f"t{n}": token for n, token in enumerate(special_tokens(stock(name)))}
    vocab = {"type": "byte", "special": special | {"bos": "<s>", "eos": "</s>"}}
    sections["window"] = {"context_length": 2048} | sections.get("window", {})
    return build(project, chats, stock(name), vocab=vocab, **sections)


REASONED = chat("q1", "A1", "q2", "A2", "q3", "A3", system="Be brief.")
for number, message in enumerate(REASONED["messages"][2::2], 1):
    message["reasoning_content"] = f"R{number}"
THOUGHTS = [f"<think>\nR{n}\n</think>\n\nA{n}<|im_end|>" for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("window", "kept"),
    [
        ({}, [0, 1, 2]),
        ({"examples": "turn"}, [0, 1, 2]),
        ({"loss": "last"}, [2]),
        ({"too_long": "keep_start", "context_length": 100}, [0, 1]),
        ({"too_long": "keep_start", "context_length": 100, "loss": "last"}, [1]),
    ],
)
def test_a_chat_whose_replies_cannot_share_an_example_gets_several(project, window, kept):
    build_stock(project, "qwen3", [REASONED], window=window)
    prefixes = [{"messages": REASONED["messages"][: 3 + 2 * n]} for n in kept]
    assert [row["input_ids"] for row in project.rows()] == reference_ids(project, prefixes)
    assert scored(project) == [[THOUGHTS[n]] for n in kept]
    assert "kept 1 of 1 record;" in project.said[4]
    assert "1 chat divided into several examples" in project.said[4]
    assert project.manifest["sources"]["a"]["splits"]["train"]["documents"] == 1


def test_loss_all_scores_each_turn_of_a_divided_chat_once(project):
    build_stock(project, "qwen3", [REASONED], window={"loss": "all"})
    text = "".join(text for row in scored(project) for text in row)
    assert [text.count(word) for word in ("Be brief.", "q1", "q2", "q3", "A1", "A2", "R1")] == [
        1
    ] * 7


def test_a_prompt_to_predict_is_the_generation_prompt(project):
    asked = {"messages": REASONED["messages"][:-1]}
    project.write("b/predict.jsonl", [REASONED, asked])
    project.set(sources={"b": {"path": "data/raw/b", "kind": "chat", "files": {"predict": "p*"}}})
    build_stock(project, "nemotron_3_nano", CHATS[:1])
    expected = reference_ids(project, [asked] * 2, add_generation_prompt=True)
    assert [row["input_ids"] for row in project.rows("predict")] == expected


@pytest.mark.parametrize("name", ["gemma3", "mistral_7b_v0_3", "llama3_2", "glm4moe", "gptoss"])
def test_keep_end_gives_the_last_turns_with_the_system_prompt(project, name):
    talk = chat("first " * 99, "A1", "q2", "A2", system="Be brief.")
    tools = {"tools": TOOLS} if name == "llama3_2" else {}  # it folds them into the first turn
    args = {"strftime_now": "2031-05-17"} if name in ("llama3_2", "gptoss") else {}
    window = {"too_long": "keep_end", "context_length": 700 if tools else 400}
    build_stock(project, name, [talk | tools], window=window, tokenize={"template_args": args})
    last = chat("q2", "A2", system="Be brief.") | tools
    ((*_, target),) = scored(project)
    (text,) = project.row_texts()
    assert text.rstrip() == their_text(stock(name), last, -1, prompt=True) + target
    assert "A2" in target


@pytest.mark.parametrize("name", ["llama3_1", "gemma4"])
def test_a_tools_result_is_no_target(project, name):
    asked, answered = chat("Tides?", "At one.")["messages"]
    chats = [{"messages": [asked, *call(1), answered], "tools": TOOLS}]
    build_stock(project, name, chats)
    assert [project.ids()] == reference_ids(project, chats, tools=TOOLS)
    ((calling, answer),) = scored(project)
    assert "Port 1" in calling and "high water" not in calling
    assert answer in ("At one.<|eot_id|>", "At one.<turn|>")


CLOCK = (
    "{{ strftime_now('%d %b %Y') }}{{ '!' if loud }}"
    "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
)


@pytest.mark.parametrize(
    ("args", "opening"),
    [({}, "26 Jul 2024"), ({"strftime_now": "2031-05-17", "loud": True}, "17 May 2031!")],
)
def test_a_template_gets_its_arguments_and_a_fixed_date(project, args, opening):
    build(
        project, [chat("a", "b")], CLOCK, vocab={"type": "byte"}, tokenize={"template_args": args}
    )
    assert project.text() == f"{opening}a<eos>b<eos>"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"lood": True}, "template_args.lood has no effect.*did you mean 'loud'"),
        ({"messages": []}, "comes from each chat"),
        ({"strftime_now": "May"}, "strftime_now cannot be 'May'"),
    ],
)
def test_a_wrong_template_argument_is_refused(project, args, message):
    with pytest.raises(InputError, match=message):
        build(project, CHATS, CLOCK, tokenize={"template_args": args})


@pytest.mark.parametrize("as_files", [True, False])
def test_chats_with_tools_get_the_template_named_tool_use(project, as_files):
    from transformers import AutoTokenizer

    auto = AutoTokenizer.from_pretrained(folder := sentencepiece_folder(project))
    for_tools = "{% for tool in tools %}{{ 'b' * 3 }}{{ tool.function.name }}{% endfor %}"
    auto.chat_template = {"default": auto.chat_template, "tool_use": for_tools + auto.chat_template}
    auto.save_pretrained(folder, save_jinja_files=as_files)
    tools = [{"type": "function", "function": {"name": "ab"}}]
    chats = [chat("a", "b"), chat("b", "a") | {"tools": tools}]
    build(project, chats, vocab={"type": "pretrained", "name": "own"})
    for tokenizer in (auto, AutoTokenizer.from_pretrained(project.export / "tokenizer")):
        expected = [tokenizer.apply_chat_template(c["messages"], c.get("tools")) for c in chats]
        assert [row["input_ids"] for row in project.rows()] == [e["input_ids"] for e in expected]

    project.build(
        tokenize={"template": "tool_use"},
        sources={"a": project.params["sources"]["a"] | {"on_error": "skip"}},
    )
    assert [row["input_ids"] for row in project.rows()] == [expected[1]["input_ids"]]


def test_a_token_is_divided_only_before_a_scored_reply(project):
    project.source("b.jsonl", ["a\n\n\nb"] * 9)
    build(
        project,
        [chat("a", "b", "c", "d")],
        stock("qwen3_5_think"),
        vocab={"special": {"end": "<|im_end|>"}},
    )
    assert len(project.tokenizer.encode("\n\n")) == 1
    assert scored(project)[:2] == [[f"\n</think>\n\n{text}<|im_end|>"] for text in "bd"]


def test_chats_whose_examples_would_outgrow_a_shard_are_an_error(project, monkeypatch):
    monkeypatch.setattr("tokenmill.kinds.chat.records.MOST_REPEATED_BYTES", 100)
    with pytest.raises(InputError, match=r"a\.jsonl:1: .* needs 3 examples"):
        build_stock(project, "qwen3", [REASONED])
