import io
import unicodedata

import numpy as np
import pandas as pd
import pytest

import tdlab
from tdlab.errors import InputError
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
    def from_text(text, saved_as="utf-8", **options):
        (tmp_path / "stock.csv").write_bytes(text.encode(saved_as))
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
    "D4RL": CLEAN.replace(HEADER, "observations,actions,next_observations,probs,rewards,terminals\n"),
    "CRAAM": CLEAN.replace(HEADER, "idstatefrom,idaction,idstateto,probability,reward,finished\n"),
    "dones": CLEAN.replace("terminated", "dones"),
    "counts": CLEAN.replace("probability", "count").replace("0.25", "10").replace("0.75", "30"),
    "per cent": CLEAN.replace("probability", "p (%)")
    .replace("0.25", "25")
    .replace("0.75", "75")
    .replace(",1,", ",100,"),
    "total": CLEAN + "Total,,,3,1251,\n",
    "decomposed accent": CLEAN.replace("café", unicodedata.normalize("NFD", "café"), 1),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"').replace("-1.5", "−1.5"),
    "thousands by points": SEMICOLONS.replace("1250,5", "1.250,50 €"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_spreadsheets_save_them(read, text):
    assert essence(read(text)) == essence(read(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert essence(read(SEMICOLONS, encoding)) == essence(read(CLEAN))


def test_only_names_that_are_all_plain_integers_become_numbers(read):
    assert read("s,a,s',r\n1,5,0,1\n0,-2,1,1\n").states == range(2)
    assert read("s,a,s',r\n1,5,0.0,1\n0,-2,1.0,1\n").actions == (5, -2)
    assert read("s,a,s',r\n7,go,07,1\n07,go,7,1\n").states == ("7", "07")


@pytest.mark.parametrize("name", ["07", "+7", "7.0", "7e0", '"07"', " 07"])
def test_a_name_that_only_looks_like_an_integer_is_kept_however_late_it_comes(read, name):
    text = "a,s,s',r\n" + "".join(f"go,{state},{state},1\n" for state in range(300))
    assert read(f"{text}go,{name},7,1\n").states[-1] == name.strip('" ')


def test_names_that_differ_only_in_case_are_kept_and_pointed_out(read):
    model = read("s,a,s',r\nx,wait,x,1\nx,WAIT,x,1\n")
    assert model.actions == ("wait", "WAIT")
    assert model.notes[0].startswith("'wait' and 'WAIT' count as two names")


def test_a_mark_is_read_as_the_other_numbers_show(read):
    assert read("s;a;s';p;r\na;go;a;0,5;1.250\na;go;a;0,5;1,250\n").outcomes.reward.tolist() == [1250, 1.25]
    assert read('s,a,s\',p,r\na,go,a,0.5,1.250\na,go,a,0.5,"1,250"\n').outcomes.reward.tolist() == [
        1.25,
        1250,
    ]


def test_the_decimal_mark_can_be_given_or_shown_by_a_probability(read):
    text = "s,a,s',r\na,go,a,1.250\n"
    assert [read(text, decimal=mark).outcomes.reward[0] for mark in ".,"] == [1.25, 1250]
    assert read("s,a,s',p,r\na,go,a,1.000,1.250\n").outcomes.reward[0] == 1.25


def test_a_code_page_is_detected_and_named_or_else_given(read):
    model = read("state,action,next_state,reward\nда,go,да,1\n", "cp1251")
    assert model.states == ("да",)
    assert "read as Windows-1251" in model.notes[0]
    assert read("s,a,s',r\nда,go,да,1\n", "cp866", encoding="cp866").states == ("да",)


@pytest.mark.parametrize(
    ("titles", "columns", "reward"),
    [
        ("revenue,cost,note", None, 90),
        ("revenue,cost,profit", None, 90),
        ("sales,cost,note", {"revenue": "sales"}, 90),
        ("sales,cost,note", {"revenue": None, "cost": "cost"}, -10),
        ("reward,cost,note", {"reward": "reward"}, 100),
        ("reward,cost,note", {"revenue": "reward"}, 90),
    ],
)
def test_the_reward_is_the_net_amount(read, titles, columns, reward):
    model = read(f"s,a,s',{titles}\na,sell,a,100,10,90\n", columns=columns)
    assert (model.outcomes.reward[0], model.costs) == (reward, reward < 0)


def test_columns_says_which_column_has_a_role_or_that_none_has(read):
    text = "where,how,whither,r,Game over\na,go,b,1,0\nb,go,a,1,1\n"
    columns = {"state": "where", "action": "HOW", "next_state": "whither"}
    for ending, value in ("Game over", 1.9), (None, 10):
        model = read(text, columns=columns | {"terminated": ending})
        assert tdlab.solve(model).value == pytest.approx(value)
    for wrong, message in [
        ({}, "--column 'terminated=Game over'"),
        ({"termnated": "x"}, "did you mean 'terminated'"),
        ({"terminated": "x"}, "no columns are titled 'x'"),
        ({"reward": ["r", "how"]}, "2 titles for the reward"),
        ({"state": ["where", "how"]}, "the state has 2 columns and the next_state has 1"),
    ]:
        with pytest.raises(InputError, match=message):
            read(text, columns=columns | wrong)


def test_states_and_actions_in_several_columns(read):
    text = "stock,age,buy,price,next_age,next_stock,r,done\n1,new,0,low,old,0,2,0\n0,old,3,low,,,5,1\n"
    model = read(text, columns={"state": ["stock", "age"], "action": ["buy", "price"]})
    assert (model.states, model.actions) == (((1, "new"), (0, "old")), ((0, "low"), (3, "low")))
    assert tdlab.solve(model).value == pytest.approx(2 + 0.9 * 5)


@pytest.mark.parametrize("third", ["0.33", "0.333", "33.3%"])
def test_rounded_probabilities_are_rescaled_with_a_note(read, third):
    model = read("s,a,s',p,r\n" + f"a,go,a,{third},1\n" * 3)
    assert model.outcomes.probability == pytest.approx([1 / 3] * 3)
    assert "rescaled" in model.notes[0]


def test_a_total_row_and_a_reward_after_the_end_are_pointed_out(read):
    model = read("s,a,s',r,done\n0,go,1,0,1\n1,go,1,10,1\nTotal:,,,10,\n")
    assert model.states == range(2)
    assert "line 4 is a 'Total:' row" in model.notes[0]
    assert "line 3: this reward is never paid" in model.notes[1]


@pytest.mark.parametrize("suffix", [".csv.gz", ".csv.bz2", ".csv.xz", ".zip", ".xlsx", ".parquet"])
def test_every_kind_of_file_gives_the_same_model(tmp_path, suffix):
    pytest.importorskip({".xlsx": "openpyxl", ".parquet": "pyarrow"}.get(suffix, "pandas"))
    write = {".xlsx": pd.DataFrame.to_excel, ".parquet": pd.DataFrame.to_parquet}.get(
        suffix, pd.DataFrame.to_csv
    )
    named = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, dtype={"state": str, "next_state": str})
    numbered = named.assign(state=[0, 0, 1, 2], action=[0.5, 0.5, 2, 0.5], next_state=[1, 2, 0, None])
    path = tmp_path / f"stock{suffix}"
    for table in named, numbered.assign(action=[5, 5, 2, 5]), numbered.assign(action=[0.5, 0.5, 2.5, 0.5]):
        table.to_csv(tmp_path / "stock.csv", index=False)
        write(table, path, index=False)
        assert essence(tdlab.load(path, 0.9)) == essence(tdlab.load(tmp_path / "stock.csv", 0.9))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="whole"):
        tdlab.load(path, 0.9)


def test_a_workbook_gives_its_one_table_or_asks_which(tmp_path):
    pytest.importorskip("openpyxl")
    path, table = tmp_path / "book.xlsx", pd.DataFrame({"s": ["a"], "a": "go", "s'": "a", "r": 1})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"read me": []}).to_excel(book, sheet_name="About")
        table.to_excel(book, sheet_name="May", startrow=3)
    assert tdlab.load(path, 0.9).outcomes.reward == [1]
    with pd.ExcelWriter(path, mode="a") as book:
        table.assign(r="lots").to_excel(book, sheet_name="June", startrow=3)
    with pytest.raises(InputError, match="'About', 'May', 'June'; name one"):
        tdlab.load(path, 0.9)
    with pytest.raises(InputError, match="sheet 'June', row 5: the reward is 'lots'"):
        tdlab.load(path, 0.9, sheet="June")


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
        (CLEAN.replace("terminated", "termnated"), "'termnated' could mark the endings"),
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
        (CLEAN + "late,,,3,1251,\n", "line 6: the action is blank"),
        (
            CLEAN.replace("probability", "share"),
            "'share' could be the probability.*--column probability=share",
        ),
        ("s,a,s',sales,cost\na,go,a,9,1\n", "'sales' could be the revenue"),
        ("s,a,s',revenue,fuel\na,go,a,9,1\n", "'fuel' could be the cost"),
        ("s,a,s',reward,cost\na,go,a,9,1\n", "has both 'reward' and 'cost'"),
        ("s,a,s',n,r\na,go,a,-1,1\n", "line 2: the count is -1"),
        ("s,a,s',p,r\na,go,a,0.5,1\na,go,a,0.47,1\n", "add up to 0.97"),
        ("s,a,s',r\na,go,a,1.250\n", "line 2: the reward is '1.250'; its mark may be"),
        ("s\ta\ts'\tr\na\tgo\ta\t1.250\n", "line 2: the reward is '1.250'; its mark may be"),
        ("s;a;s';r\na;go;a;1,250\n", "line 2: the reward is '1,250'; its mark may be"),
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
