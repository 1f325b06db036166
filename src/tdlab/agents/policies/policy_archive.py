"""Rows and policies as the content of an archive, and back."""

from typing import Any

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.agents.policies.linear_policy import TilePolicy
from tdlab.agents.policies.tabular_policy import Policy
from tdlab.errors import check_count, check_number
from tdlab.support.archive import Content, checked_array, expect, read_archive
from tdlab.support.files import PathLike
from tdlab.support.label_json import pack_labels, unpack_labels


def pack_rows(rows: Rows) -> Content:
    return {
        "observations": pack_labels(rows.observations),
        "actions": pack_labels(rows.actions),
        "histories": np.asarray(rows.histories, np.int64),
        "legal": rows.legal,
        "remember_actions": rows.remember_actions,
    }


def unpack_rows(content: Content) -> Rows:
    observations, actions = unpack_labels(content["observations"]), unpack_labels(content["actions"])
    remember_actions = bool(content["remember_actions"])
    symbols = (len(observations) + 1) * (len(actions) + 1 if remember_actions else 1)
    histories = checked_array(content["histories"], np.int64, None, None, below=symbols)
    expect(histories.size, "there are no rows")
    legal = checked_array(content["legal"], np.bool_, len(histories), len(actions))
    return Rows(observations, actions, histories, legal, remember_actions)


def pack_coder(coder: TileCoder) -> Content:
    return {
        "bounds": np.array([coder.low, coder.high], np.float64),
        "tilings": coder.tilings,
        "tiles": coder.tiles,
        "actions": pack_labels(coder.actions),
        "clipped": coder.clipped,
    }


def unpack_coder(content: Content) -> TileCoder:
    low, high = checked_array(content["bounds"], np.float64, 2, None)
    expect(len(low) and (np.isfinite(high - low) & (low <= high)).all(), "its bounds are out of order")
    return TileCoder(
        tuple(low.tolist()),
        tuple(high.tolist()),
        check_count("tilings", content["tilings"], high=1024),
        check_count("tiles", content["tiles"], high=10**6),
        unpack_labels(content["actions"]),
        tuple(check_count("a dimension", index, 0, len(low) - 1) for index in content["clipped"]),
    )


def pack_policy(policy: Any) -> Content:
    content: Content = {"visits": None if policy.visits is None else np.asarray(policy.visits, np.int64)}
    if isinstance(policy, TilePolicy):
        exploration = {"epsilon": policy.epsilon, "temperature": policy.temperature}
        return content | exploration | {"tiles": pack_coder(policy.coder), "weights": policy.weights}
    return content | {
        "rows": pack_rows(policy.rows),
        "probabilities": np.asarray(policy.probabilities, np.float64),
        "q": None if policy.q is None else np.asarray(policy.q, np.float64),
    }


def load_policy(path: PathLike) -> Policy | TilePolicy:
    with read_archive(path, "policy") as content:
        return _unpack_tile_policy(content) if "tiles" in content else _unpack_policy(content)


def _unpack_tile_policy(content: Content) -> TilePolicy:
    coder, temperature, visits = unpack_coder(content["tiles"]), content["temperature"], content["visits"]
    shape = len(coder), len(coder.actions)
    weights = checked_array(content["weights"], np.float64, *shape)
    expect(~np.isnan(weights), "a weight is not a number")
    return TilePolicy(
        coder,
        weights,
        check_number("epsilon", content["epsilon"], 0, 1),
        None if temperature is None else check_number("temperature", temperature, 0),
        None if visits is None else checked_array(visits, np.int64, *shape),
    )


def _unpack_policy(content: Content) -> Policy:
    rows = unpack_rows(content["rows"])
    shape, q, visits = rows.legal.shape, content["q"], content["visits"]
    probabilities = checked_array(content["probabilities"], np.float64, *shape)
    expect((probabilities >= 0) & (probabilities <= 1 + 1e-9), "a probability is not from 0 to 1")
    expect(probabilities.any(axis=1), "a row has no action")
    return Policy(
        rows,
        probabilities,
        None if q is None else checked_array(q, np.float64, *shape),
        None if visits is None else checked_array(visits, np.int64, *shape),
    )
