"""Text is split into whole words, in any script."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import bayestwin as bt
from bayestwin.sufficient_statistics.naive_bayes.words import split_words

HINDI = ["खाना अच्छा है", "सेवा अच्छी है", "खाना बुरा है", "सेवा बुरी है"]
CLASSES = ["good", "good", "bad", "bad"]


@pytest.mark.parametrize(
    "text",
    [
        "खाना न अच्छा है",
        "খাবার ভালো",
        "உணவு நன்றாக",
        "كَتَبَ الوَلَدُ",
        "שָׁלוֹם עוֹלָם",
        "안 좋아요",
        "می\u200cخواهم",
    ],
)
def test_words_are_whole(text):
    assert split_words(text + "!") == unicodedata.normalize("NFC", text).split()


def test_latin_words_are_scikit_learns_however_accents_are_stored():
    text = "It's a Café, n°5 or 42_b; größe à Łódź"
    expected = CountVectorizer().build_analyzer()(text)
    assert split_words(text) == split_words(unicodedata.normalize("NFD", text)) == expected


def test_counts_are_those_of_the_whole_words():
    counts = CountVectorizer(analyzer=str.split).fit_transform(HINDI)
    model = bt.NaiveBayes("text", estimate="mean").fit({"t": HINDI}, CLASSES)
    expected = MultinomialNB().fit(counts, CLASSES).predict_proba(counts)
    assert_allclose(model.predict_proba({"t": HINDI}), expected)


@pytest.mark.parametrize(
    ("texts", "new"),
    [
        (["饭菜很好吃", "服务很好", "饭菜很差", "服务太差了"], ["环境很好", "味道太差"]),
        (
            ["料理がおいしい", "お茶もおいしい", "料理がまずい", "お茶もまずい"],
            ["パンはおいしい", "水がまずい"],
        ),
        (["อาหารดีมาก", "บริการดี", "อาหารแย่มาก", "บริการแย่"], ["ห้องดี", "ห้องแย่"]),
    ],
)
def test_scripts_without_spaces(texts, new):
    model = bt.NaiveBayes("text").fit({"t": texts}, CLASSES)
    assert (model.predict_proba({"t": new})[[0, 1], [1, 0]] > 0.6).all()


def test_a_model_saved_in_format_3_splits_words_as_it_did():
    """The file holds NaiveBayes("text", estimate="mean"), fitted on these texts."""
    texts, new = ["खाना अच्छा", "好吃 tasty", "कमल खराब", "难吃 bad"], ["कमला 好吃吗", "好吃"]
    model = bt.load(Path(__file__).parents[2] / "fixtures" / "words" / "format_3.btwin")
    for more, classes in (([], []), (["कमली 好吃吗"], ["good"])):
        if more:
            model.partial_fit({"t": more}, classes)
        reader = CountVectorizer().fit(texts + more)
        prior = (np.array([2, 2 + len(more)]) + 1) / (6 + len(more))
        old = MultinomialNB(class_prior=prior).fit(
            reader.transform(texts + more), CLASSES + classes
        )
        assert_allclose(model.predict_proba({"t": new}), old.predict_proba(reader.transform(new)))


def test_a_pattern_is_saved_and_holds_for_every_batch(tmp_path):
    model = bt.NaiveBayes("text", token_pattern=r"\S+").fit({"t": ["a :)", "a :("]}, ["up", "down"])
    bt.save(model, tmp_path / "m")
    model = bt.load(tmp_path / "m").partial_fit({"t": ["b :)"]}, ["up"])
    assert model.predict({"t": [":(", ":)"]}).tolist() == ["down", "up"]
    with pytest.raises(bt.InputError, match="was split into words with token_pattern"):
        model.set_params(token_pattern=None).partial_fit({"t": ["more"]}, ["up"])
    with pytest.raises(bt.InputError, match="token_pattern must be"):
        bt.NaiveBayes("text", token_pattern="(").fit({"t": HINDI}, CLASSES)
