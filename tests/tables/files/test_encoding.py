import warnings

import pytest

from bayestwin.errors import BayestwinWarning, InputError
from bayestwin.tables.files import read_table

WESTERN = ["Müller", "São João", "25 °C", "l’été", "größe"]
CHINESE = ["青绿", "乌黑", "浅白", "是", "否"]


def table(name, levels):
    return f"{name},n\n" + "".join(f"{level},1\n" for level in levels)


def inferred():
    return pytest.warns(BayestwinWarning, match="not Unicode.* encoding=")


@pytest.mark.parametrize("levels", [WESTERN, CHINESE, ["plain", "words"]])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_is_read_without_a_word(saved, encoding, levels):
    assert read_table(saved(table("a", levels), encoding))["a"].tolist() == levels


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        ("cp1252", WESTERN),
        ("cp1252", ["Müller", "Böhm"]),  # these bytes are valid GBK too
        ("cp1252", ["BMI é"]),  # how a bitmap starts
        ("cp1252", ["voilà"]),  # how a character of UTF-8 starts
        ("gbk", CHINESE),
    ],
)
def test_any_other_encoding_is_inferred_with_a_warning(saved, encoding, levels):
    path = saved(table("a", levels), encoding)
    with inferred():
        assert read_table(path)["a"].tolist() == levels
    assert read_table(path, encoding=encoding)["a"].tolist() == levels


def test_padding_with_nuls_is_no_sign_of_utf16(saved):
    padded = table("a", [level.ljust(12, "\0") for level in WESTERN])
    assert read_table(saved(padded))["a"].tolist() == WESTERN
    assert read_table(saved(padded, "cp1252"), encoding="cp1252")["a"].tolist() == WESTERN


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("cp1251", "цвет", ["красный", "синий"]),
        ("cp1250", "płeć", ["mężczyzna", "biały"]),
        ("cp932", "いろ", ["あか", "アオ"]),
        ("cp1253", "χρώμα", ["κόκκινο", "μπλε"]),
    ],
)
def test_other_code_pages_are_inferred_where_their_words_tell(saved, encoding, name, levels):
    with inferred():
        assert read_table(saved(table(name, levels), encoding))[name].tolist() == levels


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("cp1250", "a", ["Dvořák", "Novák"]),
        ("gbk", "a", ["是", "否"] * 20),  # these bytes are valid Windows-1252 too
        ("gbk", "a", [f"第{day}天" for day in range(30)]),
        ("gbk", "A型", ["B型", "O型"]),
        ("cp949", "색깔", ["빨강", "파랑"]),
        ("cp1252", "größe", ["alt", "neu"] * 20),
    ],
)
def test_a_doubtful_encoding_is_read_right_or_refused(saved, encoding, name, levels):
    path = saved(table(name, levels), encoding)
    assert read_table(path, encoding=encoding)[name].tolist() == levels
    try:
        with warnings.catch_warnings(action="ignore", category=BayestwinWarning):
            found = read_table(path)[name].tolist()
    except InputError as error:
        found = str(error)
    assert found == levels or "name its encoding, as in encoding=" in found


def test_a_late_first_accent_is_refused_with_its_row(saved):
    path = saved(table("a", ["x" * 1000] * 1100 + ["Zoë"]), "cp1252")
    with pytest.raises(InputError, match="row 1102, column 1 is not utf-8 text; set encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1252")["a"].iloc[-1] == "Zoë"


def test_mixed_encodings_are_refused(read):
    mixed = "a,n\nZoë,1\n".encode() + "José,2\n".encode("cp1252")
    with pytest.raises(InputError, match="encoding"):
        read(mixed)
    with pytest.raises(InputError, match="row 3, column 1 is not utf-8"):
        read(mixed, encoding="utf-8")


@pytest.mark.parametrize(
    "name",
    [
        "gbk_no_id.csv",
        "gbk_with_typo.csv",
        "utf8_bom_numeric_label.csv",
        "space_separated_3.0alpha.txt",
    ],
)
@pytest.mark.filterwarnings("ignore:.*gbk_.* was read as GBK")
def test_watermelons_load_as_they_were_found(data, name):
    clean = read_table(data / "watermelon" / "watermelon3.csv")
    found = read_table(data / "watermelon" / "as_found" / name)
    assert found["含糖率"].tolist() == clean["含糖率"].tolist()
    assert found["好瓜"].isin(["是", 1]).tolist() == [True] * 8 + [False] * 9
