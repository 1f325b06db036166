import enum
import io
import json
import pickle
import zipfile
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdlab.errors import InputError
from tdlab.support.archive import kind_of, read_archive, write_archive
from tdlab.support.label_json import pack, pack_labels, unpack, unpack_labels


def content_of(path, kind="policy"):
    with read_archive(path, kind) as content:
        return content


def through_json(label):
    return unpack(json.loads(json.dumps(pack(label))))


@pytest.fixture
def saved(tmp_path):
    write_archive(tmp_path / "f", "policy", {"a": np.arange(6.0).reshape(2, 3).T, "b": [np.int64(1), None]})
    return tmp_path / "f"


def rewrite(path, compression=zipfile.ZIP_STORED, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (members | changes).items():
            archive.writestr(name, data)


def test_content_comes_back_and_numpy_alone_can_open_it(saved):
    assert content_of(saved)["b"] == [1, None]
    with np.load(saved) as plain:
        assert content_of(saved)["a"].tolist() == plain["0"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert kind_of(saved) == "policy"
    with pytest.raises(InputError, match="holds a policy, not a result"):
        content_of(saved, "result")


def test_a_file_cut_off_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(4, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut off or damaged"):
            content_of(saved)


def test_a_changed_byte_is_refused_or_harmless(saved):
    whole, refused = saved.read_bytes(), 0
    for at in range(len(whole)):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x49]) + whole[at + 1 :])
        try:
            assert content_of(saved)["a"].tolist() == [[0, 3], [1, 4], [2, 5]]
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "theirs.npz", q=np.zeros(3))
    for data in (b"", b"state,action", pickle.dumps({}), (tmp_path / "theirs.npz").read_bytes()):
        (tmp_path / "f").write_bytes(data)
        assert kind_of(tmp_path / "f") is None
        with pytest.raises(InputError, match="not a file that tdlab saved"):
            content_of(tmp_path / "f")
    with pytest.raises(InputError, match="there is no file"):
        content_of(tmp_path / "missing")


def npy_header(descr, shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tdlab.json": '{"kind": "policy", "format": 99}'}, "has format 99, .*; upgrade tdlab.$"),
        ({"0.npy": npy_header("|O", (1,)) + pickle.dumps(1)}, "something other than numbers"),
        ({"0.npy": npy_header("<f8", (10**12,))}, "not as long as it claims"),
        ({"0.npy": bytes(10**7), "compression": zipfile.ZIP_DEFLATED}, "claims to hold more"),
        ({"content.json": "[" * 100_000}, "damaged"),
        ({"content.json": '[{"npy": 0}, {"npy": 0}]'}, "used twice"),
    ],
)
def test_newer_and_absurd_files_are_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(InputError, match=message):
        content_of(saved)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
HASHABLE = st.recursive(
    SCALARS, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=2), max_leaves=5
)


@given(HASHABLE | st.lists(HASHABLE, max_size=3) | st.dictionaries(HASHABLE, HASHABLE, max_size=3))
def test_plain_labels_come_back_equal(label):
    copy = through_json(label)
    assert (copy, type(copy)) == (label, type(label))


def test_labels_of_numpy_and_of_the_users_own_classes():
    for label in (
        np.int8(3),
        np.float32(0.1),
        np.str_("a"),
        np.True_,
        namedtuple("At", "x y")(1, 2),
        {"npy": 0},
    ):
        assert through_json(label) == label
    for array in (np.eye(2, dtype=np.int8), np.array(["a", "bc"]), np.zeros((0, 2)), np.array(True)):
        np.testing.assert_array_equal(through_json({"at": array})["at"], array, strict=True)
    assert through_json(enum.IntEnum("Move", "UP").UP) == 1
    assert through_json(enum.Enum("Move", "UP").UP) == "Move.UP"
    assert unpack_labels(pack_labels(range(-1, 4))) == range(-1, 4)
