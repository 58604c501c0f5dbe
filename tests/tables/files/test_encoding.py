import pytest

from bayestwin.errors import InputError
from bayestwin.tables.files import read_table

WESTERN = ["Müller", "São João", "25 °C", "l’été", "größe"]
CHINESE = ["青绿", "乌黑", "浅白", "是", "否"]


def table(name, levels):
    return f"{name},n\n" + "".join(f"{level},1\n" for level in levels)


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        *((name, WESTERN + CHINESE) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("utf-16-le", WESTERN),
        ("utf-16-be", WESTERN),
        ("cp1252", WESTERN),
        ("cp1252", ["Müller", "Böhm"]),  # these bytes are valid GBK too
        ("gbk", CHINESE),
        ("gbk", ["是", "否"]),  # and these are valid Windows-1252
    ],
)
def test_clear_evidence_settles_the_encoding(saved, encoding, levels):
    assert read_table(saved(table("a", levels), encoding))["a"].tolist() == levels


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
    with pytest.raises(InputError, match="encoding is unclear"):
        read_table(path)
    assert read_table(path, expected=[name])[name].tolist() == levels
    assert read_table(path, encoding=encoding)[name].tolist() == levels


def test_a_name_outweighs_accidentally_valid_utf8(saved):
    path = saved("鲁,n\n1,2\n", "gbk")
    assert path.read_text("utf-8").startswith("³")
    assert list(read_table(path, expected=["鲁"])) == ["鲁", "n"]


def test_the_first_accent_may_come_late(saved):
    levels = ["x" * 1000] * 1100 + ["Zoë"]
    assert read_table(saved(table("a", levels), "cp1252"))["a"].iloc[-1] == "Zoë"


def test_mixed_encodings_are_refused(read):
    mixed = "a,n\nZoë,1\n".encode() + "José,2\n".encode("cp1252")
    with pytest.raises(InputError, match="encoding is unclear"):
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
def test_watermelons_load_as_they_were_found(data, name):
    clean = read_table(data / "watermelon" / "watermelon3.csv")
    found = read_table(data / "watermelon" / "as_found" / name)
    assert found["含糖率"].tolist() == clean["含糖率"].tolist()
    assert found["好瓜"].isin(["是", 1]).tolist() == [True] * 8 + [False] * 9
