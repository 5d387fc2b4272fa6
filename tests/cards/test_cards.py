import pytest

import bnens
from bnens.cards import list_cards, read_card
from bnens.exceptions import CardError
from tests.helpers import ROOT, discrete_table

HEAD = 'format = 1\n[model]\ntype = "ANBClassifier"\n'


def test_every_card_is_named_after_its_file_and_described():
    assert [card.name for card in list_cards()] == sorted(path.stem for path in (ROOT / "models").iterdir())
    assert all(card.title and card.description for card in list_cards())


def test_a_users_card(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(HEAD + '[model.structure]\ntype = ["b", "c"]\n[model.prior]\ntype = "BDeu"\n')
    X, y = discrete_table(0)
    model = bnens.from_card(path, missing="category").fit(X.rename(columns={"a": "type"}), y)
    assert model.network_.structure == bnens.Structure.collider("type", "b", "c")
    assert (model.prior, model.missing, read_card(path).name) == (bnens.BDeu(), "category", "mine")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "prio = 2", "Did you mean 'prior'"),
        ('titel = "x"\n' + HEAD, "Did you mean 'title'"),
        (HEAD.replace("ANBClassifier", "os.system"), "not a model"),
        (HEAD + 'prior = {type = "eval"}', "not known"),
        (HEAD + 'prior = {type = "Dirichlet", alpha = -1}', "above 0"),
        (HEAD.replace("1", "2"), "format 2"),
        (HEAD[11:], "format = 1"),
        ("[model", "not valid TOML"),
        (HEAD + "features = " + "[" * 30 + "]" * 30, "nested"),
    ],
)
def test_bad_cards(text, message, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(CardError, match=message):
        read_card(tmp_path / "bad.toml")


def test_misspelt_names():
    with pytest.raises(CardError, match="Did you mean 'irsade'"):
        bnens.from_card("irsde")
    with pytest.raises(CardError, match="Did you mean 'criterion'"):
        bnens.from_card("tan", criteria="bic")
