"""What the stages share.

running a stage:      stage, params/, executor/, hooks, errors
what passes between:  layout (the folders), shards (text), streams and tokens (ids)
its accounts:         ledger, excerpts
work on whole arrays: arrays, hashes, words, minhash
packed files:         packed
"""
