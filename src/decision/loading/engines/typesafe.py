"""``typesafe:NAME``: any ``/v1/systemone`` server, which writes its own prompts."""

from decision.backends.remote.service import Service
from decision.backends.remote.systemone import SystemOneScorer
from decision.core.seams import Scorer
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, ProviderPlan


class Plan(ProviderPlan):
    subject = "'typesafe:' models"
    takes = SERVER_OPTIONS
    host = Host("https://api.typesafe.ai", "TYPESAFE_API_KEY", "TYPESAFE_BASE_URL")

    def connect(self, service: Service) -> Scorer:
        name = self.name or "jev-latest"
        return SystemOneScorer(f"{self.provider}:{name}", service, name)
