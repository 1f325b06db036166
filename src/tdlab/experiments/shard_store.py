"""The folder in which an experiment keeps its finished shards, so that it can be stopped and run again.

`experiment.json` says what the experiment is. Each shard is an archive of plain arrays, written whole or not
at all, that carries the digest of the experiment it belongs to.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from tdlab.agents.agent import Agent
from tdlab.agents.methods.sarsa import Sarsa
from tdlab.errors import InputError, check_seed
from tdlab.experiments.run_shard import Measured
from tdlab.experiments.shards import Conditions, Shard
from tdlab.experiments.statistics import Moments
from tdlab.formats.problem_archive import pack_problem
from tdlab.learning.budget import Budget
from tdlab.learning.engine.run_batch import run_batch
from tdlab.problems import Problem
from tdlab.problems.identity import differences
from tdlab.problems.model import Model
from tdlab.support.archive import checked_array, expect, read_archive, write_archive
from tdlab.support.files import PathLike, write_text

FORMAT = 1
MANIFEST = "experiment.json"
PROBE_STEPS = 2_000
_KIND = "piece"
"""What the folders of every release call a shard, in its archive and in its name."""
_REMEDY = "choose another folder, or delete this one to start afresh"


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give a folder for the finished work.")
        self._stored = self._read_manifest()
        self._digest = ""

    @property
    def seed(self) -> int | None:
        """That of the experiment already here."""
        return self._stored["seed"] if self._stored else None

    @property
    def from_first_release(self) -> bool:
        """0.1.0 neither tuned agents nor restarted continuing problems, so its sweeps go on without."""
        return self._stored is not None and "environment" not in self._stored

    @property
    def claimed(self) -> bool:
        return bool(self._digest)

    def claim(self, conditions: Conditions, agents: Sequence[Agent], runs: range) -> None:
        """Make this the folder of an experiment, unless it holds a different one."""
        manifest = {
            "format": FORMAT,
            "tdlab": version("tdlab"),
            "problem": _digest_of(_problem_content(conditions)),
            "settings": _digest_of([(agent.fingerprint(), _settings(agent)) for agent in agents]),
            **asdict(conditions.budget),
            "runs": len(runs),
            "seed": conditions.seed,
            "measure": conditions.measure,
            "checkpoints": list(conditions.checkpoints),
        }
        if conditions.followed:
            manifest["policy"] = _digest_of(conditions.followed.probabilities)
        identity = {} if isinstance(conditions.problem, Model) else dict(conditions.problem.identity)
        self._digest = _digest_of(self._stored or manifest | {"environment": identity})
        if self._stored is not None:
            self._check_same(self._stored, manifest, identity, conditions.problem)
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}; choose another place."
            ) from error
        write_text(self.path / MANIFEST, json.dumps(manifest | {"environment": identity}, indent=2))

    def save(self, shard: Shard, measured: Measured) -> None:
        digest = self._shard_digest(shard)
        content = {"digest": digest, "columns": measured.columns, "curves": measured.curves._asdict()}
        write_archive(self._file(digest), _KIND, content, overwrite=True)

    def load(self, shard: Shard, like: Mapping[str, tuple[int, ...]], points: int) -> Measured | None:
        """None if it is missing or damaged: either way, running it gives it back.

        `like` has the shape of each column for a single run.
        """
        digest, shape = self._shard_digest(shard), (len(shard.settings), len(shard.runs))
        try:
            with read_archive(self._file(digest), _KIND) as content:
                expect(content["digest"] == digest, "it belongs to another experiment")
                columns = {
                    name: checked_array(content["columns"][name], np.float64, *shape, *each)
                    for name, each in like.items()
                }
                curves = (
                    checked_array(content["curves"][name], kind, shape[0], points)
                    for name, kind in zip(Moments._fields, (np.int64, np.float64, np.float64), strict=True)
                )
                return Measured(columns, Moments(*curves))
        except InputError:
            return None

    def _check_same(
        self, stored: dict[str, Any], manifest: dict[str, Any], identity: dict[str, str], problem: Problem
    ) -> None:
        names = (name for name in manifest | {"policy": None} if name != "tdlab")
        changed = [name for name in names if stored.get(name) != manifest.get(name)]
        if parts := differences(stored.get("environment", {}), identity):
            changed = [f"problem ({', '.join(parts[:5])})", *(name for name in changed if name != "problem")]
        if changed:
            was_live = self.from_first_release and "live=True" in "".join(problem.notes)
            hint = "tdlab 0.1.0 stepped it live, so give live=True (--live), " if was_live else ""
            raise InputError(
                f"{self.path} holds an experiment that differs from this one in: {', '.join(changed)}; "
                f"{hint}{_REMEDY}."
            )

    def _shard_digest(self, shard: Shard) -> str:
        agents = [(agent.fingerprint(), agent.settings()) for agent in shard.agents]
        return _digest_of([self._digest, agents, shard.runs.start, shard.runs.stop])

    def _file(self, digest: str) -> Path:
        return self.path / f"{_KIND}-{digest[:20]}.tdlab"

    def _read_manifest(self) -> dict[str, Any] | None:
        path = self.path / MANIFEST
        if not path.exists():
            return None
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            check_seed(stored["seed"])
            "".join(dict.values(stored.get("environment", {})))  # raises unless it is a dict of texts
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged, or is not tdlab's; {_REMEDY}.") from error
        return stored


def _settings(agent: Agent) -> dict[str, Any]:
    """The first release did not tell a 0 that was given from one left out. The shards' digests do."""
    zeros = [name for name in ("lam", "initial_q") if agent.needs_tuning and not np.any(getattr(agent, name))]
    return {name: value for name, value in agent.settings().items() if name not in zeros or np.ndim(value)}


def _problem_content(conditions: Conditions) -> Any:
    """A model is known by its table. Code is known by its identity, and by what a short run on it gives."""
    content = pack_problem(conditions.problem)
    del content["name"], content["notes"]  # they may hold a path, and the file may have moved
    for added in ("identity", "costs"):  # since the first release, whose folders must still match
        content.pop(added, None)
    if not isinstance(conditions.problem, Model):
        probe = replace(
            conditions, budget=Budget(None, PROBE_STEPS, conditions.budget.max_steps), seed=0, followed=None
        )
        batch = probe.batch([Sarsa(alpha=0.1, epsilon=1.0)], range(1))
        run_batch(batch, 1)
        content["behaviour"] = [batch.table, batch.curves]
    return content


def _digest_of(content: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
        return str(value)

    return hashlib.sha256(json.dumps(content, default=plain).encode()).hexdigest()
