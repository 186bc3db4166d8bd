"""Secrets in URLs are masked in logs and links, and ordinary words are not. All are fake."""

import pytest

from nid_stream.utils.redaction import build_secret_redactor, redact_urls


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://u:p/w?#x@news.example/rss", "https://***@news.example/rss"),
        ("kafka://token@broker:9092/news-2024", "kafka://***@broker:9092/news-2024"),
        ("https://news.example/@desk/rss?abc&k=v#f", "https://news.example/@desk/rss?***&k=***"),
        ("https://news.example/rss?key=a:b@c", "https://news.example/rss?key=***"),
        ("https://a.example:8443/?user=a@b.example&k=c", "https://a.example:8443/?user=***&k=***"),
        ("https://news.example/rss?key=v: HTTP 404", "https://news.example/rss?key=***: HTTP 404"),
        ("https://news.example/my/pLmWqZxKtRbNvHsD.xml", "https://news.example/my/***.xml"),
        ("https://news.example/world-cup-2026/rss", "https://news.example/world-cup-2026/rss"),
        ("data/news.csv", "data/news.csv"),
    ],
)
def test_credentials_and_query_values_are_redacted(text, expected):
    assert redact_urls(text) == redact_urls(expected) == expected


@pytest.mark.parametrize(
    ("path", "secret"),
    [
        ("rss?access_code=letmein", "letmein"),
        ("rss?c=otter7pond", "otter7pond"),
        ("rss?k=Zx9.Qw8er7Ty6.u5", "Zx9.Qw8er7Ty6.u5"),
        ("rss?token=q7%2FLm2x%3D%3D", "q7/Lm2x=="),
        ("rss?token=q7/Lm2x==", "q7%2fLm2x%3d%3d"),
        ("rss?Zm9vYmFyMTIz4A==", "Zm9vYmFyMTIz4A=="),
        ("my/pLmWqZxKtRbNvHsD/rss", "pLmWqZxKtRbNvHsD"),
        ("my/qhzvkwpxnrtjbmdlsgfc/rss", "qhzvkwpxnrtjbmdlsgfc"),
        ("3f2a9c1e-77b0-4d5e-9a41-0c6de2f81b37.rss", "3f2a9c1e-77b0-4d5e-9a41-0c6de2f81b37"),
    ],
)
def test_a_secret_is_redacted_in_any_url_encoding(path, secret):
    redact_secrets = build_secret_redactor([f"https://news.example/{path}"])
    assert redact_secrets(f"https://news.example/1?t={secret}") == "https://news.example/1?t=***"


@pytest.mark.parametrize(
    "word", ["wirtschaftsnachrichten", "MachineLearning", "formula1racing", "top-10-us-news-2026"]
)
def test_ordinary_words_of_the_feed_url_are_not_redacted(word):
    redact_secrets = build_secret_redactor(
        [f"https://news.example/{word}/rss?tag={word}&section=technology"]
    )
    link = f"https://news.example/{word}/1?section=technology"
    assert redact_secrets(link) == link
