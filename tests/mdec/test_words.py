import numpy as np
from scipy import sparse

import fastdc


def test_long_and_short_documents_are_grouped_by_topic():
    rng = np.random.default_rng(0)
    topics, y = rng.dirichlet(np.full(3000, 0.1), 4), np.arange(800) % 4
    counts = np.array([rng.multinomial(rng.choice([40, 250]), topics[topic]) for topic in y])
    model = fastdc.MDEC(4, random_state=0).fit(sparse.csr_array(counts))
    assert (model.params_["scale"], model.params_["metric"]) == ("tfidf", "cosine")
    assert fastdc.metrics.clustering_accuracy(y, model.labels_) > 0.95
