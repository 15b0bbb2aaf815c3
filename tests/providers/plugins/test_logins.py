import math

import pytest

from reconciler.language.values import NULL, Object
from reconciler.providers.plugins.logins import login_seconds


@pytest.mark.parametrize(
    ("provider", "argument", "variable", "seconds"),
    [
        ("vault", 90, "30", 90),
        ("vault", NULL, "30", 30),
        ("vault", 0, "soon", math.inf),
        ("consul", 90, "30", math.inf),
    ],
)
def test_the_lifetime_of_a_login(provider, argument, variable, seconds):
    config = Object({"max_lease_ttl_seconds": argument})
    assert login_seconds(provider, config, {"TERRAFORM_VAULT_MAX_TTL": variable}) == seconds
