"""The sizes and thresholds of story detection. Times are in days.

The thresholds were chosen on labelled headlines, summaries and full articles together.
"""

# Sizes, which bound the memory and the work for an article.
TERM_COUNT = 1 << 18
"""The size of the hash space of terms."""
MAX_STORIES = 1 << 15
"""Capacity of the story table. Single-article stories are evicted first."""
MAX_VECTOR_LENGTH = 48
"""An article or a centroid keeps this many highest-weighted terms. More do not help."""
INDEXED_TERM_COUNT, MAX_POSTINGS = 10, 16
"""A story is indexed under its top terms, and a term's posting list holds its latest stories."""
MAX_HEADLINE_TERMS = 10

# The weight of a term.
STEM_LENGTH = 6
"""Words that share a prefix of this length are one term. This performs as well as a stemmer."""
MAX_TOKEN_POSITION = 1000
"""Later tokens are ignored, because they add no information about the story."""
HEADLINE_WEIGHT = 3.0
CAPITALIZATION_BONUS = 0.4
"""The relative extra weight of a term that is always capitalised."""
IDF_HALF_LIFE_ARTICLES = 3000.0
"""Document frequencies decay, so that the IDF reflects the current stories."""
EMERGING_MAX_DAYS, EMERGING_MAX_ARTICLES, EMERGING_MAX_FRACTION = 14.0, 30, 0.04
"""An emerging story does not raise the document frequency of its own terms. It stops emerging at
this age, or once it has both this article count and this fraction of all articles. Otherwise a
permanent theme would absorb every article that mentions it.
"""
IDF_PSEUDOCOUNT = 4.5
"""Every term starts with this document frequency in 100 times as many articles."""
ABSENCE_PSEUDOCOUNT = 30.0
"""A term's weight is multiplied by the fraction of articles that lack it, smoothed with this many.
A term in every article thus soon has no weight, even while its IDF is near the prior.
"""

# Joining and merging.
JOIN_THRESHOLD, MERGE_THRESHOLD = 0.145, 0.19
TOP_TERM_DISCOUNT = 0.6
"""This fraction of a cosine's largest term is subtracted, so one shared name is not a match."""
LENGTH_EXPONENT, REFERENCE_LENGTH = -0.24, 10.0
"""Long texts overlap by chance, so their similarity is scaled by (terms / 10) to this power."""
SIZE_EXPONENT = 0.065
"""Similarity is scaled by the story's article count to this power, to favour large stories."""
GAP_HALF_LIFE_DAYS, MIN_TIME_DECAY = 1.0, 0.26
"""Similarity decays with the time gap to a story, down to the factor `MIN_TIME_DECAY`."""
CENTROID_HALF_LIFE_DAYS = 8.0
"""A centroid decays, so that it follows changes in the story's wording."""
MAX_IDLE_DAYS = 14.0
"""A story ends after this long without an article."""

# Announcing.
RECENT_HALF_LIFE_DAYS, BASELINE_HALF_LIFE_DAYS = 1.0, 240.0
"""A term's recent count spans a day, so that daily items are not bursts."""
MIN_RECENT_HALVINGS = 6.0
"""Early in a stream, the recent count halves at least this often over all articles read."""
MIN_BREAKING_ARTICLES, MIN_BREAKING_RECENT_COUNT = 3, 2.2
"""A breaking story needs this many distinct articles, and this decayed recent count."""
BURST_TERM_COUNT, MIN_RATE_RATIO = 3, 10.0
"""One of a story's top 3 terms must exceed 10 times its baseline rate. Significance alone would
also announce a busy day for quarterly results.
"""
MIN_TERM_RATE = 1e-4
"""Added to every baseline rate, so that a large feed needs more articles for an announcement."""
MIN_BURST_THRESHOLD, INITIAL_BURST_THRESHOLD = 16.0, 19.0
BURST_THRESHOLD_STEP, MAX_ANNOUNCEMENT_RATE = 0.25, 0.011
"""The threshold on the Poisson deviance rises by a step with each announcement and falls with each
article, which limits a feed to about `MAX_ANNOUNCEMENT_RATE` announcements per article.
"""
TERM_COOLDOWN_DAYS = 7.0
"""A term that has triggered an announcement triggers no other for this long."""
REANNOUNCE_RATE_THRESHOLD = 0.1
"""A story whose recent count has fallen below this may be announced again."""
MAX_LATENESS_DAYS = 2.0
"""An article further behind the clock than this joins its story, but triggers no announcement."""

# The clock.
MEDIAN_WINDOW_SIZE = 31
"""The clock follows the median of this many latest times."""
MAX_LATE_ARTICLES = 300
"""After this many consecutive articles with a late median, the clock is reset to the median."""
UNDATED_STEP_DAYS = 1 / 75
"""In a feed without times, each article advances the clock by this much."""
