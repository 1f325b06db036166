"""The built-in blackjack as the model of Gymnasium's, where the two agree."""

from copy import copy
from dataclasses import replace
from typing import Any

from gymnasium.envs.toy_text import blackjack as theirs

from tdlab.problems.builtin.blackjack import DECK, HIT, STICK, Hand, blackjack, payoff
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model

CHECKED_GAMES = 300


def blackjack_model(bare: Any, problem: Live) -> Model | None:
    """None where the environment has been set to do something else."""
    model = blackjack(bool(bare.sab), bool(bare.natural))
    spaces_fit = problem.observations == model.observations and problem.actions == range(2)
    if not (spaces_fit and sorted(theirs.deck) == DECK and _agrees(copy(bare))):
        return None
    note = (
        f"The model is built from the rules, which gave what the environment gives in {CHECKED_GAMES} random "
        "games; live=True steps the environment itself."
    )
    own = {name: getattr(problem, name) for name in ("name", "gamma", "actions", "time_limit")}
    return replace(model, notes=(note, *model.notes), **own)


def _agrees(env: Any) -> bool:
    """Whether, for the cards that it deals, it shows, draws and pays as these rules do."""
    env.render_mode = None
    env.reset(seed=0)
    for game in range(CHECKED_GAMES):
        seen, _ = env.reset()
        if game % 3 == 0:  # they are rare, and all that the rules differ in
            env.player, seen = [1, 10], (21, seen[1], 1)
        terminated = False
        while not terminated:
            if seen != ((hand := Hand.of(env.player)).total, env.dealer[0], hand.soft):
                return False
            action = HIT if hand.total < 12 + game % 11 else STICK
            seen, reward, terminated, *_ = env.step(action)
            bust, dealer = Hand.of(env.player).total > 21, Hand.of(env.dealer)
            stood = Hand.of(env.dealer[:-1]).total < 17 <= dealer.total
            on_sticking = payoff(hand, dealer, env.sab, env.natural), stood
            if (reward, terminated) != ((0.0 - bust, bust) if action == HIT else on_sticking):
                return False
    return True
