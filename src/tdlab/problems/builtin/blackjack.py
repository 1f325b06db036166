"""Blackjack (Sutton and Barto, example 5.1): an endless deck, and a dealer who stands on 17."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tdlab.errors import check_flag
from tdlab.problems.build_model import build_model
from tdlab.problems.model import Model, Starts

STICK, HIT = range(2)
DECK = [*range(1, 10), 10, 10, 10, 10]
_CARDS = {card: count / len(DECK) for card, count in Counter(DECK).items()}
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


def blackjack(sab: bool = True, natural: bool = False) -> Model:
    """Stick or hit, seeing one's total, the dealer's card and whether an ace counts 11.

    The options are Gymnasium's. With `sab`, a natural beats any other 21. Otherwise, with `natural`, one that
    wins pays 1.5.
    """
    sab, natural = check_flag("sab", sab), check_flag("natural", natural)
    # The agent is not shown whether its 21 is a natural, so where that pays, it is hidden state.
    hidden = sab or natural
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
            outcomes[state, STICK, state, seen, payoff(hand, dealer, sab, natural), True] += probability
        for card, probability in _CARDS.items():
            bust = (after := hand.plus(card)).total > 21
            outcomes[state, HIT, *numbers(after, showing), 0.0 - bust, bust] += probability
    names = "state", "action", "next_state", "observation", "reward", "terminated"
    columns: dict[str, Any] = dict(zip(names, map(np.array, zip(*outcomes, strict=True)), strict=True))
    start: Any = Starts(np.array(list(starts.values())), *np.array(list(starts)).T)
    if not hidden:
        columns["observation"], start = None, np.bincount(start.state, start.probability, len(number_of))
    return build_model(
        name="blackjack",
        gamma=1,
        states=tuple(number_of),
        observations=_OBSERVATIONS if hidden else None,
        actions=("stick", "hit"),
        probability=np.array(list(outcomes.values())),
        start=start,
        notes=("A natural looks like any other soft 21, but pays differently.",) * hidden,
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


def payoff(player: Hand, dealer: Hand, sab: bool, natural: bool) -> float:
    if sab and player.natural and not dealer.natural:
        return 1.0
    result = 1.0 if dealer.total > 21 else float(np.sign(player.total - dealer.total))
    return 1.5 if result == 1 and player.natural and natural and not sab else result
