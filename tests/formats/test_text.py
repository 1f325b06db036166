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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", WESTERN, ids=range(len(WESTERN)))
def test_western_text_stays_as_typed(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["", "∅ → [a] ∅", "東京,大阪", "Москва", "§§¤¤±±", "# coding: cp1252\né"])
def test_unicode_is_never_taken_for_a_code_page(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


def test_line_ends_become_line_feeds(tmp_path):
    (tmp_path / "file").write_bytes(b"a\r\nb\rc\n")
    assert read_text(tmp_path / "file") == "a\nb\nc\n"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv cannot be read: No such file"):
        read_text(tmp_path / "nothing.csv")
