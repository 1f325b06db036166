"""Double learning (van Hasselt, 2010; Sutton and Barto, section 6.7).

A coin picks one of two tables to update. That one selects the best actions in S′; the other evaluates them.
"""

from tdlab.agents import method_state
from tdlab.agents.methods.rule import Rule
from tdlab.jit.simd import Vec4
from tdlab.jit.structs import struct
from tdlab.kernels.run_state import KernelSpec
from tdlab.kernels.step import Step
from tdlab.kernels.values.rows import Values
from tdlab.kernels.values.table import Table


class Double(Rule):
    second_table = method_state.Table(averaged=True)
    updates_second = method_state.Number(dtype=int, below=2)

    def begin_step(self) -> None:
        self.updates_second = self.flip_coin()

    def table_to_update(self, q: Table) -> Table:
        return self.second_table if self.updates_second else q

    def next_value(self, q: Table, step: Step) -> float:
        if step.terminated:
            return 0.0
        q_select = self.table_to_update(q)[step.next_state]
        q_evaluate = (q if self.updates_second else self.second_table)[step.next_state]
        values = SelectedByOther(q.spec, q_evaluate, q_select)
        return self.bootstrap(values, step.next_probabilities.on(q_select), step.next_action)


@struct
class SelectedByOther(Values):
    """The values of one table, whose `max` is their mean over the best actions of another."""

    spec: KernelSpec
    values: Values
    selecting: Values

    def at(self, action: int) -> float:
        return self.values.at(action)

    def four(self, action: int) -> Vec4:
        return self.values.four(action)

    def max(self) -> float:
        return self.values.mean_where(self.selecting, self.selecting.best())
