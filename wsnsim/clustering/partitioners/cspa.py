"""Strehl and Ghosh's cluster-based similarity partitioning algorithm."""

from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from wsnsim.clustering.partitioner import PARTITIONERS, Partitioner

_WEIGHT_SCALE = 1000
"""METIS requires integer edge weights."""


@PARTITIONERS.add
class CSPA(Partitioner):
    """METIS partitions the similarity graph into parts of about equal size."""

    kind: Literal["cspa"] = "cspa"
    supports_weights: ClassVar[bool] = False
    bytes_per_pair: ClassVar[int] = 80

    def split(
        self, matrix: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        import pymetis

        lower = sparse.csr_array(np.rint(_WEIGHT_SCALE * np.tril(matrix, -1)).astype(np.int32))
        graph, dtype = lower + lower.T, pymetis.zero_copy_dtype()
        parts = pymetis.part_graph(
            cluster_count,
            pymetis.CSRAdjacency(graph.indptr.astype(dtype), graph.indices.astype(dtype)),
            eweights=graph.data.astype(dtype),
            recursive=True,
            options=pymetis.Options(seed=int(rng.integers(2**31))),
        )
        return np.array(parts.vertex_part)
