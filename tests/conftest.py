import os

import pytest
from hypothesis import HealthCheck, settings

collect_ignore = ["ecosystem"]  # `make ecosystem` names that folder, and has the libraries for it.

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_common)
settings.register_profile("long", max_examples=5000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True, scope="session")
def _no_real_logins(tmp_path_factory):
    os.environ["MCP_SANSIO_CREDENTIALS"] = str(tmp_path_factory.mktemp("logins") / "credentials.json")
