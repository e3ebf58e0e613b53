# Each stage lists all the code, params and data that can change its output.
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: python -m stages.download ${key}
      deps:
        - stages/download.py
        - src/tokenmill/download
        - &scripts stages/__init__.py
        - &package src/tokenmill/__init__.py
        - &base src/tokenmill/base
        - &format src/tokenmill/format.py
      params:
        - downloads.${key}
      outs:
        - data/downloads/${key}

  ingest:
    foreach: ${sources}
    do:
      cmd: python -m stages.ingest ${key}
      deps:
        - ${item.path}
        - stages/ingest.py
        - stages/hooks.py
        - src/tokenmill/ingest
        - *scripts
        - *package
        - *base
        - *format
      params:
        - sources.${key}
      outs:
        - data/ingested/${key}

  clean:
    cmd: python -m stages.clean
    deps: [data/ingested, stages/clean.py, stages/hooks.py, src/tokenmill/clean,
           *scripts, *package, *base, *format]
    params: [sources, clean]
    outs: [data/cleaned]

  assign:
    cmd: python -m stages.assign
    deps: [data/ingested, data/cleaned, stages/assign.py, src/tokenmill/assign,
           *scripts, *package, *base, *format]
    params: [sources, clean, split]
    outs: [data/assigned]

  vocab:
    cmd: python -m stages.vocab
    deps: [data/ingested, data/cleaned, data/assigned, data/tokenizers, stages/vocab.py,
           src/tokenmill/vocab, *scripts, *package, *base, *format]
    params: [sources, vocab]
    outs: [data/vocab]

  tokenize:
    cmd: python -m stages.tokenize
    deps: [data/ingested, data/cleaned, data/assigned, data/vocab, data/tokenizers,
           stages/tokenize.py, src/tokenmill/tokenize, *scripts, *package, *base, *format]
    params: [sources, tokenize]
    outs: [data/tokenized]

  window:
    cmd: python -m stages.window
    deps: [data/tokenized, stages/window.py, src/tokenmill/window,
           *scripts, *package, *base, *format]
    params: [sources, window]
    outs: [data/windowed]

  split:
    cmd: python -m stages.split
    deps: [data/windowed, stages/split.py, src/tokenmill/split.py,
           *scripts, *package, *base, *format]
    # DVC empties `export.path` before the export stage starts, so this one checks that folder.
    params: [split, export]
    outs: [data/split]

  export:
    cmd: python -m stages.export
    deps: [data/vocab, data/tokenized, data/windowed, data/split, stages/export.py,
           src/tokenmill/export, *scripts, *package, *base, *format]
    params: [sources, clean, vocab, tokenize, window, split]
    outs: ["${export.path}", data/metrics/lengths.csv]
    metrics: [data/metrics/summary.json]

plots:
  - Lengths:
      x: log2_tokens
      y:
        data/metrics/lengths.csv: [records, windows]
      x_label: log2 of the length in tokens
      y_label: share
