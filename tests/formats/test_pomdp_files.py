"""The public model files, against the values that two other readers agree on."""

import csv

import numpy as np
import pytest
from scipy.sparse import csr_array

from tdlab import solve
from tdlab.errors import InputError
from tdlab.formats.pomdp import read_pomdp, write_pomdp


def listed(folder, expect):
    with (folder / "INDEX.tsv").open() as index:
        return [row for row in csv.DictReader(index, delimiter="\t") if row["expect"] == expect]


def optimal_and_uniform(model):
    """The start values of the best and the random policy on the full state, by policy iteration."""
    table, n_states, n_actions = model.outcomes, model.n_states, model.n_actions
    shape = (n_states * n_actions, n_states)
    moves = csr_array((table.probability * ~table.terminated, (table.pair, table.next_state)), shape=shape)
    reward = np.bincount(table.pair, table.probability * table.reward)
    pairs = np.arange(n_states * n_actions)

    def values(policy):
        choose = csr_array((policy.ravel(), (pairs // n_actions, pairs)))
        return np.linalg.solve(np.eye(n_states) - model.gamma * (choose @ moves).toarray(), choose @ reward)

    v = uniform = values(np.full((n_states, n_actions), 1 / n_actions))
    while True:
        q = (reward + model.gamma * moves @ v).reshape(n_states, n_actions)
        if (q.max(axis=1) - v).max() < 1e-12 * (1 + np.abs(v).max()):
            return model.start @ v, model.start @ uniform
        v = values(np.eye(n_actions)[q.argmax(axis=1)])


def test_every_file_gives_its_values_and_survives_writing(shared_pomdp, tmp_path):
    rows = listed(shared_pomdp, "read")
    assert len(rows) > 30
    for row in rows:
        model = read_pomdp(shared_pomdp / row["file"])
        sizes = int(row["states"]), int(row["actions"]), int(row["observations"]) or int(row["states"])
        assert (model.n_states, model.n_actions, model.n_observations) == sizes, row["file"]
        assert model.gamma == float(row["discount"])
        truth = pytest.approx((float(row["optimal"]), float(row["uniform"])), rel=1e-8, abs=1e-8)
        assert optimal_and_uniform(model) == truth, row["file"]

        write_pomdp(model, tmp_path / "copy", overwrite=True)
        copy = read_pomdp(tmp_path / "copy")
        for name in ("states", "actions", "observations", "hidden", "gamma"):
            assert getattr(copy, name) == getattr(model, name), row["file"]
        for ours, theirs in zip(
            (*model.outcomes, *model.starts), (*copy.outcomes, *copy.starts), strict=True
        ):
            np.testing.assert_allclose(theirs, ours, rtol=1e-12, err_msg=row["file"])


def test_no_policy_passes_the_upper_bound_of_another_solver(shared_pomdp):
    with (shared_pomdp / "BELIEF.tsv").open() as table:
        bounds = {row["file"]: float(row["upper"]) for row in csv.DictReader(table, delimiter="\t")}
    for file, upper in bounds.items():
        model = read_pomdp(shared_pomdp / file)
        for memory in (1, 2) if model.n_states < 20 else (1,):
            value = solve(model, memory=memory, seconds=0.05).value
            assert value <= upper + 5e-6 * abs(upper), (file, memory)


def test_the_faulty_files_are_refused_with_their_fault(shared_pomdp):
    faults = {
        "paint.POMDP": r"line \d+: the O .* state 'TERM' add up to 2",
        "floatreset.pomdp": r"line \d+: 'OO'",
    }
    for row in listed(shared_pomdp, "refuse"):
        with pytest.raises(InputError, match=faults.pop(row["file"].split("/")[1])):
            read_pomdp(shared_pomdp / row["file"])
    assert not faults


def test_named_states_end_hallway2(shared_pomdp):
    model = read_pomdp(shared_pomdp / "abaisero+gym-pomdps/hallway2.pomdp", terminal=range(68, 72))
    table, here, ended = model.outcomes, model.start, 0.0
    for _ in range(251):
        flow = here[table.pair // model.n_actions] * table.probability / model.n_actions
        ended += flow[table.terminated].sum()
        here = np.bincount(table.next_state, flow * ~table.terminated, model.n_states)
    assert ended == pytest.approx(0.2197, abs=5e-5)
