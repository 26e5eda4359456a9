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


def test_answers_that_differ_only_in_how_many_are_yes_keep_their_lengths():
    y = np.arange(900) % 3
    answers = np.random.default_rng(0).random((900, 100)) < np.array([0.1, 0.4, 0.8])[y, None]
    assert fastdc.metrics.clustering_accuracy(y, fastdc.MDEC(3, random_state=0).fit_predict(answers)) > 0.97
