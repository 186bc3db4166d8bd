"""Routes that need the latest snapshot's arrays, which are loaded on first use."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from nid_stream.records.record import Record
from nid_stream.web.api import schemas
from nid_stream.web.api.responses import PLAIN_TEXT_RESPONSE, build_json_response, describe_errors
from nid_stream.web.cached_reader import CachedStateReader

_MIN_WORD_SHARE = 0.05
_EMPTY_RESULT: dict[str, Any] = {"topics": {}, "topic": None, "label": None, "fit": 0.0}


def create_router(reader: CachedStateReader) -> APIRouter:
    """Return the router for word search and inference."""
    router = APIRouter(tags=["model"], responses=describe_errors(422))

    @router.get("/search", name="search")
    def search_topics(word: Annotated[str, Query(max_length=200)]) -> list[schemas.WordShare]:
        """The current topics that use a word or name most. Case and accents are ignored."""
        lookup = reader.get_word_lookup()
        shares = lookup.compute_topic_shares(word) if lookup else {}
        return [
            schemas.WordShare(topic=topic, share=share)
            for topic, share in sorted(shares.items(), key=lambda pair: -pair[1])
            if share >= _MIN_WORD_SHARE
        ]

    @router.post(
        "/infer",
        name="infer",
        response_model=schemas.Inferred,
        responses={413: PLAIN_TEXT_RESPONSE},
    )
    def infer_topics(body: schemas.Texts) -> Response:
        """The topic shares of each text, under the latest snapshot. Nothing is learned or saved."""
        from nid_stream.sinks.tags import iter_tag_fields

        snapshot = reader.get_model_snapshot()
        if snapshot is None:
            return build_json_response(
                {"version": None, "results": [_EMPTY_RESULT] * len(body.texts)}
            )
        labels = {topic.id: topic.label for topic in snapshot.topics}
        shares_and_fits = snapshot.compute_shares_and_fits([Record(text) for text in body.texts])
        tags = iter_tag_fields(labels, snapshot.version, *shares_and_fits, [None] * len(body.texts))
        results = [{name: tag[name] for name in _EMPTY_RESULT} for tag in tags]
        return build_json_response({"version": snapshot.version, "results": results})

    return router
