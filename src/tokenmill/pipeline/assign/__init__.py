"""Decide which records are held out, and drop duplicates and contaminated records.

All steps work on one `SplitTable` (table.py), which holds each cleaned record's split in one byte.
They read the records' hashes from disk, a shard at a time (columns.py).

1. holdout.py takes valid and test from each source's train files (train_files.py). It goes by a
   hash (by_hash.py, by_label.py) of each record's group, prompt (prompts.py) or text. Or it takes
   the source's end (by_position.py), and cuts the copies of a document alike (copies.py, cuts.py).
2. leave_out.py drops duplicates (duplicates.py, originals.py) and contaminated records
   (contamination.py, ngrams.py), or removes just their matching lines (shorten.py).
3. overlap.py counts what valid and test still share with an earlier split.
"""
