import pytest

from reconciler.language.diagnostics import Diagnostic
from reconciler.providers.traffic import reports_throttling


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("api error ThrottlingException: Rate exceeded", True),
        ("api error RequestLimitExceeded: Request limit exceeded.", True),
        ("googleapi: Error 429: Quota exceeded, rateLimitExceeded", True),
        ("unexpected status 429 with error: SubscriptionRequestsThrottled", True),
        ("403 API rate limit exceeded for user", True),
        ("StatusCode: 429, Too Many Requests", True),
        ("api error VpcLimitExceeded: The maximum number of VPCs has been reached.", False),
        ("reading instance i-429: not authorized", False),
        ("Invalid value for throttle_settings.rate_limit", False),
    ],
)
def test_throttling_is_told_from_other_errors(text, expected):
    assert reports_throttling([Diagnostic("Cannot read", text)]) is expected
