from nid_stream import TopicModel
from nid_stream.daemon import warm_up
from nid_stream.stories import articles


def test_warm_up_compiles_the_story_kernels_with_the_signatures_of_a_real_run():
    warm_up.warm_up_stories()
    model = TopicModel(n_topics=2)
    model.learn_one("Harbour floods again")
    model.refresh()
    assert len(articles._count_terms.signatures) == 1
