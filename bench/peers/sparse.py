"""The CSR workloads, with each peer's ways to spell them."""

import warnings
from typing import Any

import numpy as np
import torch

import tenon
from peers.data import MI, floats, integers, job_for, job_for_several, scaled, touched_bytes
from peers.machine import Cpu, Machine
from peers.measure import Job, Workload, Workloads

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def _sparse_module(m: Machine) -> tuple[str, Any]:
    if isinstance(m, Cpu):
        import scipy.sparse

        return "SciPy", scipy.sparse
    import cupyx.scipy.sparse

    return "CuPy", cupyx.scipy.sparse


def dense_to_csr(m: Machine, density: float) -> Job:
    x = floats(m, scaled(m, (4096, 4096)), density=density)
    count = int(m.xp.count_nonzero(x))
    job, _ = job_for_several(m, x.nbytes, tenon.dense_to_csr, x, capacity=count)
    library, sparse = _sparse_module(m)

    def with_torch() -> Any:
        matrix = m.tensor(x).to_sparse_csr()
        return matrix.crow_indices(), matrix.col_indices(), matrix.values()

    def with_module() -> Any:
        matrix = sparse.csr_matrix(x)
        return matrix.indptr, matrix.indices, matrix.data

    def from_positions() -> Any:
        flat = m.xp.flatnonzero(x != 0)
        starts = m.xp.arange(len(x) + 1) * x.shape[1]
        return m.xp.searchsorted(flat, starts), flat % x.shape[1], x.ravel()[flat]

    job.add("PyTorch", with_torch)
    job.add(library, with_module)
    job.add(m.xp_name, from_positions)
    return job


def csr_to_dense(m: Machine, density: float) -> Job:
    x = floats(m, scaled(m, (4096, 4096)), density=density)
    csr = tenon.dense_to_csr(x, index_dtype="int32", handle=m.handle)
    read = sum(array.nbytes for array in csr)
    job, out = job_for(m, read, tenon.csr_to_dense, *csr, columns=x.shape[1])
    library, sparse = _sparse_module(m)
    matrix = sparse.csr_matrix(csr[::-1], x.shape)
    job.add("PyTorch", torch.sparse_csr_tensor(*map(m.tensor, csr), size=x.shape).to_dense)
    job.add(library, lambda: matrix.toarray(out=out) if isinstance(m, Cpu) else matrix.toarray())
    return job


def csr_mat_mul(m: Machine, width: int, transpose: bool) -> Job:
    """Rows of 16 entries on average, by a Pareto law, over a table of 128 MB or more."""
    xp, rows, columns = m.xp, MI // 4 * m.scale, MI // 2 * m.scale
    lengths = (1 - xp.random.default_rng(4).random(rows)) ** (-1 / 1.2)
    indptr = xp.zeros(rows + 1, np.int32)
    indptr[1:] = xp.cumsum(lengths) * (16 * rows / lengths.sum())
    indices = integers(m, columns, (int(indptr[-1]),), "int32")
    values = floats(m, indices.shape)
    dense = floats(m, (rows if transpose else columns, width))
    read = indptr.nbytes + indices.nbytes + values.nbytes
    read += (
        dense.nbytes if transpose else touched_bytes(m, dense, indices.astype(int) * width, width)
    )
    inputs = indptr, indices, values, dense
    job, out = job_for(m, read, tenon.csr_mat_mul, *inputs, transpose=transpose, columns=columns)
    job.tolerance = 1e-3

    library, sparse = _sparse_module(m)
    matrix = sparse.csr_matrix((values, indices, indptr), (rows, columns))
    t_indptr, t_indices, t_values, t_dense = map(m.tensor, inputs)
    t_matrix = torch.sparse_csr_tensor(t_indptr, t_indices, t_values, (rows, columns))
    if transpose:
        job.add("PyTorch", lambda: t_matrix.t() @ t_dense)
        job.add(library, lambda: matrix.T @ dense)
        return job
    job.add(
        "PyTorch",
        lambda: torch.mm(t_matrix, t_dense, out=m.tensor(out)),
        lambda: torch.nn.functional.embedding_bag(
            t_indices, t_dense, t_indptr[:-1], mode="sum", per_sample_weights=t_values
        ),
    )
    job.add(library, lambda: matrix @ dense)
    return job


def workloads(_device: str) -> list[Workload]:
    rows = Workloads("Sparse")
    rows.add("DenseToCsr, density 0.01", dense_to_csr, 0.01)
    rows.add("CsrToDense, density 0.01", csr_to_dense, 0.01)
    rows.add("CsrMatMul, 64 columns", csr_mat_mul, 64, False)
    rows.add("CsrMatMul, 101 columns", csr_mat_mul, 101, False)
    rows.add("CsrMatMul, 64 columns, transposed", csr_mat_mul, 64, True)
    return rows
