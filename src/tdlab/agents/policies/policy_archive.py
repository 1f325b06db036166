"""A policy's rows or tiles as the content of an archive, and back."""

import numpy as np

from tdlab.agents.features.tabular import Rows
from tdlab.agents.features.tile_coder import TileCoder
from tdlab.errors import check_count
from tdlab.support.archive import Content, checked_array, expect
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
