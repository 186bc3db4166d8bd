"""Validate the saved state of a model, alone or in a checkpoint, and that a prior can be saved."""

from nid_stream import priors
from nid_stream.errors import NidStreamError
from nid_stream.persistence.validation import StateNode
from nid_stream.snapshot.validation import validate_snapshot
from nid_stream.stories.validation import validate_tracker
from nid_stream.text.validation import validate_encoder
from nid_stream.topics.validation import validate_topic_stage


def validate_prior(prior: object) -> None:
    """Raise `NidStreamError` for a prior of a user's class, which `load` could not rebuild."""
    prior_type = type(prior)
    is_builtin = getattr(priors, prior_type.__name__, None) is prior_type
    if not (isinstance(prior, str) or is_builtin):
        raise NidStreamError(
            f"prior must be of a class in nid_stream.priors, not {prior_type.__name__}: "
            "define a custom prior with LaplaceExponent"
        )


def validate_checkpoint(checkpoint: StateNode) -> None:
    """Validate the model in `checkpoint`."""
    validate_model(checkpoint["state"]["model"])


def validate_model(model: StateNode) -> None:
    """Raise `ValueError` unless every array is safe for the kernels to read."""
    n_words, block = validate_encoder(model["encoder"]), model["intake"]
    block_document_count = block["notes"].check_list(block["documents"].check_documents(n_words))
    block.require(
        block["given"].check_count() >= block_document_count,
        "has more documents than its record count",
    )
    block["size"].check_count()
    n_topics = validate_topic_stage(model["engine"], n_words)
    if model["snapshot"]:
        validate_snapshot(model["snapshot"])
        model["snapshot"]["topics"].check_list(n_topics)
    if model["stories"]:
        validate_tracker(model["stories"], n_words)
    model["next_story_id"].check_count()
