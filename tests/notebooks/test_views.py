import pandas as pd
import pytest

import nid_stream
from nid_stream import NidStreamError
from nid_stream.cli import main

MARKUP_LABEL = "<img src=x> costs $5 or $\\frac"


@pytest.fixture(scope="module")
def archive(frame, tmp_path_factory):
    outlier = frame[:1].assign(id="stray", published_at=pd.Timestamp("2024-02-20"))
    outlier["body_text"] = " ".join(reversed(outlier["body_text"][0].split()))
    result = nid_stream.learn(
        pd.concat([outlier, frame]), tmp_path_factory.mktemp("state"), topics=4
    )
    first_id, *_, last_id = result.snapshot.topic_ids
    assert not main(["name", str(result.folder), str(first_id), MARKUP_LABEL])
    assert not main(["hide", str(result.folder), str(last_id)])
    return result


def test_the_view_shows_the_topics_as_text(archive):
    page = archive._repr_html_()
    assert "601 articles, from 2024-02-20 to 2024-03-31" in page
    assert page.count("<polyline") == 3
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page
    assert archive.snapshot.topics[-1].label not in page


def test_the_timeline_draws_the_shares_of_days_that_have_enough_articles(archive):
    topic = archive.snapshot.topic_ids[0]
    figure = archive.plot_timeline([topic])
    [axes] = figure.axes
    shares = archive.timeline(topic=topic, since="2024-03-01", until="2024-03-30")["share"]
    assert axes.lines[0].get_ydata().tolist() == shares.tolist()
    assert axes.get_title("left") == f"{topic}: {MARKUP_LABEL}"
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(archive.plot_timeline(step="week").axes) == 3


def test_the_outlets_plot_shows_topic_shares_by_outlet(archive):
    figure = archive.plot_outlets()
    [axes] = figure.axes
    outlet_labels = [label.get_text() for label in axes.get_xticklabels()]
    assert outlet_labels == ["north.example", "south.example"]
    for shares in axes.images[0].get_array():
        assert sorted(shares) == pytest.approx([0, 0.5], abs=0.02)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_missing_data_is_reported(archive):
    with pytest.raises(NidStreamError, match="topic 99"):
        archive.plot_timeline([99])
    with pytest.raises(NidStreamError, match="from west"):
        archive.plot_outlets(outlets=["west"])
    small_archive = nid_stream.learn(["One text is too few"])
    assert "too few articles" in small_archive._repr_html_()
    with pytest.raises(NidStreamError, match="no topics"):
        small_archive.plot_timeline()
