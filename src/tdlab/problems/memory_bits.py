"""Memory as part of the problem: each action also sets some bits, which the next observation shows.

This is the external memory of Peshkin, Meuleau and Kaelbling (1999). An episode starts with the bits at 0.
"""

from dataclasses import replace

import numpy as np

from tdlab.errors import check_count
from tdlab.problems.build_model import check_model_fits
from tdlab.problems.model import Model, Outcomes
from tdlab.support.caching import weak_cache
from tdlab.support.labels import Labels
from tdlab.support.paired_labels import MAX_BITS, Paired, bits_of


def model_with(model: Model, actions: Labels) -> Model:
    """The model in which a policy with these actions plays."""
    return model if bits_of(model.actions) else with_memory_bits(model, bits_of(actions))


def with_memory_bits(model: Model, bits: int) -> Model:
    """The states stay as they are, since the bits last only from an action to the next observation."""
    bits = check_count("memory_bits", bits, 0, MAX_BITS)
    return _product(model, bits) if bits else model


@weak_cache
def _product(model: Model, bits: int) -> Model:
    outcomes, starts, settings = model.outcomes, model.starts, 2**bits
    check_model_fits(model.name, settings * len(outcomes.pair), "give fewer memory_bits")
    setting, entry = np.indices((settings, len(outcomes.pair))).reshape(2, -1)
    state, action = np.divmod(outcomes.pair[entry], model.n_actions)
    pair = (state * settings + setting) * model.n_actions + action
    order = np.argsort(pair, kind="stable")
    copied = Outcomes._make(column[entry[order]] for column in outcomes)
    unseen = starts.observation == model.n_observations
    return replace(
        model,
        actions=Paired(model.actions, bits),
        observations=Paired(model.observations, bits),
        hidden=True,
        outcomes=copied._replace(
            pair=pair[order], observation=copied.observation + setting[order] * model.n_observations
        ),
        starts=starts._replace(
            observation=np.where(unseen, settings * model.n_observations, starts.observation)
        ),
        grid=None,
    )
