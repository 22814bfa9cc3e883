"""Graphs of any size in PyTorch Geometric's own loader: python graphs.py FOLDER"""

import sys
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import recordfmt as rf
from recordfmt.torch import to_tensors

SCHEMA = {"x": "float32[-1,8]", "edge_index": "int64[2,-1]", "y": "float32[1,3]"}


def ring(number: int) -> dict[str, Any]:
    nodes = torch.arange(3 + number % 7)
    edges = torch.stack([nodes, nodes.roll(1)])
    return {"x": torch.full((len(nodes), 8), number), "edge_index": edges, "y": torch.full((1, 3), number)}


def to_graph(record: dict[str, Any]) -> Data:
    return Data(**to_tensors(record))  # PyG would batch NumPy arrays wrongly, and say nothing


def load(path: str) -> DataLoader:
    return DataLoader(rf.open(path).map(to_graph), batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)


if __name__ == "__main__":
    rf.write(sys.argv[1], map(ring, range(100)), SCHEMA)
    loader = load(sys.argv[1])
    for epoch in range(2):
        print(f"epoch {epoch}: {sum(batch.num_graphs for batch in loader)} graphs")
