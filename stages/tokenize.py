"""Turn each shard's text into ids."""

import msgspec

from tokenmill.base.executor import Job, run_jobs
from tokenmill.base.layout import ASSIGNED, CLEANED, INGESTED, TOKENIZED, VOCAB, Index
from tokenmill.base.ledger import by_source
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.base.tokens import TOKENIZER_FILE, VOCAB_FACTS, VocabFacts
from tokenmill.format import TOKENIZER
from tokenmill.tokenize.plan import plan_source
from tokenmill.tokenize.shard import measure_frame, tokenize_shard


def main(params: Params) -> str:
    assigned = Index.read(ASSIGNED)
    vocab = msgspec.json.decode((VOCAB / VOCAB_FACTS).read_bytes(), type=VocabFacts)
    tokenizer = VOCAB / TOKENIZER / TOKENIZER_FILE
    plans = {
        name: plan_source(source, params.tokenize.of(name), vocab, tokenizer.parent)
        for name, source in params.exported.items()
    }
    frames = {name: measure_frame(tokenizer, plan) for name, plan in plans.items()}

    jobs = [
        Job(
            (*map(shard.under, (CLEANED, INGESTED, ASSIGNED)), tokenizer, plans[shard.source]),
            shard.under(TOKENIZED),
        )
        for shard in assigned.shards
    ]
    tallies = run_jobs("tokenize", tokenize_shard, jobs, params.run)

    index = assigned.after(
        "tokenize",
        by_source(zip((shard.source for shard in assigned.shards), tallies, strict=True)),
        vocab=vocab,
        frames=frames,
        template=next((plan.template for plan in plans.values() if plan.template), ""),
    )
    index.write(TOKENIZED)
    return index.summary("tokenize")


if __name__ == "__main__":
    run_stage(main)
