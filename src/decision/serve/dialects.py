"""Other programs' routes, as translations to and from ``/v1/systemone``. Each request gets a dialect of its own."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from decision.core.answers import NoulAnswer, Response, ScoreAnswer
from decision.core.compound.parts import read_number
from decision.core.compound.rank import RankAnswer
from decision.core.questions import as_text
from decision.support.errors import DecisionError, InputError, quote, within

_QUESTION = "documents"  # So that an error names what the client sent.


class Dialect:
    """``/v1/systemone`` itself."""

    def request(self, body: Any) -> Any:
        return body

    def response(self, response: Response) -> dict[str, Any]:
        return response.to_wire()

    def place(self, path: tuple[str | int, ...]) -> tuple[str | int, ...]:
        """Where a place in the translated request is in the client's own."""
        return path

    @contextmanager
    def naming_places(self) -> Iterator[None]:
        """Give any error from the block its place in the client's own request."""
        try:
            yield
        except DecisionError as error:
            raise type(error)(error.message, self.place(error.path)) from None


class Basal(Dialect):
    """Its ``confidence`` is the top probability, a noul has one too, and a legend is text."""

    def response(self, response: Response) -> dict[str, Any]:
        wire = response.to_wire()
        for name, answer in response.answers.items():
            fields = wire["answers"][name]
            if isinstance(answer, NoulAnswer):
                fields["probabilities"] = {"true": answer.noul, "false": answer.probabilities["no"]}
            if isinstance(answer, ScoreAnswer):
                fields["legend"] = {index: as_text(level) or index for index, level in answer.legend.items()}
            if answer.type not in ("multi", "rank"):
                fields["confidence"] = answer.probability
        return wire


class Rerank(Dialect):
    """Cohere's. A long document is read whole, so its settings for cutting one are ignored."""

    def request(self, body: Any) -> Any:
        if not isinstance(body, dict):
            raise InputError(f"a request is an object with 'query' and 'documents', not {quote(body)}.")
        query, documents, fields = body.get("query"), body.get("documents"), body.get("rank_fields") or ["text"]
        if not isinstance(query, str) or not query.strip():
            raise InputError(f"expected text that is not blank, not {quote(query)}.", ("query",))
        if not isinstance(documents, list) or not documents:
            raise InputError(f"expected a list of one or more texts, not {quote(documents)}.", ("documents",))
        if not isinstance(fields, list) or not all(isinstance(each, str) for each in fields):
            raise InputError(f"expected a list of the documents' keys, not {quote(fields)}.", ("rank_fields",))
        texts = []
        for index, document in enumerate(documents):
            with within("documents", index):
                texts.append(_text(document, fields))
        limit = None if body.get("top_n") is None else read_number(body["top_n"], ("top_n",), int, 1, math.inf)
        self._returned = documents if body.get("return_documents") else None
        # With no final choice, since clients expect the scores to fall.
        rank = {"type": "rank", "instructions": "Is {candidate} relevant to the query?", "label": "Document", "top": 0}
        question = {**rank, "candidates": texts, "limit": limit}
        return {"model": body.get("model"), "state": query, "questions": {_QUESTION: question}}

    def response(self, response: Response) -> dict[str, Any]:
        answer, wire = response.answers[_QUESTION], response.to_wire()
        assert isinstance(answer, RankAnswer)
        results: list[dict[str, Any]] = [{"index": int(e.key), "relevance_score": e.score} for e in answer.ranking]
        if self._returned:
            for result in results:
                document = self._returned[result["index"]]
                result["document"] = document if isinstance(document, dict) else {"text": document}
        meta = {"tokens": wire["usage"], "warnings": [warning.message for warning in response.warnings]}
        return {"results": results, "meta": meta}


def _text(document: object, fields: list[str]) -> str:
    parts = [document.get(each) for each in fields] if isinstance(document, Mapping) else [document]
    if text := "\n".join(part for part in parts if isinstance(part, str) and part.strip()):
        return text
    raise InputError(f"expected text, or an object with text under {quote(fields)}, not {quote(document)}.")
