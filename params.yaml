# yaml-language-server: $schema=params.schema.json
# tokenmill's docs/params.md describes each key. Keys may be left out, but DVC needs every section.

downloads: {}            # such as {books: {url: ...}}, which is saved in data/downloads/books

sources:
  stories:
    path: data/raw/stories   # a local file or folder
    kind: text               # text | chat | preference | pair
    # files: "*.txt"         # files to pool, or by split: {train: "train.*", valid: "dev.*"}
    # format: jsonl          # by default, the file's suffix decides
    # field: text            # the column to read; a pair takes two columns or suffixes: [en, de]
    # encoding: utf-8
    # group: author          # documents with the same value in this column share a split
    # keep: [label]          # columns to include in batches
    # where: {lang: en}      # read only matching rows
    # map: flatten           # a function in stages/hooks.py that reshapes each row
    # ignore: [notes]        # columns to leave out
    # system: "Be brief."    # the system prompt for chats that have none
    # on_error: fail         # at a bad record: fail | skip

clean:
  unit: document         # what one record of text is: document | paragraph | line
  boilerplate: false     # remove lines that many documents share
  boilerplate_documents: 10
  fix_unicode: false     # repair wrongly decoded text
  remove_control: false
  normalize: NFC         # NFC | NFKC | NFD | NFKD | none
  mask: []               # any of email, phone, ip
  unwrap: false          # join hard-wrapped lines
  collapse_spaces: false
  lowercase: false
  replace: []            # [pattern, replacement] pairs
  languages: []          # keep only these, such as [en, de]
  min_chars: 0
  max_chars: null
  quality: false         # Gopher's rules for English prose
  repetition: false      # Gopher's rules on repeated text
  limits: {}             # change those rules, such as {min_words: 20}
  drop_matching: []      # regular expressions
  keep_matching: []
  filters: []            # functions in stages/hooks.py
  dedup: none            # none | exact | near
  near_threshold: 0.8
  decontaminate: false   # drop training text that shares n-grams with valid or test
  contaminated: drop     # drop | remove_lines
  ngram_words: 13

vocab:
  type: bpe              # char | byte | word | bpe | unigram | wordpiece | pretrained
  size: 8192
  name: null             # for pretrained: a Hub name, or a folder or file in data/tokenizers
  revision: null
  special: {}            # tokens to add, such as {pad: <pad>, sep: <sep>}
  pad_to_multiple: 1
  sample_bytes: 100000000
  weights: {}            # each source's share of the text to fit on, such as {english: 1, hindi: 1}
  digits: auto           # how numbers are split: auto | whole | triples | single

tokenize:
  bos: auto              # auto | true | false
  eos: auto
  template: auto         # the chat template: auto | builtin | plain | a file in data/tokenizers
  template_args: {}      # its arguments, such as {enable_thinking: false}
  specials_in_text: auto # what a string such as </s> in the data is: auto | text | tokens
  languages: []          # for NLLB and mBART, such as [eng_Latn, deu_Latn]
  pairs: auto            # auto | joined (to classify) | apart (to translate)
  prefix: ""             # text before the source side of each pair

window:
  context_length: 256
  stride: null           # null means context_length
  mode: auto             # concat | slide | pack | single; auto means concat for text, else single
  lead_in: false         # in slide, pad before each record so that its first tokens are targets
  examples: conversation # one example per chat or per reply: conversation | turn
  loss: assistant        # a chat's targets: assistant | last | all
  too_long: fail         # fail | drop | keep_start | keep_end
  cut_side: both         # the side of a pair to truncate: both | source | target
  min_length: 0
  max_length: null

split:
  valid: 0.05            # a share, or a whole number of documents
  test: 0.05
  by: auto               # what is held out: auto | document | unit | position
  stratify: null         # a kept column whose labels each get their share
  seed: 0
  limit: null            # the most windows in each split, or such as {valid: 500}

run:                     # these keys never change the export
  engine: local          # local | ray
  workers: null          # null means one per core
  address: null          # the Ray head's HOST:PORT
  memo_gb: null          # the size of the cache of finished shards; 0 turns it off
