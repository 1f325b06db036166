import logging
import os
import pickle
import signal
import socket
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import tdlab
from tdlab.cli import run
from tdlab.experiments import executors, remote_shards
from tests.experiments.cliffs import Corridor, bits, sweep

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def expected():
    return bits(sweep(threads=1))


class LastFirst(Executor):
    """Holds what it is given for a moment, and then does it backwards."""

    def __init__(self):
        self.held = []

    def submit(self, function, *arguments):
        if not self.held:
            threading.Timer(0.3, self.work).start()
        self.held.append((Future(), function, arguments))
        return self.held[-1][0]

    def work(self):
        held, self.held = self.held, []
        for future, function, arguments in reversed(held):
            future.set_result(function(*arguments))


def test_threads_and_the_order_of_shards_change_no_bit(expected):
    assert bits(sweep(threads=3)) == expected
    assert bits(sweep(executor=LastFirst())) == expected
    with ThreadPoolExecutor(2) as pool:
        assert bits(sweep(executor=pool)) == expected


def test_spawned_processes_give_the_same_bits_even_for_a_local_class(expected):
    class Local(Corridor):
        pass

    corridor, options = tdlab.load(Local(), gamma=0.9), {"episodes": 20, "runs": 2, "seed": 0}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert bits(sweep(executor=pool)) == expected
        sent = tdlab.compare(corridor, "sarsa", executor=pool, **options)
    assert bits(sent) == bits(tdlab.compare(corridor, "sarsa", **options))


def test_a_problem_that_cannot_be_sent_is_named():
    corridor = Corridor()
    corridor.lock = threading.Lock()
    with pytest.raises(tdlab.InputError, match="cannot be sent to other processes"):
        tdlab.compare(tdlab.load(corridor, gamma=0.9), episodes=5, executor=LastFirst())


def test_an_interruption_stops_shards_that_would_run_for_hours(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(executors, "wait", interrupt)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        sweep(episodes=None, steps=10**13, runs=4)
    assert threading.active_count() <= before


class Cancelling(Executor):
    """Leaves its futures as a pool does that is shut down with `cancel_futures`."""

    def submit(self, *_):
        future = Future()
        future.cancel()
        return future


def test_a_cancelled_or_closed_pool_is_named():
    closed = ThreadPoolExecutor(1)
    closed.shutdown()
    for executor in (Cancelling(), closed):
        with pytest.raises(tdlab.InputError, match="shut down, or its work was cancelled"):
            sweep(runs=2, executor=executor)


class Elsewhere(Executor):
    """Runs each task in a Python that `setup` has made different from ours."""

    def __init__(self, setup):
        self.setup = setup

    def submit(self, function, *arguments):
        assert b"tdlab" not in pickle.dumps(function)  # a scheduler must be able to unpickle the task
        future = Future()
        with pytest.MonkeyPatch.context() as patch:
            self.setup(patch)
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)
        return future


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (lambda patch: patch.setitem(sys.modules, remote_shards.__name__, None), "cannot import tdlab"),
        (lambda patch: patch.setattr(remote_shards, "_build", lambda: "tdlab 9"), "a worker has tdlab 9"),
    ],
)
def test_a_worker_without_this_tdlab_is_refused(setup, message):
    with pytest.raises(tdlab.InputError, match=f"{message}.* install the same tdlab"):
        sweep(runs=2, executor=Elsewhere(setup))


def test_a_cluster_without_workers_says_so_and_takes_one_that_comes(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 0.05)
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", local_directory=tmp_path, **LOOPBACK
    ) as cluster:
        said = []
        monkeypatch.setattr(
            logging.getLogger("tdlab"), "warning", lambda text: (said.append(text), cluster.scale(1))
        )
        with executors.dask_executor(cluster.scheduler_address) as executor:
            assert bits(sweep(runs=2, executor=executor)) == bits(sweep(runs=2))
    assert "has no workers" in said[0]


class Killing(Executor):
    """Kills one worker as soon as the first shard is done."""

    def __init__(self, executor, pid):
        self.executor, self.pid, self.futures, self.unfinished = executor, pid, [], None

    def submit(self, function, *arguments):
        self.futures.append(self.executor.submit(function, *arguments))
        self.futures[-1].add_done_callback(self.kill)
        return self.futures[-1]

    def kill(self, _):
        if self.unfinished is None:
            self.unfinished = sum(not future.done() for future in self.futures)
            os.kill(self.pid, signal.SIGKILL)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_bits(expected, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path, **LOOPBACK
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        killing = Killing(client.get_executor(pure=False), victim)
        assert bits(sweep(executor=killing)) == expected
        assert killing.unfinished > 0

        command = [
            "compare",
            "cliff-walking",
            "--alpha",
            "0.5",
            "--epsilon",
            "0.1",
            "--episodes",
            "20",
            "--seed",
            "1",
        ]
        assert run([*command, "--scheduler", cluster.scheduler_address]) == 0
        on_cluster = capsys.readouterr().out
        assert run(command) == 0
        assert capsys.readouterr().out == on_cluster


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(tdlab.InputError, match="no Dask scheduler answers"),
            executors.dask_executor(address),
        ):
            pass


def test_without_dask_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(tdlab.InputError, match=r'pip install "\.\[dask\]"'),
        executors.dask_executor("unused"),
    ):
        pass
