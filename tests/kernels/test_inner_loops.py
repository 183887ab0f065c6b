"""What the compiler made of the GEMM's innermost loops. One spilled sum costs a twentieth of a step."""

import platform
import re
import subprocess

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 instructions")


def innermost_loops(binary, name):
    """The instructions of each loop that multiplies and has no branch, in the function with that name."""
    symbols = subprocess.check_output(["nm", "--demangle", "--print-size", binary], text=True)
    start, size = (
        int(number, 16) for number in re.search(rf"^(\w+) (\w+) t .*{name}", symbols, re.M).groups()
    )
    span = [f"--start-address={start}", f"--stop-address={start + size}"]
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", *span, binary], text=True)
    code = {int(place, 16): text for place, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.M)}
    for end, jump in code.items():
        if target := re.match(r"j\w+ +(\w+) ", jump):
            body = "\n".join(text for place, text in code.items() if int(target[1], 16) <= place < end)
            if re.search("vfmadd|vdpbf16", body) and not re.search("^j", body, re.M):
                yield body


@pytest.mark.parametrize(
    ("build", "vectors"), [("avx2", 2), ("avx512", 2), ("avx512", 4), ("avx512_bf16", 2), ("avx512_bf16", 4)]
)
def test_a_whole_tile_keeps_its_sums_in_registers(plumb_binary, build, vectors):
    loops = list(innermost_loops(plumb_binary, rf"{build}::sweep<.*, 6, {vectors}>"))
    assert loops
    for loop in loops:
        assert not re.search(r"[yz]mm\d+,\S*\(", loop), loop
