"""What each of the stack's changes looks like in a user's own script. Images are [N, H, W, C]."""

CUDNN_LSTM = """\
from jax.experimental import rnn
weights = rnn.init_lstm_weight(key, x.shape[-1], hidden, 1, False)
zeros, lengths = jnp.zeros((1, len(x), hidden)), jnp.full(len(x), x.shape[1])
y, h, c = rnn.lstm(x, zeros, zeros, weights, lengths, x.shape[-1], hidden, 1, 0.0, False)"""

HOISTED = """\
def lstm_scan(from_inputs, weight_hh):  # Time comes first.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5]), len(weight_hh))
    def cell(state, from_input):  # A sigmoid is a scaled tanh.
        gates = jnp.tanh((from_input + state[0] @ weight_hh) * scale) * scale + 1 - scale
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        c = f * state[1] + i * g
        h = o * jnp.tanh(c)
        return (h, c), h
    zeros = jnp.zeros((from_inputs.shape[1], len(weight_hh)))
    return jax.lax.scan(cell, (zeros, zeros), from_inputs)[1]
def forward(from_inputs, weight_hh):
    hs, back = jax.vjp(lambda given: lstm_scan(given, weight_hh), from_inputs)
    return hs, (hs, back)
def backward(kept, d_hs):  # One product gives the weights' gradient.
    hs, (d_gates,) = kept[0], kept[1](d_hs)
    return d_gates, jax.lax.collapse(hs[:-1], 0, 2).T @ jax.lax.collapse(d_gates[1:], 0, 2)
lstm = jax.custom_vjp(lstm_scan)
lstm.defvjp(forward, backward)
from_inputs = jax.lax.collapse(x.swapaxes(0, 1), 0, 2) @ weight_ih + bias
y = lstm(from_inputs.reshape(x.shape[1], len(x), -1), weight_hh).swapaxes(0, 1)"""

UNROLLED = "y = flax.linen.RNN(cell, unroll=8).apply(variables, x)  # jax.lax.scan takes it too."

POOLING = """\
# In place of max_pool(x, (2, 2), (2, 2)). The first of equal values gets the gradient.
y = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1)
for axis in (4, 2):
    first, second = jnp.unstack(y, axis=axis)
    y = jnp.where(second > first, second, first)"""

SMALL_MAPS = """\
# In place of a 3 x 3 convolution, padded by 1, of an image that has fewer than 9 pixels.
padded, (height, width) = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape[1:3]
taps = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
y = jnp.concatenate(taps, axis=-1) @ filters.reshape(-1, filters.shape[-1])"""

FOLDED = """\
# In place of a 3 x 3 convolution, padded by 1, of an image that has few channels.
channels, (height, width) = x.shape[-1], x.shape[1:3]
def convolve(filters):
    rows, taps = x.reshape(len(x), height, -1, 1), filters.reshape(3, -1, 1, filters.shape[-1])
    padding, layouts = [(1, 1), (channels, channels)], ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(rows, taps, (1, channels), padding, dimension_numbers=layouts)
def backward(_, dy):
    planes = jnp.pad(x.transpose(3, 0, 1, 2), [(0, 0), (0, 0), (1, 1), (1, 1)])
    taps = jnp.stack([planes[..., i : i + height, j : j + width] for i in range(3) for j in range(3)])
    return ((taps.reshape(9 * channels, -1) @ jax.lax.collapse(dy, 0, 3)).reshape(3, 3, channels, -1),)
first_layer = jax.custom_vjp(convolve)
first_layer.defvjp(lambda filters: (convolve(filters), None), backward)
y = first_layer(filters)"""

GROUPED = """\
# In place of a depthwise 3 x 3 convolution, padded by 1.
padded, (height, width) = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape[1:3]
y = sum(padded[:, i : i + height, j : j + width] * filters[i, j, 0] for i in range(3) for j in range(3))"""

FLAT = """\
# In place of x @ kernel, or of a 1 x 1 convolution. XLA's bfloat16 kernel needs a float32 result.
y = jnp.matmul(x.reshape(-1, x.shape[-1]), kernel, preferred_element_type=jnp.float32)
y = y.astype(x.dtype).reshape(*x.shape[:-1], -1)"""

ATTENTION = """\
# In place of jax.nn.dot_product_attention, with the heads before the tokens.
scores = query @ key.mT / query.shape[-1] ** 0.5
y = jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min)) @ value"""

LAYER_NORM = """\
# In place of layer norm over the last axis, before its scale and bias.
def forward(x):
    centered = x - x.mean(-1, keepdims=True)
    inverse_std = jax.lax.rsqrt((centered * centered).mean(-1, keepdims=True) + eps)
    return centered * inverse_std, (centered * inverse_std, inverse_std)
def backward(kept, dy):
    y, inverse_std = kept
    return ((dy - dy.mean(-1, keepdims=True) - y * (dy * y).mean(-1, keepdims=True)) * inverse_std,)
normalize = jax.custom_vjp(lambda x: forward(x)[0])
normalize.defvjp(forward, backward)
y = normalize(x.reshape(-1, x.shape[-1])).reshape(x.shape)"""

PHILOX = """\
from jax.experimental.xla_metadata import set_xla_metadata
key = jax.random.key(seed, impl="philox2x32")
kept = jax.jit(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape))(key)
# Inlined, the mask would be drawn again in each kernel that reads it.
y = jnp.where(set_xla_metadata(kept, inlineable="false"), x / (1 - rate), 0)"""

RBG = 'key = jax.random.key(seed, impl="rbg")'
