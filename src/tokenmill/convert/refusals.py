"""Refuse a source that is more than its tokens, which are all that the trainers' files hold."""

from typing import NoReturn

from tokenmill.loader import Corpus, OptionError
from tokenmill.params.kinds import TRAITS


def refuse_more_than_tokens(corpus: Corpus, name: str) -> None:
    """Refuse what the manifest shows that no format holds. Only the rows show a loss mask."""
    source = corpus.manifest.sources[name]
    if source.keep:
        why = f"keeps the column {source.keep[0]!r}, and these files hold only tokens"
        raise _refusal(corpus, name, f"{why}. If you do not need it, remove sources.{name}.keep")
    if (traits := TRAITS[source.kind]).two_sided or traits.branches:
        why = f"has {source.kind}s, and these files cannot tell their sides apart"
        wanted = f"the {traits.branches[0]} replies" if traits.branches else "both sides"
        advice = (
            f"To train on {wanted} as plain text, set the kind to text, with a template in `field`"
        )
        raise _refusal(corpus, name, f"{why}. {advice}")


def refuse_loss_mask(corpus: Corpus, name: str) -> NoReturn:
    window = corpus.manifest.params["window"]
    if (window | window["overrides"].get(name, {}))["loss"] == "all":
        why = "replies that are context only, or history that examples repeat"
        advice = "Leave out such chats with `where` or a `map`"
    else:
        why, advice = "prompts", "To train on the prompts too, set window.loss to all"
    no_mask = "which are no targets, and these files hold no loss mask"
    raise _refusal(corpus, name, f"has {why}, {no_mask}. {advice}")


def _refusal(corpus: Corpus, name: str, why: str) -> OptionError:
    others = ", or name the other sources with --source" * (len(corpus.sources) > 1)
    return OptionError(f"source {name} {why}. Otherwise train with tokenmill.loader{others}")
