import pytest

from bayestwin.errors import InputError
from bayestwin.tables.examples import load_example


@pytest.mark.parametrize(
    ("name", "columns", "classes"),
    [
        ("iris", 5, {"setosa": 50, "versicolor": 50, "virginica": 50}),
        ("wine", 14, {"class_0": 59, "class_1": 71, "class_2": 48}),
        ("breast_cancer", 31, {"malignant": 212, "benign": 357}),
        ("penguins", 8, {"Adelie": 152, "Chinstrap": 68, "Gentoo": 124}),
    ],
)
def test_classes_are_text_with_the_published_counts(name, columns, classes):
    frame, target = load_example(name)
    assert frame.shape[1] == columns
    assert frame[target].dtype == "str"
    assert frame[target].value_counts().to_dict() == classes


def test_diabetes_is_in_its_own_units():
    frame, target = load_example("diabetes")
    assert frame.shape == (442, 11)
    assert frame.loc[0, ["age", "bmi", target]].tolist() == [59, 32.1, 151]
    assert "Efron" in frame.attrs["credit"]


def test_penguins_keep_their_holes():
    frame, _ = load_example("penguins")
    assert frame[["body_mass_g", "sex"]].isna().sum().tolist() == [2, 11]


def test_an_unknown_example_gets_the_nearest_name():
    with pytest.raises(InputError, match="did you mean 'penguins'"):
        load_example("pengiuns")
