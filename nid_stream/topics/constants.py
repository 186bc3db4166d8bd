"""Tuning constants of topic learning, with their rationale. docs/method.md has the measurements."""

# Topic count

MIN_DOCUMENTS = 10
"""With fewer documents no topic is published."""
MIN_DOCUMENTS_PER_TOPIC = 15
"""A topic estimated from fewer documents overfits one or two of them."""
INITIAL_TOPIC_COUNT, MIN_DOCUMENTS_PER_INITIAL_TOPIC = 20, 5
"""The default topic count needs fewer documents, so that one fetch of a feed yields topics."""
MAX_AUTO_TOPICS = 100
"""The moments must be sized before the number of topics is known."""

# Blocks and counts

MIN_BLOCK_DOCUMENTS, MAX_BLOCK_DOCUMENTS, MAX_BLOCK_ENTRIES = 300, 32_768, 4_000_000
"""Documents and (document, word) pairs between automatic refreshes. The maxima bound memory."""
SHORT_MEMORY_BLOCK_DOCUMENTS = 1000
"""A refresh has a fixed cost, which smaller blocks would pay too often in a backlog."""
LENGTH_WINDOW_SIZE = 200
"""The typical length of a document is the median over this many recent documents."""
SMOOTHING_COUNT = 0.023
"""The pseudo-count of every word in every topic."""
MIN_DOCUMENT_WEIGHT = 1e-4
"""A document with a lower weight on arrival is excluded from the topics."""
MIN_EFFECTIVE_DOCUMENTS = 1e-9
"""An empty block never decays the effective document count below this."""

# The moments

EXTRA_RANK = 14
"""The second moment's rank exceeds the topic count by this, to expose the tail of its spectrum."""
MAX_MOMENT_WORDS, MIN_MOMENT_WORD_COUNT = 8000, 1.5
"""Where EM follows, the moments only propose topics, and the frequent words are enough for that."""
REDUCED_MOMENT_WORDS = 4000
"""Under a half-life, or with fewer documents than this, more words only add noise and time."""
MAX_MOMENT_AXES = 64
"""The third moment's cost is cubic in its axes, and significant topics lie in the leading ones."""

# Restarts

WARMUP_DOCUMENT_COUNT, WARMUP_ENTRY_COUNT = 5000, 4_000_000
"""During warm-up, below these document and pair counts, the window is the whole stream."""
MIN_LAST_RESTART_DOCUMENTS = 2000
"""Topics from fewer documents restart once more, even if one block has ended the warm-up."""
RESTART_GROWTH_FACTOR = 1.5
"""During warm-up, topics restart each time that the stream has grown by this factor."""
DRIFT_THRESHOLD = 0.005
"""Without a half-life, topics restart when `StreamStatistics.compute_drift` exceeds this. Shuffled
corpora stay below 0.001, years of dated news reach 0.01, and input grouped by theme 0.05."""

# EM

MAX_WINDOW_DOCUMENTS, MAX_NO_DECAY_WINDOW_DOCUMENTS, MAX_WINDOW_ENTRIES = 4096, 16_384, 1_300_000
"""The window's capacity in documents, with and without a half-life, and in pairs."""
MIN_WINDOW_WEIGHT_RATIO = 0.1
"""A document below this fraction of the largest weight is evicted from the window."""
MAX_FOLD_IN_FRACTION = 1 / 8
"""New documents are only folded in, which is cheaper, until they reach this fraction of the
stream, the effective document count, or the selection interval."""
INITIAL_FIT_STEPS, UNREFINED_FIT_STEPS = 4, 10
"""Steps that fit a new document's mixture before the sweeps, and where no sweeps follow."""
SWEEP_COUNT, REDUCED_SWEEP_COUNT = 5, 3
"""Sweeps over the window, and fewer if at most a fifth of it is new. More gain nothing."""
RARE_WORD_TOKENS = 15.0
"""A word with fewer tokens would stay in its first topic, so it is smoothed before the sweeps."""

# Selection

SELECTION_INTERVAL_DOCUMENTS = 400
"""Documents between two selections, which are the most expensive step of a refresh."""
MAX_SELECTION_DOCUMENTS, MAX_SELECTION_ENTRIES = 2000, 300_000
"""Limits on the sample of a selection. It requests at least half of this many documents."""
CANDIDATE_COUNT = 4
"""Candidates from each of the two sources, in addition to those that fill unused capacity."""
MAX_CANDIDATE_SIMILARITY = 0.9
"""A component with a larger cosine to a topic duplicates it, and is not a candidate."""
POOR_FIT_FRACTION = 0.25
"""The fraction of recent documents, the worst fitted, whose moments provide candidates."""
CANDIDATE_RECENT_TOKEN_FRACTION, CANDIDATE_TOTAL_TOKEN_FRACTION = 0.3, 0.05
"""A candidate starts with these fractions of its share of the recent tokens and of all tokens."""
CANDIDATE_SWEEPS = 4
"""Sweeps in which topics and candidates are fitted jointly. Twice as many chose no better."""
MIN_CANDIDATE_DOCUMENTS = 2.0
"""A candidate with fewer weighted held-out documents overfits a single article."""
MIN_MERGE_LOSS_RATIO = 0.1
"""A candidate is redundant if merging it into a topic loses under this fraction of its gain."""
STANDARD_ERROR_MARGIN, STRICT_STANDARD_ERROR_MARGIN = 1.0, 3.0
"""Standard errors subtracted from a candidate's gain: more if the moments support no new topic."""
MIN_RELATIVE_GAIN, MIN_UNSUPPORTED_RELATIVE_GAIN = 0.005, 0.15
"""Fractions of the typical topic's value. A candidate below the first is always dropped. One below
the second is dropped unless the moments support that many topics."""
HYSTERESIS, CHURN_PENALTY, CHURN_HALF_LIFE = 0.6, 380.0, 1000
"""Under a half-life, a candidate must beat a topic by HYSTERESIS (1 + CHURN_PENALTY churn). A
stable feed admits a new theme at once, and a volatile one replaces about 1% per 300 documents."""
MIN_CHURN_TOPICS = 25
"""Churn is a fraction of at least this many topics, or one change would freeze a small model. A
selection replaces about one in this many topics at most, per CHURN_HALF_LIFE documents."""
RECENCY_WEIGHT = 0.6
"""Under a half-life, a topic's share is lowered by this fraction towards its recent share."""
NO_DECAY_HYSTERESIS, HORIZON_DOCUMENTS = 1.5, 8192
"""Without a half-life, hysteresis grows with the document count beyond HORIZON_DOCUMENTS, so that
a transient story does not replace a large established topic."""

# Anchors and topic ids

ANCHOR_DOCUMENTS, MAX_ANCHOR_MASS_RATIO = 20, 0.4
"""An anchor's mass in typical documents, and its upper bound relative to the mean topic mass.
A heavier one keeps more ids, and predicts new documents worse."""
MIN_ANCHOR_PROBABILITY = 1e-4
"""An anchor holds the words with a higher probability, typically about a thousand."""
MIN_CORE_OVERLAP, MIN_CORE_WEIGHT_RATIO = 0.4, 0.8
"""A topic keeps its id while MIN_CORE_OVERLAP of its original core words are core words. Ties have
no order, so it also suffices that they have MIN_CORE_WEIGHT_RATIO of the current core's weight."""
MIN_RELATED_SIMILARITY = 0.5
"""The minimum weighted cosine for inheriting an id or succeeding it, and the minimum plain cosine
for reporting a split or a merge."""
MIN_MERGE_SIMILARITY = 0.4
"""The minimum weighted cosine for a merge. It is lower, since the target has another theme too."""
MIN_IDENTICAL_SIMILARITY = 0.75
"""Two topics with this similarity have nearly the same documents, across a restart."""
MIN_PINNED_PROBABILITY_RATIO = 0.5
"""A pinned topic keeps at least this fraction of each anchor word's probability."""
PINNED_WORD_COUNT, MIN_PINNED_OVERLAP = 25, 0.6
"""A pinned topic accepts an update only if it covers this fraction of its top anchor weights."""
SAME_SUBJECT_SIMILARITY = 0.5
"""A topic with this cosine to a pinned one would split its documents, so it is removed."""

SETTLING_DOCUMENTS = 5000
"""The number of learned documents after which topics have settled, and articles keep their tags."""
