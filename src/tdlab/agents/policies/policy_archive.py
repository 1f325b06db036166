"""A policy's rows or tiles as the content of an archive, and back."""

import numpy as np

from tdlab.agents.features.basis import Basis
from tdlab.agents.features.coder import Coder
from tdlab.agents.features.feature_maps import pack_features, unpack_features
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


def pack_coder(coder: Coder) -> Content:
    content = {
        "bounds": np.array([coder.low, coder.high], np.float64),
        "actions": pack_labels(coder.actions),
        "clipped": coder.clipped,
    }
    if isinstance(coder, Basis):
        return content | {"features": pack_features(coder.features)}
    assert isinstance(coder, TileCoder)
    return content | {"tilings": coder.tilings, "tiles": coder.tiles}


def unpack_coder(content: Content) -> Coder:
    low, high = checked_array(content["bounds"], np.float64, 2, None)
    expect(len(low) and (np.isfinite(high - low) & (low <= high)).all(), "its bounds are out of order")
    box, actions = (tuple(low.tolist()), tuple(high.tolist())), unpack_labels(content["actions"])
    clipped = tuple(check_count("a dimension", index, 0, len(low) - 1) for index in content["clipped"])
    if "features" in content:
        expect(isinstance(content["features"], str | dict), "its features are of no known kind")
        return Basis(*box, unpack_features(content["features"]), actions, clipped)  # type: ignore[arg-type]
    tilings = check_count("tilings", content["tilings"], high=1024)
    return TileCoder(*box, tilings, check_count("tiles", content["tiles"], high=10**6), actions, clipped)
