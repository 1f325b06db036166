import copy
import pickle
from dataclasses import replace

import pytest

import tdlab


def arrays_of(model):
    cached = model.offsets, model.legal, model.start, model.reachable
    return [*model.outcomes, *model.starts, *vars(model.grid).values(), *cached]


def saved_and_loaded(model, folder):
    tdlab.train(model, tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=1).save(folder / "result.tdlab")
    return tdlab.Result.load(folder / "result.tdlab").problem


@pytest.mark.parametrize(
    "remake",
    [
        lambda model, _: model,
        lambda model, _: copy.deepcopy(model),
        lambda model, _: pickle.loads(pickle.dumps(model, 4)),
        lambda model, _: pickle.loads(pickle.dumps(model, 5)),
        lambda model, _: replace(model, outcomes=model.outcomes._replace(reward=2 * model.outcomes.reward)),
        saved_and_loaded,
    ],
)
def test_no_array_of_a_model_can_be_edited(remake, tmp_path):
    model = tdlab.load("cliff-walking")
    arrays_of(model)
    for array in arrays_of(remake(model, tmp_path)):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_a_model_shares_no_memory_with_its_maker():
    cliff = tdlab.load("cliff-walking")
    rewards, names = 2 * cliff.outcomes.reward, list(cliff.actions)
    view = rewards[:]
    view.flags.writeable = False
    model = replace(cliff, outcomes=cliff.outcomes._replace(reward=view), actions=names)
    rewards *= 2
    names.clear()
    assert tdlab.solve(model).value == -26
    assert model.outcomes.pair is cliff.outcomes.pair
