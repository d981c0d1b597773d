"""A matrix for which PyTorch raises an error makes the run fail, and no other does."""

import pytest
import torch
from support import assert_agrees, assert_same_answers, flat
from torch import linalg

GOOD = torch.tensor([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
SINGULAR = torch.tensor([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]])
INDEFINITE = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, -1]])
SEMIDEFINITE = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, 0]])
WITH_NAN = GOOD.where(GOOD != 3, torch.nan)

# The function, a matrix that it rejects, and what the failing node says.
REJECTING = {
    "inv": (linalg.inv, SINGULAR, "not singular"),
    "inverse": (torch.inverse, SINGULAR, "not singular"),
    "inv_ex": (lambda a: linalg.inv_ex(a, check_errors=True), SINGULAR, "not singular"),
    "solve": (lambda a: linalg.solve(a, a + 1), SINGULAR, "not singular"),
    "solve_ex": (lambda a: linalg.solve_ex(a, a + 1, check_errors=True), SINGULAR, "not singular"),
    "lu_factor": (linalg.lu_factor, SINGULAR, "not singular"),
    "ldl_factor": (linalg.ldl_factor, SEMIDEFINITE, "not singular"),
    "matrix_power": (lambda a: linalg.matrix_power(a, -2), SINGULAR, "not singular"),
    "tensorinv": (lambda a: linalg.tensorinv(a[1], 1), SINGULAR, "not singular"),
    "tensorsolve": (lambda a: linalg.tensorsolve(a[1], a[0, 0]), SINGULAR, "not singular"),
    "cholesky": (linalg.cholesky, INDEFINITE, "positive-definite"),
    "cholesky at the edge": (linalg.cholesky, SEMIDEFINITE, "positive-definite"),
    "cholesky of NaN": (linalg.cholesky, WITH_NAN, "positive-definite"),
    "cholesky_ex": (lambda a: linalg.cholesky_ex(a, check_errors=True), INDEFINITE, "positive-definite"),
    "cholesky_inverse": (torch.cholesky_inverse, SEMIDEFINITE, "not singular"),
    "svdvals": (linalg.svdvals, WITH_NAN, "no NaN"),
    "pinv": (linalg.pinv, WITH_NAN, "no NaN"),
    "matrix_rank": (linalg.matrix_rank, WITH_NAN, "no NaN"),
}


def assert_both_reject(function, good, bad, words):
    exported = assert_same_answers(flat(function), good)
    with pytest.raises(RuntimeError):
        function(*bad)
    with pytest.raises(Exception, match=f"checks: [^']*{words}"):
        exported.run(*bad)


@pytest.mark.parametrize("name", REJECTING)
def test_one_bad_matrix_fails_its_batch(name):
    function, bad, words = REJECTING[name]
    assert_both_reject(function, (torch.stack([GOOD, GOOD]),), (torch.stack([GOOD, bad]),), words)


def test_pivots_must_be_rows():
    packed, pivots = linalg.lu_factor(GOOD)
    assert_both_reject(linalg.lu_solve, (packed, pivots, GOOD), (packed, pivots - 1, GOOD), "the pivots are rows")


def test_a_pseudo_inverse_of_infinity_fails():
    """PyTorch gives whatever LAPACK leaves, which may look like an answer."""
    with pytest.raises(Exception, match="no NaN or infinity"):
        assert_same_answers(linalg.pinv, (GOOD,)).run(GOOD.where(GOOD != 3, torch.inf))


def test_the_lenient_forms_answer():
    def lenient(a):
        forms = linalg.inv_ex(a), linalg.solve_ex(a, a), linalg.lu_factor_ex(a), linalg.cholesky_ex(a)
        return [form.info for form in forms], linalg.det(a), linalg.slogdet(a), linalg.lu(a), linalg.cond(a, 1)

    assert_same_answers(flat(lenient), (torch.stack([GOOD, SINGULAR, INDEFINITE, SEMIDEFINITE]),))


def test_float64_matrices_may_be_huge_or_tiny():
    def spectra(a, scale):
        a = a * scale
        return [y / scale for y in (linalg.svdvals(a), linalg.eigvalsh(a), linalg.qr(a).R)], linalg.pinv(a) * scale

    one = torch.ones((), dtype=torch.float64)
    exported = assert_same_answers(spectra, (GOOD.double(), one))
    for scale in 1e200, 1e-200:
        assert_agrees(exported, spectra, (GOOD.double(), one * scale), tolerance=1e-10)
