"""The expressions that test_numerical.py compares with PyTorch."""

import torch
from differential import Family
from torch import inf, nan

ROWS = ({"n": 5, "m": 7}, {"n": 8, "m": 6}, {"n": 3, "m": 19})
MATRICES = ({"b": 2, "n": 5, "m": 3}, {"b": 3, "n": 4, "m": 7}, {"b": 1, "n": 9, "m": 9})

_SIZES = torch.tensor([1e-20, 1e-5, 9e-4, 2e-3, 0.1, 0.49, 0.9, 0.999, 1.3, 2.1, 4.7, 6.2, 6.9, 7.3, 19.9, 20.1, 47.3])
_POINTS = torch.cat([_SIZES, -_SIZES, torch.tensor([0.0, 1, 2, -1, nan])])
_DEGREES = torch.tensor([[-1.0], [0], [1], [2.5], [5], [9]])

FUNCTIONS = Family(
    {"x": _POINTS, "y": _SIZES[4:, None], "far": torch.tensor([inf, -inf, 1e30, 3e6])},
    """
    x.erfc(), special.ndtr(x), special.log_ndtr(x), special.entr(x), x.erfinv(), special.ndtri(x)
    special.erfcx(x[:27]), x + 1e-300 == 0, special.xlog1py(x, y), x.logaddexp2(y)
    x.lgamma(), x.digamma(), x[:17].polygamma(1), x[1:17].polygamma(3), (y + 2).mvlgamma(3)
    special.zeta(y, x[1:17]), special.zeta(4.0, x[18:]), special.zeta(3.0, -y)
    torch.igamma(y, x), torch.igammac(y, x), torch.igamma(x, y), torch.igammac(y * 0, x)
    torch.igamma(y * 30, y.mT * 30), torch.igamma(far.abs(), far.abs()[:, None])
    special.bessel_j0(x), special.bessel_j1(x), special.bessel_y0(x), special.bessel_y1(x)
    x.i0(), special.i0e(x), special.i1(x), special.i1e(x), special.spherical_bessel_j0(x)
    special.modified_bessel_k0(x), special.modified_bessel_k1(x)
    special.scaled_modified_bessel_k0(x), special.scaled_modified_bessel_k1(x), special.airy_ai(x[:33])
    far.erfc(), special.erfcx(far), special.log_ndtr(far), far.lgamma(), far.digamma(), special.i0e(far)
    """,
)

POLYNOMIALS = Family(
    {"x": _POINTS[4:12] - 1, "k": _DEGREES},
    """
    [getattr(special, f"{s}chebyshev_polynomial_{kind}")(x, k) for s in ("", "shifted_") for kind in "tuvw"]
    special.hermite_polynomial_h(x, k), special.hermite_polynomial_he(x, 4), special.laguerre_polynomial_l(x, k)
    special.legendre_polynomial_p(x, k), special.legendre_polynomial_p(0.3, k)
    torch.vander(x, 3), torch.vander(x, 3, True), linalg.vander(k.mT)
    """,
)

LOSSES = Family(
    {"x": "n m", "y": "n m", "w": "m", "t": "n < 6", "labels": "n m < 6", "sign": "n ?"},
    """
    F.l1_loss(x, y), F.mse_loss(x, y, reduction="sum"), F.smooth_l1_loss(x, y, beta=0), F.huber_loss(x, y, delta=0.5)
    F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), w), F.binary_cross_entropy_with_logits(x, y, w, pos_weight=w)
    F.kl_div(x, y.relu(), reduction="none"), F.kl_div(x, y, reduction="sum", log_target=True)
    F.poisson_nll_loss(x, y.exp(), full=True), F.poisson_nll_loss(x.abs(), y, False, reduction="none")
    F.nll_loss(x, t, w.abs(), ignore_index=2), F.nll_loss(x[0], t[0]), F.nll_loss(x, t * 0, ignore_index=0)
    F.cross_entropy(x, t, w.abs(), ignore_index=2, label_smoothing=0.2)  # static
    F.cross_entropy(x, y.softmax(1), w, label_smoothing=0.1)  # static
    F.cross_entropy(x.T[None], t[None])
    F.soft_margin_loss(x, y.sign()), F.hinge_embedding_loss(x, y.sign(), 0.3), F.margin_ranking_loss(x, y, x.sign())
    F.cosine_embedding_loss(x, y, sign * 2 - 1, -0.2), F.triplet_margin_loss(x, y, x * y, p=3, swap=True)
    F.multi_margin_loss(x, t, 2, 0.5, w), F.multilabel_margin_loss(x, labels - 1, reduction="none")
    """,
    ROWS,
)

STATISTICS = Family(
    {"x": "n m", "q": torch.tensor([0.0, 0.3, 0.5, 1.0]), "t": "n m < 3"},
    """
    x.median(), x.median(0), x.kthvalue(2, 1), x.msort(), t.median(1, True), t.mode(0)[0], t.cummax(1), t.cummin(0)
    t.mode(1)  # static
    z = x.log(); z.median(0), z.nanmedian(), z.nansum(1), z.nanmean(0), z.cummax(1), z.quantile(0.4, 0)
    [x.log().nanquantile(q, 1, True, interpolation=way) for way in ("linear", "higher", "midpoint", "nearest")]
    x.quantile(q, interpolation="lower"), x.logcumsumexp(1), x.renorm(3, 0, 1.5), x.dist(x[0], 3), F.pdist(x, 1)
    torch.trapezoid(x, x[0]), torch.trapezoid(x, dx=3, dim=0), torch.cumulative_trapezoid(x, x * x)
    torch.gradient(x), torch.gradient(x, spacing=[x[0].exp().cumsum(0)], dim=[1], edge_order=2)  # static
    t.unique(return_inverse=True, return_counts=True), t[:, :2].unique(dim=0, return_inverse=True, return_counts=True)
    t.unique_consecutive(return_inverse=True, return_counts=True), t[:1].unique_consecutive(dim=1)
    t[0].bincount(), t[0].bincount(minlength=9), x.histc(5), x.histc(4, -1, 1)
    x.histogram(4, density=True), x.histogram(q, weight=x), torch.histogramdd(x[:, :2], [2, 3])  # static
    """,
    ROWS,
)

ARRANGEMENTS = Family(
    {"x": "n m", "i": "n < 3", "offsets": torch.tensor([0, 2, 2, 3])},
    """
    torch.column_stack([x, x[:, 0]]), torch.block_diag(x, x[0], x[0, 0]), torch.cartesian_prod(x[0], x[1]), x.trace()
    torch.diagflat(x[0], 1), torch.atleast_3d(x, x[0]), x.hsplit([1, 3]), x.kron(x[0]), x.inner(x)  # static
    x.put(i, x[:, 0], True), x.index_reduce(0, i, x, "prod"), x.index_reduce(0, i, x, "amax", include_self=False)
    (x > 0).nonzero_static(size=20), x.sum_to_size(1, x.shape[1]), x.heaviside(x), x.addr(x[:, 0], x[0], beta=2)
    torch.tril_indices(4, 3, -1), torch.triu_indices(3, 5, 1), x.tensor_split(offsets, 1)  # static
    x.as_strided_scatter(x[:2, :2], (2, 2), (1, 3), 2)  # static
    y = x.clone(); y.vsplit([2])[1].add_(1); linalg.diagonal(y).mul_(2); y
    [F.embedding_bag(i, x, offsets, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")]  # static
    F.embedding_bag(i[:3], x, offsets, mode="sum", per_sample_weights=x[:3, 0], include_last_offset=True)
    x[:, :2].clone().fill_diagonal_(3, True), x.clone().fill_diagonal_(1), torch.isin(i, 1), torch.isin(2, i)  # static
    torch.blackman_window(9), torch.bartlett_window(8, False), torch.kaiser_window(7), special.round(x)
    F.embedding(i, x.clone(), max_norm=1.5)
    [torch.segment_reduce(x[:3], way, offsets=offsets) for way in ("max", "mean", "prod")]  # static
    """,
    ROWS,
)

MATRIX_FACTORS = Family(
    {"a": "b n n", "r": "b n m"},
    """
    linalg.lu(r), linalg.lu_factor_ex(r * 0), torch.lu_unpack(*linalg.lu_factor(a)), a.det(), a.slogdet(), a.logdet()
    linalg.inv(a), linalg.solve(a, r), linalg.solve(a, r.mT, left=False), linalg.solve(a, r[0, :, 0])
    linalg.lu_solve(*linalg.lu_factor(a), r, adjoint=True), a.matrix_power(-2), a.matrix_power(5), a.matrix_exp()
    linalg.solve_triangular(a, r, upper=True), linalg.solve_triangular(a, r.mT, upper=False, left=False)
    s = linalg.cholesky(a @ a.mT); s, r.cholesky_solve(s), s.mT.cholesky_inverse(True)
    linalg.cholesky_ex(a).info
    s = linalg.ldl_factor_ex(a); s, linalg.ldl_solve(s.LD, s.pivots, r)
    linalg.qr(r), linalg.qr(r, "complete"), linalg.qr(a, "r").R  # static
    s = a.geqrf(); s, linalg.householder_product(*s), torch.ormqr(*s, r.mT, left=False)  # static
    linalg.svdvals(r), linalg.svd(a).S, linalg.eigvalsh(a, "U"), linalg.eigh(a).eigenvalues
    linalg.pinv(r), linalg.pinv(a, rtol=0.3, hermitian=True), linalg.matrix_rank(r @ r.mT, rtol=1e-5)
    [linalg.matrix_norm(r, order, (2, 1)) for order in ("fro", "nuc", 1, -2, inf)], linalg.norm(r[0], 2)  # static
    linalg.cond(a), linalg.cond(a, 1), linalg.cross(r[:, :3], a[:, :3, :1], dim=1)  # static
    linalg.multi_dot([a[0], a[0], r[0]])  # static
    """,
    MATRICES,
)

WINDOWS = Family(
    {"x": "n 2 h w", "grid": "n 2 3 4 3", "phases": torch.tensor([[[0.1, 0.8], [0.6, 0.3]]])},
    """
    F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)  # static
    F.fractional_max_pool2d(x[:1], (2, 3), (4, 3), return_indices=True, _random_samples=phases)  # static
    [F.grid_sample(x[:, None], grid, "bilinear", way, True) for way in ("zeros", "border", "reflection")]
    [F.grid_sample(x[:, None], grid * 2, mode, "reflection", False) for mode in ("bilinear", "nearest")]
    z = (x * 50).long(); F.max_pool2d(z, 3, 2, 1, ceil_mode=True, return_indices=True), F.avg_pool2d(z, 3, 2, 1, True)
    z = (x * 50).long(); k = (fixed(x, 2, 1, 2, 3) * 9).long(); F.conv2d(z, k, k[:, 0, 0, 0], (2, 1), 1, groups=2)
    z = (x * 50).long(); k = (fixed(x, 2, 3, 2, 3) * 9).long(); F.conv_transpose2d(z, k, None, (2, 3), (2, 0), 1)
    m, v = x[0, :, 0, 0].clone(), x[0, :, 0, 1].exp(); F.instance_norm(x, m, v, momentum=0.3), m, v
    """,
    ({"n": 2, "h": 7, "w": 8}, {"n": 3, "h": 10, "w": 5}),
)
