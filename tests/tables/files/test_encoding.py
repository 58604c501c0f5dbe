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
        ("gbk", ["是", "否"] * 20),  # and these are valid Windows-1252
        ("gbk", [f"第{day}天" for day in range(30)]),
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
    with inferred():
        assert read_table(saved(padded, "cp1252"))["a"].tolist() == WESTERN


def test_czech_is_not_misread_in_silence(saved):
    path = saved(table("a", ["Dvořák", "Novák"]), "cp1250")
    with inferred():
        read_table(path)
    assert read_table(path, encoding="cp1250")["a"].tolist() == ["Dvořák", "Novák"]


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("gbk", "A型", ["B型", "O型"]),
        ("cp1251", "цвет", ["красный", "синий"]),
        ("cp1250", "płeć", ["mężczyzna", "biały"]),
        ("cp932", "いろ", ["あか", "アオ"]),
        ("cp949", "색깔", ["빨강", "파랑"]),
    ],
)
def test_a_doubtful_encoding_is_settled_by_a_name_or_the_option(saved, encoding, name, levels):
    path = saved(table(name, levels), encoding)
    with inferred():
        assert read_table(path, expected=[name])[name].tolist() == levels
    assert read_table(path, encoding=encoding)[name].tolist() == levels


def test_a_name_outweighs_accidentally_valid_utf8(saved):
    path = saved("鲁,n\n1,2\n", "gbk")
    assert path.read_text("utf-8").startswith("³")
    with inferred():
        assert list(read_table(path, expected=["鲁"])) == ["鲁", "n"]


def test_the_first_accent_may_come_late(saved):
    levels = ["x" * 1000] * 1100 + ["Zoë"]
    with inferred():
        assert read_table(saved(table("a", levels), "cp1252"))["a"].iloc[-1] == "Zoë"


def test_mixed_encodings_are_told(read):
    mixed = "a,n\nZoë,1\n".encode() + "José,2\n".encode("cp1252")
    with inferred():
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
