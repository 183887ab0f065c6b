"""`idx_head.py COUNT FILE.gz` writes an IDX file of bytes that holds the first COUNT samples of FILE.gz."""

import gzip
import math
import struct
import sys

count = int(sys.argv[1])
with gzip.open(sys.argv[2]) as source:
    magic = source.read(4)
    sizes = struct.Struct(f">{magic[3]}I")
    _, *sample_shape = sizes.unpack(source.read(sizes.size))
    samples = source.read(count * math.prod(sample_shape))
sys.stdout.buffer.write(magic + sizes.pack(count, *sample_shape) + samples)
