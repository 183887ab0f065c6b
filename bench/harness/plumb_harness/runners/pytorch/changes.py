"""Each option of the tuned variants, with the lines that do the same in a user's own script."""

from ...variants import MALLOC, Change

_ONEDNN_PRODUCTS = """\
# oneDNN then takes over from MKL. It stays in float32, except on processors with AMX, where it rounds.
torch.backends.mkldnn.matmul.fp32_precision = "bf16"
"""

_RAND_DROPOUT = """\
def dropout(x, p=0.5, training=True, inplace=False):
    if not training or p == 0:
        return x
    return x * torch.rand_like(x, dtype=torch.float32).ge_(p).mul_(1 / (1 - p)).to(x.dtype)

torch.nn.functional.dropout = dropout
# For torch.compile, whose own generator is slower.
import torch._inductor.config
torch._inductor.config.fallback_random = True
"""

_RELU_AFTER_POOL = """\
for layers in [m for m in model.modules() if isinstance(m, torch.nn.Sequential)]:
    for i in range(len(layers) - 1):
        if isinstance(layers[i], torch.nn.ReLU) and isinstance(layers[i + 1], torch.nn.MaxPool2d):
            layers[i], layers[i + 1] = layers[i + 1], layers[i]
"""

_ATEN_MAX_POOL = """\
# Before torch.compile, which calls a custom op as it is.
def pool(x: torch.Tensor, window: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ops.aten.max_pool2d_with_indices(x, *window)

def unpool(grad: torch.Tensor, x: torch.Tensor, indices: torch.Tensor, window: list[int]) -> torch.Tensor:
    return torch.ops.aten.max_pool2d_with_indices_backward(grad, x, *window, False, indices)

def keep(ctx, inputs, output):
    ctx.save_for_backward(inputs[0], output[1])
    ctx.window = inputs[1]

pool_op = torch.library.custom_op("mine::pool", pool, mutates_args=())
unpool_op = torch.library.custom_op("mine::unpool", unpool, mutates_args=())
pool_op.register_fake(pool)
unpool_op.register_fake(unpool)
pool_op.register_autograd(
    lambda ctx, grad, _: (unpool_op(grad, *ctx.saved_tensors, ctx.window), None), setup_context=keep
)
for m in model.modules():
    if isinstance(m, torch.nn.MaxPool2d) and not (m.ceil_mode or m.return_indices):
        window = [m.kernel_size, m.stride, m.padding, m.dilation]
        if all(isinstance(size, int) for size in window):
            m.forward = lambda x, window=window: pool_op(x, window)[0]
"""

_RECOMPUTE_MASKS = """\
# Before torch.compile, whose CPU kernels are slow to store and load booleans.
import torch._inductor.config
from torch.utils.checkpoint import CheckpointPolicy

def recompute_masks(graph):
    for node in graph.nodes:
        if torch.Tag.pointwise in getattr(node.target, "tags", ()) and (
            getattr(node.meta.get("val"), "dtype", None) == torch.bool
        ):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE

torch._inductor.config.joint_custom_post_pass = recompute_masks
"""

_FREEZING = """\
import torch._inductor.config
torch._inductor.config.freezing = True
with torch.inference_mode():
    output = torch.compile(model.eval())(x)
"""

_FOLD_BATCH_NORM = """\
from torch.fx.experimental.optimization import fuse
model = fuse(model.eval())
"""

_PREPACK = """\
# For inference in float32.
onednn = torch.ops.mkldnn
for m in model.modules():
    if type(m) is torch.nn.Linear and m.weight.numel() >= 2**16:
        w = onednn._reorder_linear_weight(m.weight.detach(), len(x))
        m.forward = lambda x, m=m, w=w: onednn._linear_pointwise(x, w, m.bias, "none", [], "")
    elif type(m) is torch.nn.Conv2d and m.padding_mode == "zeros" and isinstance(m.padding, tuple):
        window = (m.padding, m.stride, m.dilation, m.groups)
        packed = (onednn._reorder_convolution_weight(m.weight.detach(), *window), m.bias, *window)
        m.forward = lambda x, packed=packed: onednn._convolution_pointwise(x, *packed, "none", [], "")
"""

_CUDA_GRAPH = """\
# Adam needs capturable=True. For each step, copy a batch into x and target, and call graph.replay().
def step():
    optimizer.zero_grad()
    loss_fn(model(x), target).backward()
    optimizer.step()

graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(stream):
    for _ in range(3):
        step()
with torch.cuda.graph(graph, stream=stream):
    step()
"""

_LEAN_DDP = """\
model = torch.nn.parallel.DistributedDataParallel(
    model, static_graph=True, gradient_as_bucket_view=True, broadcast_buffers=False
)
"""

_CHANNELS_LAST = """\
model = model.to(memory_format=torch.channels_last)
x = x.to(memory_format=torch.channels_last)
"""

_FUSED_OPTIMIZER = """\
# For Adam, AdamW and SGD.
groups = [{**group, "fused": True, "foreach": False} for group in optimizer.param_groups]
optimizer = type(optimizer)(groups, fused=True)
"""

_COMPILE_LOSS = """\
forward = torch.compile(lambda x, target: loss_fn(model(x), target))
"""

# Each option's name in a report, and its lines.
_OPTIONS = {
    "channels_last": ("channels-last", _CHANNELS_LAST),
    "fused_optimizer": ("fused optimiser", _FUSED_OPTIMIZER),
    "flush_denormal": ("denormals flushed", "torch.set_flush_denormal(True)"),
    "onednn_products": ("oneDNN's products", _ONEDNN_PRODUCTS),
    "rand_dropout": ("dropout by rand", _RAND_DROPOUT),
    "relu_after_pool": ("ReLU after pooling", _RELU_AFTER_POOL),
    "aten_max_pool": ("ATen's max pooling", _ATEN_MAX_POOL),
    "recompute_masks": ("masks recomputed", _RECOMPUTE_MASKS),
    "freezing": ("frozen weights", _FREEZING),
    "fold_batch_norm": ("batch norm folded", _FOLD_BATCH_NORM),
    "prepack": ("prepacked weights", _PREPACK),
    "cudnn_benchmark": ("cudnn.benchmark", "torch.backends.cudnn.benchmark = True"),
    "cuda_graph": ("CUDA graph", _CUDA_GRAPH),
    "compile_loss": ("compiled loss", _COMPILE_LOSS),
    "reduce_overhead": ("reduce-overhead", 'model = torch.compile(model, mode="reduce-overhead")'),
    "max_autotune": ("max-autotune", 'model = torch.compile(model, mode="max-autotune-no-cudagraphs")'),
    "lean_ddp": ("static graph", _LEAN_DDP),
}

CHANGES: list[Change] = [
    *(Change(name, python.strip(), {option: True}) for option, (name, python) in _OPTIONS.items()),
    MALLOC,
]
