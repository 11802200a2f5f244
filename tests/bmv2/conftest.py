import pytest
from support.sandbox import sandbox


@pytest.fixture
def box(tmp_path, sanitizer_logs):
    with sandbox(tmp_path, sanitizer_logs) as made:
        yield made
