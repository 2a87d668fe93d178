import pytest

from oloproof_pipeline.network.urls import json_without_secrets, url_identity, without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see https://me:p@ss@a.test/x.png?sig=1 and s3://b/k?versionId=2", "see https://a.test/x.png and s3://b/k"),
        ('{"url": "HTTP://a.test/?key=1"}', '{"url": "HTTP://a.test/"}'),
        ("redis://:secret@a.test:6379/0", "redis://a.test:6379/0"),
        ("https://a.test/logo@2x.png", "https://a.test/logo@2x.png"),
        ("Is me@a.test right? Yes", "Is me@a.test right? Yes"),
    ],
)
def test_passwords_and_queries_are_removed(text, shown):
    assert without_secrets(text) == shown
    assert json_without_secrets({"a": [text, 1, None]}) == {"a": [shown, 1, None]}


def test_identity_keeps_the_query_but_not_its_credentials():
    assert url_identity("https://me:pw@a.test/run?api_key=1&model=big&token=2") == "https://a.test/run?&model=big&"
