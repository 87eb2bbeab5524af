"""Nodes, their GPUs and their groups. A node is its number, from 0; users see it as ``n3``."""

Gpu = tuple[int, int]
"""A node, and a GPU in it."""
Fibre = tuple[int, int]
"""The fibre pair between two nodes, the lower number first."""
Group = tuple[int, ...]
"""A TP group: its nodes, from one end of its line to the other."""


def node_name(node: int) -> str:
    return f"n{node}"


def gpu_name(node: int, gpu: int) -> str:
    return f"n{node}g{gpu}"


def fibre(one: int, other: int) -> Fibre:
    return (one, other) if one < other else (other, one)
