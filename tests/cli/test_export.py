"""`plumb data export`, and the options that say how to read data."""

import numpy as np

from cli import samples


def test_texts_come_with_their_lengths_and_word_vectors(export, tmp_path):
    (tmp_path / "vectors.txt").write_text("film 1 2 3\n")
    workload = samples.write_workload(tmp_path / "w.json", samples.GRU)
    read = export(
        workload, samples.write_imdb_set(tmp_path / "aclImdb"), "--word-vectors", tmp_path / "vectors.txt"
    )
    np.testing.assert_array_equal(read["test"]["lengths"], np.count_nonzero(read["test"]["input"], axis=1))
    assert [1, 2, 3] in read["start"]["0.weight"].tolist()
    assert read["workload"]["layers"][0]["features"] == 3
    assert read["data"]["classes"] == ["neg", "pos"]


def test_the_options_of_a_csv_file_reach_its_reader(export, fails, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("".join(f"{row},000#7#{row}#{'ab'[row % 2]}\n" for row in range(1, 11)))
    workload = samples.write_workload(tmp_path / "w.json", samples.LINEAR)
    options = ["--separator", "#", "--header", 0, "--decimal", "comma", "--target", 4, "--ignore", 2]
    read = export(workload, table, *options)
    assert read["data"]["classes"] == ["a", "b"]
    first, third = read["train"]["input"].T
    np.testing.assert_array_equal(first, third)

    fails(["train", workload, "--data", table, "--gaps", "zero"], "--gaps", "fill, ignore")
    fails(["train", workload, "--data", table, "--separator", "semicolon"], "--separator", "one character")


def test_nothing_is_overwritten(fails, tmp_path, mlp, idx):
    fails(["data", "export", mlp, "--data", idx, "--out", idx], idx, "not an empty folder")
    fails(["data", "export", mlp, "--data", "synthetic", "--out", tmp_path / "out"], "synthetic")
    assert not (tmp_path / "out").exists()
