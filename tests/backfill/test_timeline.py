import numpy as np
import pytest

from nid_stream.backfill.timeline import Timeline
from nid_stream.model.forgetting import Forgetting


@pytest.mark.parametrize("half_life", [1000, "1000h"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)], ids=str)
def test_shards_are_weighed_by_their_dates_in_any_order(half_life, order):
    forgetting, weights = Forgetting(), np.zeros(3)
    for shard_index in order:
        timeline = Timeline(half_life)
        timeline.add_times(1.6e9 + 3600.0 * np.arange(1000 * shard_index, 1000 * (shard_index + 1)))
        weight, decay_factor = timeline.replay(forgetting)
        weights *= decay_factor
        weights[shard_index] = weight
    assert weights == pytest.approx([0.25, 0.5, 1], rel=0.05)
