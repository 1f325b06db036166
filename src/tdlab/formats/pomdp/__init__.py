"""Cassandra's .pomdp and .mdp text format."""

from tdlab.formats.pomdp.read import read_pomdp
from tdlab.formats.pomdp.write import write_pomdp

__all__ = ["read_pomdp", "write_pomdp"]
