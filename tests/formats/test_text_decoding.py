import pytest

from tdlab.errors import InputError
from tdlab.formats.text_decoding import read_text

WESTERN = [
    "café",
    "état;café\nthé;naïve\n",
    "Größe,Über\n",
    "€5,niño\n",
    "“x”,b–c\n",
    "a,b\n" * 9000 + "café",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", WESTERN, ids=range(len(WESTERN)))
def test_western_text_stays_as_typed(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file").text == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["", "∅ → [a] ∅", "東京,大阪", "Москва", "§§¤¤±±", "# coding: cp1252\né"])
def test_unicode_is_never_taken_for_a_code_page(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file").text == text


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("café,prêt,été", "cp1252"),
        ("Größe,Über,grün", "cp1252"),
        ("да,нет,склад", "cp1251"),
        ("łódź,żółć,pełny", "cp1250"),
        ("ναι,όχι,γεμάτο", "cp1253"),
        ("東京,大阪,在庫", "shift_jis"),
    ],
)
def test_a_code_page_is_detected_and_named(tmp_path, names, encoding):
    text = f"state,action,next_state,reward\n{names},1\n"
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file").text == text
    assert "give encoding=" in read_text(tmp_path / "file").notes[0]
    assert read_text(tmp_path / "file", encoding) == (text, ())
    for wrong in "utf-8", "no such":
        with pytest.raises(InputError, match=f"cannot be read as '{wrong}'"):
            read_text(tmp_path / "file", wrong)


def test_line_ends_become_line_feeds(tmp_path):
    (tmp_path / "file").write_bytes(b"a\r\nb\rc\n")
    assert read_text(tmp_path / "file").text == "a\nb\nc\n"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv cannot be read: No such file"):
        read_text(tmp_path / "nothing.csv")
