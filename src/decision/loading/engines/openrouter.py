"""``openrouter:NAME``, or ``openrouter:NAME@PROVIDER`` to pin who serves it."""

from typing import Any, ClassVar

from decision.loading.engines import openai
from decision.loading.engines.endpoints import Host


class Plan(openai.Plan):
    subject = "'openrouter:' models"
    host = Host("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", versioned=True)
    reports_cost = True
    reasoning_off: ClassVar[dict[str, Any]] = {"reasoning": {"effort": "none"}}

    def output_limits(self) -> list[dict[str, Any]]:
        return [{"max_tokens": openai.LEAST_OUTPUT}]  # From the start, since any request may go to another provider.

    def request_fields(self) -> dict[str, Any]:
        routing = {"require_parameters": True}  # Or it would route to providers that drop logprobs.
        model, at, provider = self.name.partition("@")
        if not at or provider.startswith("preset/"):
            return {**super().request_fields(), "provider": routing}
        pinned = {**routing, "only": [provider], "allow_fallbacks": False}
        return {**super().request_fields(), "model": model, "provider": pinned}
