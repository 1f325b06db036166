import pytest

from examples.hidden_state import main


def test_the_study_prints_its_table_and_draws_its_figure(tmp_path, capsys):
    main(["tiger", "--runs", "2", "--steps", "20000", "--out", str(tmp_path)])
    assert "optimum 19.371" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["hidden-state.png"]


def test_a_missing_file_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "absent.pomdp")])
    assert "absent.pomdp" in capsys.readouterr().err
