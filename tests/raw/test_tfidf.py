"""Words, and the encoder that only counts them."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastdc.data.raw import Raw
from fastdc.features.embedder import Embedder
from fastdc.features.text import count_words, words
from fastdc.runtime.progress import Progress
from fastdc.runtime.state_file import read_state, write_state

QUIET = Progress(False)


def fit(texts):
    return Embedder.fit(Raw("text", texts), "tfidf", "cpu", QUIET)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can't top_up 'twice', 2x!", "i can't top up twice 2x"),
        ("Can’t ÉTÉ e\u0301te\u0301 ＡＢ", "can't été été ab"),
        ("Привет, мир", "привет мир"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        ("مرحبا بالعالم", "مرحبا بالعالم"),
        ("退款很慢，iPhone坏", "退款 款很 很慢 iphone 坏"),
        ("กินข้าว", "กิน นข้ ข้า าว"),
        ("🙂 ...", ""),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected.split()


@given(st.text("aZ19'_ -\n"))
def test_the_quick_way_for_ascii_finds_the_same_words(text):
    assert [*words(text), "é"] == words(text + " é")


@given(st.lists(st.text("ab c", max_size=9), min_size=1))
def test_counts_match_the_words(texts):
    counts, found = count_words(texts)
    for text, row in zip(texts, counts.toarray(), strict=True):
        assert Counter(dict(zip(found, row, strict=True))) == Counter(words(text))


def test_the_saved_vocabulary_has_no_word_of_a_single_row(tmp_path):
    texts = ["lost card alice alice", "card lost", "refund late", "late refund"]
    embedder, fitted = fit(texts)
    write_state(tmp_path / "model", embedder)
    assert b"lice" not in (tmp_path / "model").read_bytes()
    loaded = read_state(tmp_path / "model")[1]
    again = loaded.apply(Raw("text", ["LATE new refund", texts[0]]), "cpu", QUIET)
    np.testing.assert_array_equal(again.matrix.toarray(), fitted.matrix.toarray()[[2, 0]])
    assert loaded.reads_as(embedder) and not loaded.reads_as(fit(texts[:2])[0])


def test_forms_of_a_word_are_alike_and_common_words_count_for_little():
    texts = ["how is the refund", "refunded", "how is the card", "cards", *["how is the"] * 8]
    vectors = fit(texts)[1].matrix.toarray()[:4]
    assert (vectors @ vectors.T - 2 * np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2]


def test_texts_without_a_known_word_are_named_once():
    with pytest.warns(UserWarning, match=r"2 text\(s\) are empty.*row\(s\) 2, 4,") as caught:
        embedder, found = fit(["lost card", " ", "lost card", "zebra"])
    assert (len(caught), found.matrix.shape[0], found.is_usable.tolist()) == (1, 2, [True, False] * 2)
    with pytest.warns(UserWarning, match="1 text"):
        assert embedder.apply(Raw("text", ["zebra"]), "cpu", QUIET).matrix.shape[0] == 0


def test_mistakes():
    with pytest.raises(ValueError, match="every text is empty"):
        fit(["", " "])
    with pytest.raises(ValueError, match="only numbers"):
        fit(["1.5", "", "2e-3"])
    with pytest.raises(ValueError, match="nothing is left to cluster"):
        fit(["one", "two"])
    with pytest.warns(UserWarning, match="file names as text"):
        embedder, _ = fit(["a.jpg", "b.JPG"])
    with pytest.raises(ValueError, match="fitted on texts"):
        embedder.apply(Raw("image", [Path("a.jpg")]), "cpu", QUIET)
    with pytest.raises(ValueError, match="not pictures"):
        Embedder.fit(Raw("image", [Path("a.jpg")]), "tfidf", "cpu", QUIET)


def test_it_needs_no_extra_and_the_default_says_so():
    script = """
import sys
sys.modules.update(dict.fromkeys("sklearn transformers sentence_transformers huggingface_hub PIL".split()))
from fastdc.features.embedder import Embedder, Progress, Raw
texts = Raw("text", ["a b", "a c"])
print(Embedder.fit(texts, "tfidf", "cpu", Progress(False))[0].vocabulary[0].names)
Embedder.fit(texts, None, "cpu", Progress(False))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['a']\n"
    assert "'text' extra" in done.stderr and 'encoder="tfidf"' in done.stderr
