"""Raw text in, training batches out. Training code starts at `tokenmill.loader.Corpus`."""
