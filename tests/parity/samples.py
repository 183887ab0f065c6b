"""Awkward arguments, as PyTorch takes them. The test seeds each list before it is drawn."""

import itertools
from math import inf, nan

import torch

# Longer and shorter than a vector, with sizes of 1, in the channels-last rank, and in the highest.
SHAPES = [(37,), (3, 1, 67), (2, 5, 3, 7), (2, 1, 3, 2, 1, 5)]
KINKS = [0.0, 1, -1, 3, -3, 0.5, -2.5, 6, 1e-4, -1e-4, 19, 21, -30, 80, -80, 1e4, -1e4]
EXTREMES = [0.0, -0.0, 1, -2, inf, -inf, nan]


def s(*args, **kwargs):
    return args, kwargs


def t(*shape, scale=1, shift=0):
    return (torch.randn(shape) * scale + shift).requires_grad_()


def positive(*shape):
    return torch.rand(shape) + 0.25


def tied(*shape):
    return torch.randint(-2, 3, shape).float().requires_grad_()


def ids(limit, *shape):
    return torch.randint(limit, shape)


def large(*shape):
    """Integers that no floating-point type tells apart."""
    return 2**55 + ids(4, *shape)


def mask(*shape):
    return torch.rand(shape) < 0.6


def holding(value, *shape):
    return torch.randn(shape).masked_fill(torch.rand(shape) < 0.3, value)


def unary(*args, **kwargs):
    """For NaN and the infinities only the values are compared: PyTorch's gradients there are accidents."""
    yield s(t(2, 5, 3, 7, scale=3), *args, **kwargs)
    yield s(torch.tensor(KINKS, requires_grad=True), *args, **kwargs)
    yield s(torch.tensor(EXTREMES), *args, **kwargs)


def of_positives():
    yield s(positive(2, 5, 3, 7).requires_grad_())
    yield s(torch.tensor([1e-12, 1e-4, 1, 1e4, 1e12], requires_grad=True))
    yield s(torch.tensor(EXTREMES + KINKS))


def binary():
    yield s(t(2, 5, 3, 7), t(5, 1, 1))
    yield s(t(67), t(2, 1, 3, 2, 1, 1))
    yield s(t(3, 37), ids(5, 37) + 1)
    yield s(ids(19, 3, 37) - 9, torch.tensor([[-4], [3], [1]]))
    yield s(torch.tensor(EXTREMES)[:, None], torch.tensor(EXTREMES))


def with_numbers():
    yield from binary()
    yield from (s(t(3, 37), 1.7), s(t(3, 37), -3), s(ids(19, 37) - 9, -4), s(ids(19, 37) - 9, 2.5))


def arithmetic():
    yield from with_numbers()
    yield from (
        s(1.7, t(3, 37)),
        s(3, ids(9, 37) + 1),
        s(large(37), ids(9, 37) + 1),
        s(t(37), positive(37) > 0),
    )


def comparisons():
    yield from with_numbers()
    yield from (s(tied(3, 37), tied(37)), s(large(3, 37), large(37)), s(large(37), 2**55 + 1))


def comparisons_of_tensors():
    return (sample for sample in comparisons() if isinstance(sample[0][1], torch.Tensor))


def with_integers():
    yield from (*unary(), s(ids(19, 37) - 9), s(large(5)))


def clampings():
    """No value is on a bound, where Plumb passes the gradient, and versions of PyTorch disagree."""
    yield from (*unary(-2, 4), *unary(0.25, inf), s(large(37), 0, 2**55 + 1))


def choices():
    yield from (s(t(2, 5, 3, 7), mask(5, 1, 7), t(3, 1)), s(holding(nan, 37), mask(37), -inf))
    yield from (s(2.5, mask(37), t(3, 1)), s(large(37), mask(37), 3))


def fillings():
    yield from (s(t(2, 5, 3, 7), mask(3, 7), -inf), s(large(37), mask(37), 2**55 + 1))


def triangles():
    yield from (s(t(2, 5, 3, 7)), s(holding(nan, 19, 4)))


def casts():
    sources = (9 * torch.randn(2, 5, 3, 7), large(37), mask(37))
    return (s(x, dtype) for x in sources for dtype in (torch.float32, torch.int64, torch.bool))


def ranges():
    yield from (s(1, dtype=torch.float32), s(1031, dtype=torch.int64))


def powers():
    for exponent in (2, 3, -1, 0, 1):
        yield s(t(3, 37), exponent)
    for exponent in (0.5, -0.5, 1.7):
        yield s(positive(3, 37).requires_grad_(), exponent)
    yield s(positive(2, 5, 3, 7).requires_grad_(), t(7))
    yield from (s(10000.0, t(37)), s(ids(9, 37) - 4, 19), s(ids(9, 37) - 4, ids(19, 37)))
    yield s(torch.zeros(3, requires_grad=True), torch.tensor([0.0, 1, 2], requires_grad=True))
    yield s(torch.tensor(EXTREMES)[:, None], torch.tensor(EXTREMES))


def along_an_axis():
    for shape, axis in zip(SHAPES, (0, 1, 1, -4), strict=True):
        yield s(t(*shape, scale=3), axis)
    yield from (s(t(2, 5, 3, 7), -1), s(t(2, 1031, shift=50), 1), s(t(261, 19), 0))
    yield from (s(holding(value, 19, 3), 1) for value in (inf, -inf, nan))


def along_axes():
    yield from along_an_axis()
    yield from (
        s(t(2, 5, 3, 7), (0, 2, 3)),
        s(t(2, 5, 3, 7), (-1, 1), keepdim=True),
        s(t(3, 2, 4, 2, 5), (0, 3)),
    )


def with_ties():
    yield from along_an_axis()
    yield from (s(tied(3, 67), 1), s(tied(2, 9, 3, 7), 1, keepdim=True), s(large(5, 37), 1))


def sums():
    yield from (*along_axes(), s(large(3, 37), 1))


def running_sums():
    yield from (*along_an_axis(), s(large(3, 37), 1))


def rankings():
    yield from (s(t(3, 1031), 50), s(t(2, 9, 3, 7), 4, 1, False), s(t(37), 37), s(t(5, 3), 1, 0))


def reshapings():
    yield from (s(t(2, 5, 3, 7), (10, -1)), s(t(6, 35), (2, 3, -1, 5)), s(t(2, 5, 3, 7), (7, 3, 5, 2)))


def permutations():
    yield from (s(t(2, 5, 3, 7), (0, 2, 3, 1)), s(t(*SHAPES[3]), (5, 0, 3, 1, 4, 2)))


def joinings():
    yield from (s([t(2, 5, 3, 7), t(2, 1, 3, 7), t(2, 17, 3, 7)], 1), s([t(2, 5, 3, 7)] * 2, -1))
    yield s([t(2, 3, 5, 1), t(2, 3, 5, 4)], 3)


def stackings():
    return (s([t(2, 5, 3), t(2, 5, 3)], axis) for axis in range(4))


def slicings():
    yield from (s(t(2, 5, 3, 7), 1, 1, -1), s(t(2, 5, 3, 7), -1, -3))


def embeddings():
    yield from (s(t(5, 37), ids(5, 3, 19)), s(t(300, 1), ids(300, 7)))


def gatherings():
    yield from (s(t(2, 5, 3, 7), 1, ids(5, 2, 9, 2, 7)), s(t(3, 37), -1, ids(37, 3, 1)))
    yield s(holding(-inf, 37), 0, ids(37, 67))


def scatterings():
    yield from (s(t(2, 5, 3, 7), 1, ids(5, 2, 9, 2, 7), t(2, 9, 2, 7)), s(t(3), 0, ids(3, 1031), t(1031)))


def selections():
    return (s(t(2, 5, 3, 7), axis, ids(2, 9)) for axis in range(4))


def overwritings():
    for axis in range(4):
        state = torch.randn(5, 6, 7, 9)
        yield s(state, axis, torch.tensor([4, 0, 2]), t(*state.narrow(axis, 0, 3).shape))


def paddings():
    return (s(t(2, 5, 3, 7), (6, 0, 1, 2), mode) for mode in ("constant", "reflect", "replicate", "circular"))


def projections():
    return (s(t(*shape), t(19, shape[-1]), t(19)) for shape in SHAPES)


def products():
    yield from (s(t(17, 131), t(131, 35)), s(t(1, 7), t(7, 1)), s(t(3, 5, 19), t(19, 33)))
    yield from (
        s(t(2, 3, 5, 7), t(2, 3, 7, 9)),
        s(t(2, 1, 5, 7), t(3, 7, 2)),
        s(t(2, 1, 3, 1, 4), t(2, 1, 4, 5)),
    )


# Kernel, stride, padding, dilation and groups.
WINDOWS = [
    ((3, 3), 1, 1, 1, 1),
    ((1, 1), 2, 0, 1, 1),
    ((2, 3), (3, 2), (0, 2), (2, 1), 2),
    ((3, 3), 2, 1, 1, 6),
    ((4, 4), 2, 1, 1, 1),
    ((1, 5), (1, 3), (2, 0), (1, 2), 3),
]


def convolutions():
    for kernel, stride, padding, dilation, groups in WINDOWS:
        yield s(t(2, 6, 7, 11), t(18, 6 // groups, *kernel), t(18), stride, padding, dilation, groups)
    yield s(t(1, 32, 9, 6), t(32, 32, 3, 3, scale=0.1), padding=1)


def convolutions_1d():
    yield s(t(2, 6, 37), t(17, 6, 3), t(17), 1, 1)
    yield s(t(1, 6, 37), t(9, 2, 4), None, 3, 5, 2, 3)
    yield s(t(3, 5, 1), t(5, 1, 3), t(5), 1, 1, 1, 5)


def transposed_convolutions():
    for kernel, stride, padding, dilation, groups in WINDOWS:
        extra = torch.tensor(stride).expand(2).sub(1).tolist()
        for output_padding in (0, extra):
            weight = t(6, 18 // groups, *kernel)
            yield s(t(2, 6, 5, 7), weight, t(18), stride, padding, output_padding, groups, dilation)
    # The output's padding need only be less than the dilation.
    yield s(t(1, 3, 4, 5), t(3, 2, 3, 2), None, 1, 0, (1, 2), 1, (2, 3))
    yield s(t(1, 32, 5, 6), t(32, 32, 3, 3, scale=0.1), padding=1)


def pools(**options):
    windows = [(2, None, 0), (3, 2, 1), ((2, 3), (3, 2), (1, 0)), (1, 3, 0), (5, 1, 2)]
    for window, ceil_mode in itertools.product(windows, (False, True)):
        yield s(tied(2, 17, 5, 8), *window, ceil_mode=ceil_mode, **options)
    yield from (s(holding(value, 1, 3, 6, 5), 2, **options) for value in (-inf, nan))


def average_pools():
    yield from (*pools(), *pools(count_include_pad=False))


def adaptive_pools():
    yield from (s(tied(2, 17, 5, 11), size) for size in (1, (3, 4), (7, 2), (5, 11), (12, 23)))


def resizings():
    modes = [("nearest", None), ("bilinear", False), ("bilinear", True)]
    sizes = [((13, 4), None), ((1, 1), None), (None, 2.0), (None, (1.7, 0.45)), (None, (1.1, 1.0))]
    for (mode, align_corners), (size, factor) in itertools.product(modes, sizes):
        yield s(t(2, 3, 5, 7), size, factor, mode, align_corners)
    yield from (s(t(1, 17, 1, 6), (3, 74), None, *mode) for mode in modes)


def batch_norms():
    for shape, training in itertools.product([(5, 19), (2, 19, 3, 5), (3, 19, 1, 1)], (False, True)):
        yield s(t(*shape, shift=4), torch.randn(19), positive(19), t(19), t(19), training, 0.3, 1e-3)


def norms_of_rows(parameters):
    for shape, axes in [((3, 67), 1), ((2, 5, 3, 7), 1), ((2, 5, 3, 7), 3), ((4, 1), 1), ((1031,), 1)]:
        row = shape[-axes:]
        yield s(t(*shape, shift=3), row, *(t(*row) for _ in range(parameters)), eps=1e-5)
    yield from (s(t(3, 67), (67,), eps=0.1), s(t(3, 67), (67,), t(67), eps=1e-6))


def group_norms():
    for shape, groups in [((2, 6, 5, 7), 3), ((2, 34, 3), 2), ((3, 6), 1), ((1, 6, 2, 3, 2), 6)]:
        yield s(t(*shape, shift=3), groups, t(shape[1]), t(shape[1]))
    yield from (s(t(2, 6, 5, 7), 2), s(t(2, 6, 5, 7), 2, None, t(6)), s(t(2, 6, 5, 7), 2, t(6)))


def local_responses():
    for shape, size in [((2, 17, 3, 7), 5), ((3, 6, 37), 4), ((1, 3, 1, 1), 8), ((2, 4, 2, 1, 3), 1)]:
        yield s(t(*shape, scale=3), size, alpha=0.3, beta=0.6, k=2)
    yield from (s(t(2, 5, 3, scale=100), 3), s(t(2, 5, 3), 3, 1, 2, -40))


def transcripts():
    def sample(classes, targets, frames, labels, **options):
        scores = t(max(frames), len(frames), classes, scale=2).detach().log_softmax(-1).requires_grad_()
        return s(scores, targets, torch.tensor(frames), torch.tensor(labels), **options)

    for reduction in ("mean", "sum", "none"):
        yield sample(4, ids(3, 4, 5) + 1, [11, 9, 1, 4], [5, 3, 1, 0], reduction=reduction)
    yield sample(37, ids(36, 2, 41), [301, 150], [41, 17], blank=36)
    # The first needs a blank between its labels, and so has too few frames.
    for zero in (False, True):
        repeated = torch.tensor([[1, 1], [2, -1], [1, 2]])
        yield sample(3, repeated, [2, 3, 0], [2, 1, 1], reduction="none", zero_infinity=zero)


def classifications():
    shapes = [(7, 37), (2, 5, 3, 7), (3, 5, 11), (3, 1031)]
    for shape, reduction in itertools.product(shapes, ("mean", "sum", "none")):
        labels = ids(3, shape[0], *shape[2:])
        options = {"ignore_index": 1, "label_smoothing": 0.2, "reduction": reduction}
        yield s(t(*shape, scale=5), labels, positive(shape[1]), **options)
    yield from (s(t(7, 37, scale=100), ids(37, 7)), s(t(5), ids(5)), s(t(3, 1), ids(1, 3)))
    yield from (s(t(3, 5), torch.tensor([4, -100, 0])), s(t(2, 5), torch.tensor([-100, -100])))
    yield s(torch.tensor([[1, -inf, 2]], requires_grad=True), torch.tensor([2]))


def regressions():
    yield from (s(t(*shape, scale=30), tied(*shape)) for shape in SHAPES)
    yield s(tied(37), tied(37))


def attentions():
    def operands(lead, queries, keys, width, out, key_lead=None):
        key_lead = key_lead or lead
        return t(*lead, queries, width), t(*key_lead, keys, width), t(*key_lead, keys, out)

    # One key takes nearly all the weight, so gradients are small differences of large products.
    yield s(*(t(4, 4, tokens, 8, scale=5) for tokens in (3, 6, 6)))
    for causal in (False, True):
        yield s(*operands((2, 3), 5, 7, 9, 4), is_causal=causal)
        yield s(*operands((1, 2), 67, 35, 17, 33), is_causal=causal)
        yield s(*operands((2, 6), 3, 5, 8, 8, (2, 2)), is_causal=causal, enable_gqa=True)
        yield s(*operands((), 131, 259, 8, 3), is_causal=causal, scale=1.5)
    yield from (s(*operands((2, 3), 1, 70, 64, 64)), s(*operands((3,), 4, 1, 1, 1)))
    yield from (s(*operands((2, 2, 3), 3, 5, 4, 4)), s(*operands((2, 3), 3, 5, 4, 4, (1, 3))))
    for shape in [(5, 7), (2, 1, 1, 7), (2, 3, 5, 7), (1, 3, 5, 1)]:
        yield s(*operands((2, 3), 5, 7, 8, 8), mask(*shape))
        yield s(*operands((2, 3), 5, 7, 8, 8), t(*shape))
    # The padding is the lowest float.
    q, k, v = operands((2,), 5, 7, 8, 8)
    yield s(
        q.detach(),
        k.detach(),
        v.detach().index_fill(1, torch.tensor(3), torch.finfo().min),
        torch.arange(7)[None] != 3,
    )
    # Some of these queries have no key.
    yield s(*operands((2,), 19, 2, 8, 8), mask(19, 2))
    yield s(*operands((2,), 19, 2, 8, 8), holding(-inf, 19, 2).requires_grad_())


def cached_attentions():
    for queries, past in [(1, [0]), (1, [69]), (5, [33]), (3, [60, 2]), (70, [0])]:
        yield s(t(2, 4, queries, 8), t(2, 2, 70, 8), t(2, 2, 70, 5), torch.tensor(past))


def sequences(gates, states):
    """(x, weights, lengths, reverse, state)"""
    sizes = [(1, 1, 1, 1), (3, 5, 7, 19), (9, 4, 3, 32)]
    for (rows, steps, features, hidden), ragged, reverse in itertools.product(sizes, *[(False, True)] * 2):
        weights = [t(gates * hidden, *inner, scale=0.3) for inner in [(features,), (hidden,), (), ()]]
        lengths = ids(steps, rows) + 1 if ragged else None
        yield s(t(rows, steps, features), weights, lengths, reverse, [t(rows, hidden) for _ in range(states)])


def plain_sequences():
    """(nonlinearity, x, weights, initial, reverse)"""
    samples = itertools.chain(sequences(1, 1), sequences(1, 0))
    for (x, weights, lengths, reverse, state), _ in samples:
        yield s("tanh" if lengths is None else "relu", x, weights, next(iter(state), None), reverse)
