"""Seeded random workloads, of sizes that fit no vector width or tile."""

import random

# Images have the most options, so they come round most often.
KINDS = ("vector", "image", "series", "image", "text", "image", "series")
WIDTHS = (3, 5, 7, 9, 15, 16, 17, 31, 33, 50)
# Each has an epsilon that keeps a gradient of pure rounding error from becoming a step.
OPTIMIZERS = (
    {"type": "sgd", "lr": 0.005, "momentum": 0.8},
    {"type": "adam", "lr": 0.003, "eps": 0.01},
    {"type": "adamw", "lr": 0.003, "eps": 0.01, "weight_decay": 0.3},
    {"type": "rmsprop", "lr": 0.001, "eps": 0.01},
)


class Generator(random.Random):
    """Methods that change a shape return the new one after their layers."""

    def chance(self, probability=0.5):
        return self.random() < probability

    def some(self, **options):
        """Leaves out about half, so that the defaults are tested too."""
        return {key: value for key, value in options.items() if self.chance()}

    def layer(self, kind, **options):
        name = {"name": f"part{self.randrange(3)}.{kind}{self.randrange(10**6)}"} if self.chance(0.2) else {}
        return {"type": kind, **name, **options}

    def norm(self, kind):
        momentum = self.some(momentum=0.3) if kind == "batch_norm" else {}
        return self.layer(kind, **self.some(eps=0.05), **momentum)

    def finish(self, *norms):
        """What may follow a layer with weights, in the usual order and so in the patterns that are fused."""
        layers = [self.norm(self.choice(norms))] if self.chance() else []
        if self.chance(0.8):
            layers.append(self.layer(self.choice(("relu", "relu", "tanh", "sigmoid"))))
        if self.chance(0.3):
            layers.append(self.layer("dropout", rate=self.choice((0.1, 0.35, 0.5))))
        return layers

    def join(self, width, make):
        """A plain block, a residual or a concat. `make(width)` gives layers that change only the width."""
        out = self.choice(WIDTHS)
        match self.choice(("plain", "plain", "identity", "shortcut", "concat")):
            case "plain":
                return make(out), out
            case "identity":
                return [self.layer("residual", body=make(width)), self.layer("relu")], width
            case "shortcut":
                return [self.layer("residual", body=make(out), shortcut=make(out))], out
        return [self.layer("concat", branches=[make(out), [], make(3)])], out + width + 3

    def linear(self, features):
        return self.layer("linear", features=features, **self.some(bias=False))

    def dense(self, features):
        return [self.linear(features), *self.finish("batch_norm", "layer_norm")]

    def same_size_conv(self, channels):
        kernel = self.choice((1, 3, 3, 3, 5))
        conv = self.layer(
            "conv2d", channels=channels, kernel=kernel, padding=kernel // 2, **self.some(bias=False)
        )
        return [conv, *self.finish("batch_norm")]

    def pair(self, low, high):
        first = self.randint(low, high)
        return [first, first if self.chance() else self.randint(low, high)]

    def window(self, kind, size):
        """The options of a sliding window that leaves at least 2 by 2 values of an image."""
        while True:
            kernel = self.pair(1, 4) if kind == "conv2d" else self.pair(2, 3)
            options = self.some(stride=self.pair(1, 3), padding=[self.randint(0, k // 2) for k in kernel])
            if kind == "conv2d":
                options |= self.some(dilation=self.pair(1, 2))
            stride = options.get("stride", (1, 1) if kind == "conv2d" else kernel)
            axes = zip(
                size,
                kernel,
                stride,
                options.get("padding", (0, 0)),
                options.get("dilation", (1, 1)),
                strict=True,
            )
            out = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
            if min(out) >= 2:
                options["kernel"] = kernel
                return {key: h if h == w else [h, w] for key, (h, w) in options.items()}, out

    def image_layers(self, channels, size):
        layers = []
        for _ in range(self.randint(1, 3)):
            block, channels = self.join(channels, self.same_size_conv)
            kind = self.choice(("conv2d", "conv2d", "max_pool2d", "avg_pool2d"))
            options, size = self.window(kind, size)
            if kind == "conv2d":
                groups = self.choice([g for g in (1, 2, 3, 5, channels) if channels % g == 0])
                channels = self.choice(WIDTHS) if groups == 1 else groups * self.randint(1, 2)
                options |= {"channels": channels, "groups": groups, **self.some(bias=False)}
            layers += [*block, self.layer(kind, **options)]
        return [*layers, self.layer(self.choice(("flatten", "global_avg_pool")))]

    def recurrent(self, hidden, **options):
        return self.layer(self.choice(("lstm", "gru")), hidden=hidden, **options)

    def sequence_block(self, width):
        if self.chance(0.3):
            return [self.linear(width), *self.finish("layer_norm")]
        both = width % 2 == 0
        layer = self.recurrent(width // 2 if both else width, output="sequence", bidirectional=both)
        return [layer, *self.finish("layer_norm")]

    def sequence_layers(self, width):
        layers = self.join(width, self.sequence_block)[0] if self.chance(0.7) else []
        options = self.some(bidirectional=True, output=self.choice(("last", "sequence")))
        layers.append(self.recurrent(self.choice((1, *WIDTHS)), **options))
        return [*layers, self.layer("flatten")] if options.get("output") == "sequence" else layers

    def workload(self, kind):
        width, steps = self.choice(WIDTHS), self.randint(1, 13)
        match kind:
            case "vector":
                shape = [width]
                layers = self.join(width, self.dense)[0]
            case "image":
                shape = [self.choice((1, 3, 8, 17)), self.randint(5, 14), self.randint(5, 14)]
                layers = self.image_layers(shape[0], shape[1:])
            case "series":
                shape = [steps, width]
                layers = self.sequence_layers(width)
            case "text":
                shape = [steps]
                embedding = self.layer("embedding", vocabulary=self.choice((2, 11, 97)), features=width)
                layers = [embedding, *self.sequence_layers(width)]
        loss = self.choice(("cross_entropy", "mse"))
        hidden = self.dense(self.choice(WIDTHS)) if self.chance() else []
        head = self.linear(self.choice((1, 4) if loss == "mse" else (2, 10, 19)))
        return {
            "name": f"random-{kind}",
            "input": shape,
            "layers": [*layers, *hidden, head],
            "loss": loss,
            "optimizer": self.choice(OPTIMIZERS),
            "batch": self.choice((5, 7, 13)),
        }


def random_workload(seed):
    return Generator(seed).workload(KINDS[seed % len(KINDS)])
