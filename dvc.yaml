# Each stage lists all the code, params and data that can change its output. DVC rewrites these
# lists in dvc.lock after every stage, so they are kept short: they name whole folders, and
# data/code.json stands for the shared code, and for ingest's, which each source would list again.
stages:
  code:
    cmd: python -m stages.code
    deps:
      - stages/code.py
      - &scripts stages/__init__.py
      - src/tokenmill/arrays.py
      - &errors src/tokenmill/errors.py
      - &format src/tokenmill/format.py
      - src/tokenmill/kinds
      - &params src/tokenmill/params
      - src/tokenmill/pipeline/ingest
      - &runner src/tokenmill/runner
      - src/tokenmill/shards
    outs:
      - &code data/code.json

  download:
    foreach: ${downloads}
    do:
      cmd: python -m stages.download
      # These two lines make DVC refuse a name such as ../raw. The file says how.
      wdir: &project ./${key}/..
      vars: &plain_name [stages/names-cannot-have-slashes.yaml]
      # It lists its part of the shared code, so that an edit to the rest fetches nothing again.
      deps: [stages/download.py, src/tokenmill/pipeline/download,
             src/tokenmill/pipeline/ingest/archives.py, src/tokenmill/shards/folders.py,
             *scripts, *errors, *format, *params, *runner]
      params:
        - downloads.${key}
      outs:
        - data/downloads/${key}

  ingest:
    foreach: ${sources}
    do:
      cmd: python -m stages.ingest
      wdir: *project
      vars: *plain_name
      deps:
        - ${item.path}
        - stages  # the whole folder, for the hooks and whatever they use
        - *code
      params:
        - sources.${key}
      outs:
        - data/ingested/${key}

  clean:
    cmd: python -m stages.clean
    deps:
      - data/ingested
      - stages
      - src/tokenmill/pipeline/clean
      - &hashing src/tokenmill/pipeline/hashing
      - *code
    params: [sources, clean]
    outs: [data/cleaned]

  assign:
    cmd: python -m stages.assign
    deps: [data/ingested, data/cleaned, stages/assign.py, src/tokenmill/pipeline/assign,
           src/tokenmill/pipeline/clean, *hashing, *code]
    params: [sources, clean, split]
    outs: [data/assigned]

  vocab:
    cmd: python -m stages.vocab
    deps: [data/ingested, data/cleaned, data/assigned, data/tokenizers,
           stages/vocab.py, src/tokenmill/pipeline/vocab, *code]
    params: [sources, vocab]
    outs: [data/vocab]

  tokenize:
    cmd: python -m stages.tokenize
    deps: [data/ingested, data/cleaned, data/assigned, data/vocab, data/tokenizers,
           stages/tokenize.py, src/tokenmill/pipeline/tokenize, *code]
    params: [sources, tokenize]
    outs: [data/tokenized]

  window:
    cmd: python -m stages.window
    deps: [data/tokenized, stages/window.py, src/tokenmill/pipeline/window,
           &windows src/tokenmill/windows.py, *code]
    params: [sources, window]
    outs: [data/windowed]

  split:
    cmd: python -m stages.split
    deps: [data/windowed, stages/split.py, src/tokenmill/pipeline/split.py, *code]
    params: [split]
    outs: [data/split]

  export:
    cmd: python -m stages.export
    deps: [data/vocab, data/tokenized, data/windowed, data/split,
           stages/export.py, src/tokenmill/pipeline/export, *windows, *code]
    params: [sources, clean, vocab, tokenize, window, split]
    # DVC deletes its outputs, so it gets only our own entries of data/export, and not the folder.
    outs: [data/export/manifest.json, data/export/README.md, data/export/tokenizer,
           data/export/train, data/export/valid, data/export/test, data/export/predict,
           data/metrics/lengths.csv]
    metrics: [data/metrics/summary.json]

plots:
  - Lengths:
      x: log2_tokens
      y:
        data/metrics/lengths.csv: [records, windows]
      x_label: log2 of the length in tokens
      y_label: share
