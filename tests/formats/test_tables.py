import io

import numpy as np
import pandas as pd
import pytest

from tdlab.errors import InputError
from tdlab.formats.csv import reader
from tdlab.formats.csv.model_csv import read_table
from tests.formats.mutations import mutations

HEADER = "state,action,next_state,probability,reward,terminated\n"
CLEAN = (
    HEADER + "NA,order,007,0.25,-1.5,false\n"
    "NA,order,café,0.75,1250.5,false\n"
    "007,wait,NA,1,0,false\n"
    "café,order,gone,1,2,true\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8", **options):
        (tmp_path / "stock.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "stock.csv", **{"gamma": 0.9} | options)

    return from_text


def essence(model):
    return model.states, model.actions, [column.tolist() for column in (*model.outcomes, *model.starts)]


def test_a_clean_file(read):
    model = read(CLEAN)
    assert (model.name, model.states, model.actions) == (
        "stock.csv",
        ("NA", "007", "café", "gone"),
        ("order", "wait"),
    )
    assert model.legal[:3].tolist() == [[True, False], [False, True], [True, False]]
    assert model.outcomes.probability[:4].tolist() == [0.25, 0.75, 1, 1]
    assert model.outcomes.reward[:4].tolist() == [-1.5, 1250.5, 0, 2]
    assert model.outcomes.terminated[:4].tolist() == [False, False, False, True]
    assert model.start.tolist() == [1, 0, 0, 0]
    assert read(CLEAN, start={"007": 0.5, "café": 0.5}).start.tolist() == [0, 0.5, 0.5, 0]


SAVED = {
    "semicolons": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and commas": SEMICOLONS.replace(";", "\t"),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in SEMICOLONS.split()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "padded": CLEAN.replace(",", " , "),
    "header": CLEAN.replace(HEADER, " State ,ACTION,Next State,Prob.,Reward (€),Done\n"),
    "short header": CLEAN.replace(HEADER, "s,a,s',p,r,terminal\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "title": "Stock, by state and action,,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("e\n", "e,\n"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "flags": CLEAN.replace("false", "").replace("true", "YES"),
    "ornaments": CLEAN.replace("0.25", "25%").replace("0.75", "3/4").replace("-1.5", "($1.50)"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"').replace("-1.5", "−1.5"),
    "thousands by points": SEMICOLONS.replace("1250,5", "1.250,50 €"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_spreadsheets_save_them(read, text):
    assert essence(read(text)) == essence(read(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert essence(read(SEMICOLONS, encoding)) == essence(read(CLEAN))


@pytest.mark.parametrize("length", [7, 8, 9, 15, 16, 17, 300])
def test_names_that_differ_only_at_the_end(read, length):
    one, other = "x" * (length - 1) + "a", "x" * (length - 1) + "é"
    assert read(f"s,a,s',r\n{one},go,{other},1\n{other},go,{one},1\n").states == (one, other)


def test_only_names_that_are_all_plain_integers_become_numbers(read):
    assert read("s,a,s',r\n1,5,0,1\n0,-2,1,1\n").states == range(2)
    assert read("s,a,s',r\n1,5,0.0,1\n0,-2,1.0,1\n").actions == (5, -2)
    assert read("s,a,s',r\n7,go,07,1\n07,go,7,1\n").states == ("7", "07")


def test_names_that_differ_only_in_case_are_kept_and_pointed_out(read):
    model = read("s,a,s',r\nx,wait,x,1\nx,WAIT,x,1\n")
    assert model.actions == ("wait", "WAIT")
    assert model.notes[0].startswith("'wait' and 'WAIT' count as two names")


def test_a_file_read_in_parts_gives_the_same_model_and_lines(read, monkeypatch):
    whole = essence(read(CLEAN))
    monkeypatch.setattr(reader, "_PART_LENGTH", 10)
    for name in ("blank rows", "semicolons", "no last line end", "quoted decimal commas"):
        assert essence(read(SAVED[name])) == whole
    with pytest.raises(InputError, match="line 5: the reward is blank"):
        read(CLEAN.replace("1,2", "1,"))


def test_a_mark_is_read_as_the_other_numbers_show(read):
    assert read("s;a;s';p;r\na;go;a;0,5;1.250\na;go;a;0,5;1,250\n").outcomes.reward.tolist() == [1250, 1.25]
    assert read('s,a,s\',p,r\na,go,a,0.5,1.250\na,go,a,0.5,"1,250"\n').outcomes.reward.tolist() == [
        1.25,
        1250,
    ]


def test_costs_noise_a_blank_ending_and_other_columns(read):
    model = read("state,action,next,cost,noise,done,comment\na,go,,3,0.5,1,hello\n")
    assert [column.tolist() for column in model.outcomes[4:]] == [[-3], [0.5], [True]]
    assert "'comment'" in model.notes[1]


def test_a_dataframe_gives_the_same_model(read):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, dtype={"state": str, "next_state": str})
    for form in (
        frame,
        frame.convert_dtypes(),
        frame.astype(str),
        frame.astype(object),
        frame.astype("category"),
    ):
        assert essence(read_table(form, 0.9)) == essence(read(CLEAN))
    assert essence(read_table(frame.set_index(["state", "action"]), 0.9)) == essence(read(CLEAN))
    with pytest.raises(InputError, match="the table, row 2: the reward is blank"):
        read_table(frame.assign(reward=[1, 2, np.nan, 3]), 0.9)


def test_a_dataframe_keeps_its_own_kinds_of_name():
    states = [(0, 1), (2, 3)]
    frame = pd.DataFrame({"state": states, "action": [b"a", b"b" * 40], "next_state": [[2, 3], None]})
    model = read_table(frame.assign(reward=1, terminated=[0, 1]), 1)
    assert (model.states, model.actions) == (tuple(states), (b"a", b"b" * 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no column 'state' or 'action' or 'next_state'"),
        ("PK\3\4\0\0", "not plain text"),
        (HEADER, "a header but no rows"),
        (CLEAN.replace("next_state", "goes"), "line 1: there is no column 'next_state' .found 'state'"),
        (CLEAN.replace("terminated", "termnated"), "'termnated' is not known; call it 'terminated'"),
        (CLEAN.replace("reward", "money"), "no 'reward' or 'cost' column"),
        (CLEAN.replace("terminated", "Reward"), "'reward' and 'Reward' both give the reward"),
        (
            "Title\n\n" + CLEAN.replace("0.75", "0.65"),
            "line 4: the probabilities for state 'NA', action 'order'",
        ),
        (CLEAN.replace("0.75", "most"), "line 3: the probability is 'most'; give a number"),
        (CLEAN.replace("0.75", "0,75"), "line 3: there are 7 cells under a header of 6"),
        (CLEAN.replace("0.25,-1.5", "0,25,-1,5"), "line 2: there are 8 cells"),
        (CLEAN.replace("wait", '"wait'), "line 4: a quotation mark is never closed"),
        (CLEAN.replace("007,0.25", '"0\n07",0.25').replace("1,2", "1,"), "line 6: the reward is blank"),
        (CLEAN.replace("1250.5", "inf"), "line 3: the reward is inf"),
        (CLEAN.replace("true", "maybe"), "line 5: the terminated is 'maybe'; give true or false"),
        (CLEAN.replace("true", "0"), "line 5: .* leads to state 'gone', which has no actions"),
        (CLEAN.replace("wait,NA", "wait,"), "line 4: the next_state is blank"),
        (CLEAN + "Total,,,3,1251,\n", "line 6: the action is blank"),
        ("s;a;s';r\na;go;a;1.250\n", "line 2: the reward is '1.250'; its mark may be"),
        ('s,a,s\',r\na,go,a,"1,250"\n', "line 2: the reward is '1,250'; its mark may be"),
    ],
)
def test_errors_name_the_line_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_table_needs_a_discount(read):
    with pytest.raises(InputError, match="has no discount"):
        read(CLEAN, gamma=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [CLEAN, SEMICOLONS])
def test_a_damaged_file_is_read_or_gets_a_clear_error(read, text):
    oddities = [
        '"',
        ",",
        ";",
        "\n",
        "\r",
        " ",
        "\t",
        "1e400",
        "9" * 5000,
        "nan",
        "1/0",
        "%",
        "-",
        "é",
        "\0",
        "²",
    ]
    refused = []
    for damaged in mutations(text, oddities, 300):
        try:
            model = read(damaged)
        except InputError as error:
            refused.append(str(error))
        else:
            assert np.isfinite(model.outcomes.reward).all()
    assert 150 < len(refused) < 300
    assert all("stock.csv" in message for message in refused)
