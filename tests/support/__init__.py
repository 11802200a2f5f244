"""What the tests share."""

import pytest

pytest.register_assert_rewrite(
    "support.card_router", "support.commands", "support.traffic", "support.twins"
)
