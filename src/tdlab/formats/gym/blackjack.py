"""Gymnasium's Blackjack as a model, from its rules: an endless deck, and a dealer who stands on 17."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.toy_text import blackjack

from tdlab.problems.build_model import build_model
from tdlab.problems.live_environment import Live
from tdlab.problems.model import Model, Starts

CHECKED_GAMES = 300
STICK, HIT = range(2)
_DECK = [*range(1, 10), 10, 10, 10, 10]
_CARDS = {card: count / len(_DECK) for card, count in Counter(_DECK).items()}
_OBSERVATIONS = tuple(itertools.product(range(32), range(11), range(2)))


class Hand(NamedTuple):
    total: int = 0
    soft: int = 0
    """1 while an ace counts as 11."""
    natural: bool = False
    """Whether it is 21 in two cards."""

    def plus(self, card: int, is_second: bool = False) -> "Hand":
        low = self.total - 10 * self.soft + card
        soft = int((self.soft or card == 1) and low <= 11)
        return Hand(low + 10 * soft, soft, is_second and low + 10 * soft == 21)

    @classmethod
    def of(cls, cards: Iterable[int]) -> "Hand":
        hand = cls()
        for number, card in enumerate(cards):
            hand = hand.plus(card, number == 1)
        return hand


def blackjack_model(bare: Any, problem: Live) -> Model | None:
    """None where the environment has been set to do something else."""
    spaces_fit = problem.observations == _OBSERVATIONS and problem.actions == range(2)
    if not (spaces_fit and sorted(blackjack.deck) == _DECK and _agrees(copy(bare))):
        return None
    # The agent is not shown whether its 21 is a natural, so where that pays, it is hidden state.
    hidden = bool(bare.sab or bare.natural)
    naturals = [("natural", card) for card in _CARDS] if hidden else []
    number_of = {label: number for number, label in enumerate((*_OBSERVATIONS, *naturals))}

    def numbers(hand: Hand, showing: int) -> tuple[int, int]:
        seen = number_of[hand.total, showing, hand.soft]
        return number_of["natural", showing] if hand.natural and hidden else seen, seen

    starts, outcomes = defaultdict[Any, float](float), defaultdict[Any, float](float)
    for cards in itertools.product(_CARDS, repeat=3):
        starts[numbers(Hand.of(cards[:2]), cards[2])] += math.prod(_CARDS[card] for card in cards)
    hands = [*(Hand(total) for total in range(4, 22)), *(Hand(total, 1) for total in range(12, 22))]
    for hand, showing in itertools.product(hands + [Hand(21, 1, True)] * hidden, _CARDS):
        state, seen = numbers(hand, showing)
        for dealer, probability in _dealer_ends(Hand.of([showing]), True).items():
            outcomes[state, STICK, state, seen, _payoff(hand, dealer, bare), True] += probability
        for card, probability in _CARDS.items():
            bust = (after := hand.plus(card)).total > 21
            outcomes[state, HIT, *numbers(after, showing), 0.0 - bust, bust] += probability
    names = "state", "action", "next_state", "observation", "reward", "terminated"
    columns: dict[str, Any] = dict(zip(names, map(np.array, zip(*outcomes, strict=True)), strict=True))
    start: Any = Starts(np.array(list(starts.values())), *np.array(list(starts)).T)
    if not hidden:
        columns["observation"], start = None, np.bincount(start.state, start.probability, len(number_of))
    note = (
        f"The model is built from the rules, which gave what the environment gives in {CHECKED_GAMES} random "
        "games; live=True steps the environment itself."
    )
    return build_model(
        name=problem.name,
        gamma=problem.gamma,
        states=tuple(number_of),
        observations=_OBSERVATIONS if hidden else None,
        actions=problem.actions,
        probability=np.array(list(outcomes.values())),
        start=start,
        time_limit=problem.time_limit,
        notes=(note, *["A natural looks like any other soft 21, but pays differently."] * hidden),
        **columns,
    )


@functools.cache
def _dealer_ends(hand: Hand, has_one_card: bool = False) -> dict[Hand, float]:
    """The probability of each hand that the dealer can end with."""
    if hand.total >= 17:
        return {hand: 1.0}
    ends: dict[Hand, float] = {}
    for card, probability in _CARDS.items():
        for end, onward in _dealer_ends(hand.plus(card, has_one_card)).items():
            ends[end] = ends.get(end, 0) + probability * onward
    return ends


def _payoff(player: Hand, dealer: Hand, rules: Any) -> float:
    if rules.sab and player.natural and not dealer.natural:
        return 1.0
    result = 1.0 if dealer.total > 21 else float(np.sign(player.total - dealer.total))
    return 1.5 if result == 1 and player.natural and rules.natural and not rules.sab else result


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
            expected = (0.0 - bust, bust) if action == HIT else (_payoff(hand, dealer, env), stood)
            if (reward, terminated) != expected:
                return False
    return True
