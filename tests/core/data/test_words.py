"""Splitting text into words, choosing a vocabulary, and telling free text from other strings."""

import re
import unicodedata
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import bnens
from bnens._core.data import words
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Encoded
from bnens._core.data.free_text import ANY_TEXT
from bnens._core.data.identifiers import find_identifiers, prepare
from bnens._core.data.schema import feature_cells, hide, narrow_rows, narrow_schema, unknown_rows
from bnens._core.data.words import WordCounter, learn_vocabulary, words_of
from tests.messages import WORDS, sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP-me, now_2!", "don't stop me now 2 !"),
        ("Don\u2019t STOP-me, now_2!", "don't stop me now 2 !"),
        ("STRAẞE \uff21\uff22\uff23 İzmir ΟΔΟΣ οδος", "strasse abc izmir οδοσ οδοσ"),
        (unicodedata.normalize("NFD", "Café Việt 한국어"), "café việt 한국어"),
        ("यह अच्छी किताब है।", "यह अच्छी किताब है"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("مَرْحَبًا بالعـــالم، \u200fשָׁלוֹם", "مرحبا بالعالم שלום"),  # noqa: RUF001
        ("很好吃。iPhoneです", "很 好 吃 很好 好吃 iphone で す です"),
        ("ｱﾌﾟﾘ", "ア プ リ アプ プリ"),
        ("อร่อย ดี", "อร่ ร่อ อย อร่อ ร่อย ดี"),
        ("wow👍🏽❤️🇩🇪 €5", "wow 👍 ❤ 🇩🇪 € 5"),
        ("hy\xadphen zero\u200bwidth", "hyphen zero width"),
    ],
)
def test_words_in_any_script(text, expected):
    assert words_of(text) == expected.split()


def analyzed(text, pairs_and_stems):
    own = re.findall(r"\w+", text.lower())
    stems = [word[:size] + "-" for word in own for size in (3, 5) if len(word) >= size and word.isalpha()]
    return own + pairs_and_stems * [*map(" ".join, pairwise(own)), *stems]


@pytest.mark.parametrize("pairs_and_stems", [False, True])
@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "category"])
def test_counts_equal_scikit_learns_across_blocks(monkeypatch, pairs_and_stems, dtype):
    monkeypatch.setattr(words, "_BLOCK_BYTES", 2000)
    texts = [f"{text.upper()}, rare{row // 4}.\n ok{row // 5}" for row, text in enumerate(sentences(400))]
    peer = CountVectorizer(min_df=5, analyzer=lambda text: analyzed(text, pairs_and_stems))
    expected = peer.fit_transform(texts)
    values = pd.Series(texts, dtype=dtype).array
    vocabulary = learn_vocabulary(values, pairs_and_stems=pairs_and_stems)
    assert vocabulary == tuple(peer.get_feature_names_out())
    assert "ok0" in vocabulary
    assert "rare0" not in vocabulary
    assert (WordCounter(vocabulary)(values) != expected).nnz == 0


def test_odd_cells_are_counted_or_missing():
    cells = np.array([None, np.nan, pd.NA, "", "unknown", 42, b"ok", "ok ok \ud83d"], dtype=object)
    assert WordCounter(("42", "ok"))(cells).toarray().tolist() == [[0, 0]] * 5 + [[1, 0], [0, 1], [0, 2]]
    assert WordCounter(("ok",))(np.full(2, np.nan)).shape == (2, 1)


def test_a_stem_needs_five_rows_and_numbers_have_none():
    texts = [f"crash{end} 555010{row} " + f"jones{end}" * (row < 4) for row, end in enumerate("abcde")]
    vocabulary = learn_vocabulary(np.array(texts, dtype=object), pairs_and_stems=True)
    assert vocabulary == ("cra-", "crash-")
    assert WordCounter(vocabulary)(np.array(["Crash, crabs", "cr"], dtype=object)).toarray().tolist() == [
        [2, 1],
        [0, 0],
    ]


def test_a_pair_needs_five_rows_of_its_own():
    texts = np.array(["al bo"] * 4 + ["bo al"] * 5 + ["al", "bo"], dtype=object)
    assert learn_vocabulary(texts, pairs_and_stems=True) == ("al", "bo", "bo al")


@pytest.mark.parametrize("groups", [None, np.arange(2)])
def test_blanks_give_no_vocabulary(groups):
    assert learn_vocabulary(np.array([None, " "], dtype=object), groups, pairs_and_stems=True) == ()


def test_the_commonest_words_are_kept(monkeypatch):
    monkeypatch.setattr(words, "MOST_WORDS", 2)
    assert learn_vocabulary(np.array(["z b a"] * 5 + ["z b"], dtype=object)) == ("b", "z")


@pytest.mark.parametrize(("n_groups", "expected"), [(3, ("all",)), (8, ("all", "five"))])
def test_a_word_needs_five_groups_or_all(n_groups, expected):
    groups = np.arange(n_groups).repeat(6)
    fewest = min(5, n_groups)
    texts = ["all" + " five" * (n_groups > 5 > group) + " few" * (group < fewest - 1) for group in groups.tolist()]
    assert learn_vocabulary(np.array(texts, dtype=object), groups) == expected


def test_encoded_rows_carry_their_bags():
    X = pd.DataFrame({"a": sentences(60), "size": np.linspace(0, 1, 60), "b": sentences(60, seed=1)})
    schema = bnens.Schema.learn(X, [0, 1] * 30, numeric="gaussian")
    encoded = schema.encode(X)
    expected = CountVectorizer(vocabulary=schema["b"].vocabulary).transform(X["b"]).toarray()
    joined = Encoded.concatenate([encoded.take(slice(0, 7)), encoded.take(np.arange(7, 60))])
    hidden = hide(schema, joined, ["a"])
    assert schema["a"].is_unobserved(feature_cells(schema, hidden, "a")).all()
    (bag,) = narrow_rows(hidden, schema, narrow_schema(schema, [1, 2])).bags
    assert (bag.toarray() == expected).all()
    assert [own.shape[0] - own.nnz for own in unknown_rows(schema, 3).bags] == [3, 3]


# Recognizing


def columns():
    random, n = np.random.default_rng(0), 600

    def runs(alphabet, least, most, joiner=""):
        return [joiner.join(random.choice(list(alphabet), random.integers(least, most + 1))) for _ in range(n)]

    names = [a + b for a in ("Al", "Ber", "Cor", "Dan", "El", "Fio") for b in ("an", "ta", "win", "ric", "na", "mo")]
    labels = sentences(40, 5, 9)
    texts = {
        "sentences": sentences(n),
        "capitals": [text.upper() for text in sentences(n)],
        "short": sentences(n, 1, 4),
        "repeated": np.where(random.random(n) < 0.8, random.choice(labels[:8], n), sentences(n)),
        "templates": random.choice(sentences(120, 9, 16), n),
        "blank": np.where(random.random(n) < 0.95, None, sentences(n)),
        "chinese": runs("这个产品很好用不错物流太慢质量差", 5, 14),
        "japanese": runs("このアプリはとても便利です使いにくい", 8, 25),
        "thai": runs(["อาหาร", "อร่อย", "มาก", "บริการ", "ไม่ดี", "ราคา"], 3, 10),
        "hindi": runs(["यह", "फिल्म", "बहुत", "अच्छी", "नहीं", "है"], 3, 9, " "),
    }
    others = {
        "codes": [f"AB-{row}-x y{row}" for row in range(n)],
        "emails": [f"{name.replace(' ', '.').lower()}@example.org" for name in runs(names, 2, 2, " ")],
        "links": [f"https://example.org/{text.replace(' ', '/')}" for text in sentences(n)],
        "people": runs(names, 2, 3, " "),
        "typed people": [name.lower() for name in runs(names, 2, 2, " ")],
        "shouted people": [name.upper() for name in runs(names, 2, 4, " ")],
        "passengers": [f"{a}, Mrs. {b}" for a, b in zip(runs(names, 1, 1), runs(names, 1, 4, " "), strict=True)],
        "places": [f"{row} {name} Street, Old Town" for row, name in enumerate(runs(names, 1, 2, " "))],
        "chinese people": runs("王李张刘陈杨黄赵伟芳娜敏静强", 2, 3),
        "long labels": random.choice(labels, n),
        "many labels": random.choice(sentences(120, 4, 8), n),
    }
    return [(name, values, name in texts) for name, values in (texts | others).items()]


def texts_of(values, name="x", copies=1, weights=None):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: values, "size": random.random(len(values)), "y": np.arange(len(values)) % 2})
    frame = pd.concat([frame] * copies, ignore_index=True)
    y = frame.pop("y")
    reasons = find_identifiers(Dataset.of(frame, y, weights), weight_kind="auto" if weights is None else "frequency")
    return reasons.get(name) == "free text"


@pytest.mark.parametrize(("values", "is_text"), [pytest.param(*rest, id=name) for name, *rest in columns()])
def test_text_is_told_from_other_strings(values, is_text, tmp_path):
    assert texts_of(values) == is_text
    pd.DataFrame({"x": values, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    assert ("bnens_texts" in bnens.io.read_table(tmp_path / "t.csv").attrs) == is_text


def test_a_columns_name_settles_short_values():
    titles = [text.title() for text in sentences(200, 2, 4)]
    assert texts_of(titles, "userComment")
    assert not texts_of(titles, "x")
    assert not texts_of(sentences(200, 2, 5), "full_name")


def test_a_few_messages_are_text_unless_they_are_a_table_of_counts():
    assert texts_of(sentences(12))
    assert not texts_of(sentences(11))
    assert not texts_of(sentences(100), weights=np.arange(100) % 7 + 2)
    assert texts_of(sentences(101), weights=np.arange(101) % 7 + 2)


def test_copies_of_messages_are_found_and_do_not_make_them_levels():
    messages = sentences(200, 5, 8)
    assert texts_of(messages, copies=6)
    data = prepare(Dataset.of({"x": messages * 6}, [0, 1] * 600), text=ANY_TEXT)
    assert data.table.texts == {"x"}
    assert data.weights.tolist() == [6] * 200


def test_text_with_no_common_word_is_set_aside():
    X = {"x": [" ".join(word + letter for word in WORDS[:9]) for letter in "abcdefghijklmnop"], "z": [1, 2] * 8}
    with pytest.warns(bnens.exceptions.IdentifierWarning, match="none of its words is in 5 different rows"):
        assert bnens.Schema.learn(X, [0, 1] * 8)["x"].is_set_aside
