# yaml-language-server: $schema=params.schema.json
# tokenmill's docs/params.md describes each key. Keys may be left out, but DVC needs every section.

downloads: {}            # name: {url} (a file, pattern or list) or {hub}; lands in data/downloads/NAME

sources:
  stories:
    path: data/raw/stories   # a file or a folder, anywhere
    kind: text               # text | chat | preference | pair
    # files: "*.txt"         # a pattern, or one for each ready-made split: {train: "train.*", valid: "dev.*"}
    # format: jsonl          # by default from the file's name
    # field: text            # which column; for a pair, two columns or two file suffixes: [en, de]
    # encoding: utf-8        # a byte-order mark wins
    # group: author          # documents with the same value share a split
    # keep: [label]          # columns that travel to the batch
    # where: {score: {min: 3}}  # read only some rows; also a value, a list, max, not, matches
    # map: flatten           # a function in MAPS of stages/hooks.py, for rows of any other shape
    # ignore: [notes]        # columns that are not to be read
    # system: "Be brief."    # chats: for those that have no system turn
    # on_error: fail         # fail | skip (counted, and listed with file and line)

clean:
  unit: document         # document | paragraph | line
  boilerplate: false     # remove lines that many documents have
  boilerplate_documents: 10
  normalize: NFC         # NFC | NFKC | NFD | NFKD | none
  fix_unicode: false     # edits, in this order
  remove_control: false
  mask: []               # email, phone, ip
  unwrap: false
  collapse_spaces: false
  lowercase: false
  replace: []
  languages: []          # filters; such as [en, de]
  min_chars: 0
  max_chars: null
  quality: false
  repetition: false
  limits: {}
  drop_matching: []
  keep_matching: []
  filters: []            # names from FILTERS in stages/hooks.py
  dedup: none            # none | exact | near
  near_threshold: 0.8
  decontaminate: false   # drop training text that shares n-grams with valid or test
  contaminated: drop     # drop | remove_lines
  ngram_words: 13

vocab:
  type: bpe              # char | byte | word | bpe | unigram | wordpiece | pretrained
  size: 8192
  name: null             # pretrained: a Hub name, or a folder or file in data/tokenizers
  revision: null
  special: {}            # tokens to add, such as {pad: <pad>, sep: <sep>}
  pad_to_multiple: 1
  sample_bytes: 100000000
  weights: {}            # each source's share of the sample, such as {english: 1, hindi: 1}
  digits: auto           # bpe, unigram: auto | whole | triples | single

tokenize:
  bos: auto              # auto | true | false
  eos: auto
  template: auto         # chats: auto | builtin | plain | a file in data/tokenizers
  template_args: {}      # chats: for the template, such as {enable_thinking: false}
  specials_in_text: auto # auto | text | tokens | a list of the tokens to take as tokens
  languages: []          # NLLB, mBART: [eng_Latn, deu_Latn]
  pairs: auto            # auto | joined (one input, to classify) | apart (two, to translate)
  prefix: ""             # pairs: text before the source side

window:
  context_length: 256
  stride: null           # null = context_length
  mode: auto             # concat | slide | pack | single; auto = concat for text, else single
  lead_in: false         # slide: start from padding
  examples: conversation # chats: conversation | turn
  loss: assistant        # chats: assistant | last | all
  too_long: fail         # fail | drop | keep_start | keep_end
  cut_side: both         # pairs: both | source | target
  min_length: 0
  max_length: null

split:
  valid: 0.05            # a share, or a whole number of documents
  test: 0.05
  by: auto               # document | unit | position; auto = the first that gives 100 groups
  stratify: null         # a kept column
  seed: 0
  limit: null            # the most windows in each split but predict, or {train: ..., valid: ...}

run:                     # how, not what: no stage depends on it
  engine: local          # local | ray
  workers: null          # null = one a core
  address: null          # ray: a cluster's head, HOST:PORT; null starts one here
  memo_gb: null          # disk for shards to reuse; 0 = off
