"""What every stage shares: params, shards, the ledger and the executor."""
