"""`plumb-kernels`, and programs that add kernels to it. No test looks at how long anything took."""

import json
import math
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from cli.graphs import node, stored, write

QUICK = ["--device", "cpu", "--threads", "2", "--seconds", "0.0001", "--repetitions", "1"]
MODELS = Path(__file__).parent.parent / "harness/models"


@pytest.fixture
def race(plumb_binary):
    if not plumb_binary.with_name("plumb-kernels").is_file():
        pytest.skip("plumb-kernels was not built")

    def run(*arguments, program="plumb-kernels", status=0):
        command = [str(word) for word in (plumb_binary.parent / program, *QUICK, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


def shapes(*texts):
    return [word for text in texts for word in ("--shape", text)]


def test_every_team_is_right_in_every_family(race, tmp_path):
    rows = shapes(
        *(f"m=13,n=9,k=21,a_t={a},b_t={b}" for a in "01" for b in "01"),
        "n=2,c=4,h=9,w=8,k=6,filter=3,pad=1,stride_h=2,dilation_w=2,groups=2",
        "hidden=5,batch=3,timesteps=4,input=7,cell=lstm",
        "op=attention,n=2,heads=3,queries=5,keys=7,width=4,causal=1",
        "op=max_pool,n=2,c=9,h=7,w=8,filter=3,stride=2,pad=1",
        "op=avg_pool,n=2,c=9,h=7,w=8,filter=3,stride=2,pad=1",
        *(f"op={op},n=6,c=10" for op in ("batch_norm", "layer_norm", "cross_entropy", "mse")),
        *(f"op={op},n=100" for op in ("adam", "sgd", "rmsprop")),
    )
    table = race(*rows, "--out", tmp_path / "new").stdout
    results = json.loads((tmp_path / "new/kernels.json").read_text())
    assert len(results["shapes"]) == 24
    assert len({shape["family"] for shape in results["shapes"]}) == 10
    ceilings = results["ceilings"]
    for shape in results["shapes"]:
        assert shape["node"] in table
        assert [kernel["team"] for kernel in shape["kernels"] if kernel["chosen"]] == ["plumb"]
        for kernel in shape["kernels"]:
            seconds = kernel["seconds"]["median"]
            assert kernel["gemm_share"] * ceilings["gflop_per_s"] * 1e9 == pytest.approx(
                shape["flops"] / seconds
            )
            assert kernel["memory_share"] * ceilings["gb_per_s"] * 1e9 == pytest.approx(
                shape["bytes"] / seconds
            )

    products = [shape for shape in results["shapes"] if shape["family"] == "gemm"]
    assert (products[0]["flops"], products[0]["bytes"]) == (2 * 13 * 9 * 21, 4 * (13 * 9 + 22 * 21))
    ratios = {ratio["opponent"]: ratio["chosen"] for ratio in results["ratios"] if ratio["family"] == "gemm"}
    assert set(ratios) == set(results["teams"]) - {"plumb"}
    times = [
        {kernel["team"]: kernel["seconds"]["median"] for kernel in shape["kernels"][::-1]}
        for shape in products
    ]
    assert ratios["eigen"] == pytest.approx(
        math.prod(time["eigen"] / time["plumb"] for time in times) ** 0.25
    )

    marks = ElementTree.parse(tmp_path / "new/roofline.svg").findall(".//{*}circle")
    pairs = sum(len({kernel["team"] for kernel in shape["kernels"]}) for shape in results["shapes"])
    assert len(marks) == pairs + len(results["teams"])


@pytest.mark.parametrize(
    "options", [[], ["--fused", "--chosen-only", "--precision", "mixed-bf16", "--with", "library"]]
)
def test_a_workload_gives_its_nodes(race, options):
    results = json.loads(race(MODELS / "images.json", "--json", *options).stdout)
    assert {"gemm", "conv-grad-weight", "loss", "optimizer"} <= {
        shape["family"] for shape in results["shapes"]
    }
    assert any("+relu" in shape["node"] for shape in results["shapes"]) == ("--fused" in options)


def test_opponents_race_a_product_of_a_slice(race, tmp_path):
    nodes = [
        node("slice", ["$x", -1, 1, 5], "%0"),
        node("linear", ["%0", "fc.weight"], "%1", "fc"),
        node("cross_entropy", ["%1", "$y"], "%2"),
    ]
    each = {"nodes": nodes, "output": "%1", "loss": "%2"}
    graph = {
        "inputs": [{"name": "x", "shape": [9]}],
        "target": {"name": "y", "shape": [], "limit": 3},
        "tensors": [stored("parameter", [3, 4], "fc.weight")],
        "train": each,
        "eval": each,
    }
    batch = {"x": np.ones((6, 9), np.float32), "y": np.arange(6) % 3}
    workload = write(tmp_path / "sliced", graph, {"fc.weight": np.eye(3, 4, dtype=np.float32)}, batch)
    results = json.loads(race(workload, "--json", "--family", "gemm", "--with", "openblas").stdout)
    teams = [{kernel["team"] for kernel in shape["kernels"]} for shape in results["shapes"]]
    assert teams == 2 * [{"plumb", "openblas"}]


def test_fused_nodes_that_cannot_be_judged_are_left_out(race):
    options = ["--fused", "--batch-size", "2", "--chosen-only", "--with", "none"]
    families = ["--family", "conv-forward", "--family", "optimizer"]
    results = json.loads(race("cnn-mnist", "mlp-complex", "--json", *options, *families).stdout)
    # The CNN's second convolution, and its few weights.
    assert [shape["node"].partition("{")[0] for shape in results["shapes"]] == ["conv2d", "update"]


def test_wrong_kernels_are_reported_and_not_timed(race):
    rows = shapes("m=7,n=5,k=3", "m=300,n=260,k=280,a_t=1", "n=8,c=32,h=20,w=21,k=24,filter=3")
    done = race(
        *rows, "--with", "faulty", "--chosen-only", "--json", program="../tests/wrong_kernels", status=1
    )
    assert "'last_value' of faulty is wrong" in done.stderr.splitlines()[-1]
    results = json.loads(done.stdout)["shapes"]
    assert [shape["check"] for shape in results] == ["whole"] + 4 * ["sampled"]
    for shape in results:
        ours, *others = shape["kernels"]
        assert ours["status"] == "ok"
        assert len(others) == 7
        for kernel in others:
            assert (kernel["status"] == "ok") == ("seconds" in kernel) == (kernel["kernel"] == "right")


def test_the_example_is_verified_and_raced_with_cold_caches(race):
    done = race(*shapes("m=24,n=16,k=8"), "--with", "mine", "--cold", "--json", program="own_kernel")
    results = json.loads(done.stdout)
    assert results["caches"] == "cold"
    assert [(ratio["opponent"], ratio["shapes"]) for ratio in results["ratios"]] == [("mine", 1)]


def test_tables_are_read_as_people_save_them(race, tmp_path):
    tables = {
        "plain.csv": b"m,n,k,a_t,b_t\n2,3,4,1,0",
        "excel.CSV": b'\xef\xbb\xbfM;N;K;A_T;Note;\r\n2;3;4;TRUE;"a; ""b""\r\nc";\r\n;;;;;\r\n',
        "mac.csv": b'# "sizes\r\r"k" , n , m,a_t,b_t\r 4.0,3,2E0,T,\r',
        "unicode.txt": "m\tn\tk\ta_t\r\n2\t3\t4\t1\r\n".encode("utf-16"),
        "others.csv": b"sep=,\nm,n,k,hidden,batch,timesteps,cell\n,,,8,2,3,vanilla\n90000,90000,90000\n",
    }
    for name, contents in tables.items():
        (tmp_path / name).write_bytes(contents)
    done = race(*(tmp_path / name for name in tables), "--with", "none", "--max-seconds", "1", "--json")
    small, large = json.loads(done.stdout)["shapes"]
    # Column-major, so the operands change places.
    assert (small["node"], small["count"]) == ("matmul{NT} [3, 4] [2, 4]", 4)
    assert (large["status"], large["source"]) == ("left_out", f"{tmp_path}/others.csv:4")
    assert "vanilla" in done.stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("m,n,k\r\n\r\n1,2,3\r\n1,two,3\r\n", ":4: 'n' is 'two'"),
        ("m,n,k\n1,0,3\n", ":2: 'n' is '0'"),
        ("m,n,k\n1,2\n", ":2: 'k' is missing"),
        ("m,n,k\n1,7,000,3\n", ":2: there are 4 values for 3 columns"),
        ("m,n,k,at\n1,2,3,1\n", ":2: unknown field 'at'"),
        ('m,n,k\n"1,2,3\n', ": the quote that opens a cell on line 2"),
        ("1,2,3\n", ":1: the first row must name the columns"),
        ("n,c,h,w,k,filter\n1,1,2,2,1,5\n", ":2: conv2d"),
        ("m,n,k\n", " has no shapes"),
    ],
)
def test_a_bad_table_is_named_with_its_line(race, tmp_path, contents, message):
    path = tmp_path / "shapes.csv"
    path.write_bytes(contents.encode())
    done = race(path, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert done.stderr.startswith(f"plumb-kernels: {path}{message}")


@pytest.mark.parametrize("option", ["--with", "--family", "--shape", "--max-seconds"])
def test_a_wrong_option_is_named(race, option):
    assert race(*shapes("m=1,n=1,k=1"), option, "x", status=2).stderr.startswith(f"plumb-kernels: {option}")
