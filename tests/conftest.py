import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.rules.harness")

# Every run draws the same examples. To search further, set HYPOTHESIS_PROFILE=thorough.
_SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _SEEDED, max_examples=20)
settings.register_profile("thorough", _SEEDED, max_examples=300)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
