"""Training on a CSV series, on texts and with word vectors, and `plumb eval` on new files."""

import csv
import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from cli import samples
from cli.samples import linear, result_of

FORECASTER = samples.workload("forecaster", [6, 11], [{"type": "lstm", "hidden": 8}, linear(1, "head")]) | {
    "loss": "mse"
}
ON_VECTORS = samples.workload("on-vectors", [6, 50], [{"type": "gru", "hidden": 8}, linear(2, "head")])
VERDICTS = {"génial": "joie", "dull": "ennui", "odd": "surprise"}
VECTORS = "génial 1 0 0\ndull 0 1 0\nodd 0 0 1\nsuperb 1 0.1 0\nthe 0.1 0.1 0.1\nfilm 0 0.2 0.1\n"


def load_at(hour):
    return round(5000 + 1000 * np.sin(2 * np.pi * hour / 12), 1)


def readings(hours):
    return [(datetime(2024, 1, 10) + timedelta(hours=hour), load_at(hour)) for hour in hours]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_reviews(path):
    rng = np.random.default_rng(0)
    rows = [
        (" ".join([*rng.choice(["The", "film,", "was\n"], rng.integers(0, 5)), word]), label)
        for word, label in [*VERDICTS.items()] * 30
    ]
    return write_csv(path, [("avis", "humeur"), *rows])


def predicted(output):
    return [(row["sample"], row["predicted"]) for row in csv.DictReader(output.splitlines())]


@pytest.fixture
def train(plumb, tmp_path):
    """Returns the run's folder, and the start of an `eval` command with its weights."""

    def run(description, data, *options, out="run"):
        workload = samples.write_workload(tmp_path / "w.json", description)
        plumb(
            "train",
            workload,
            "--data",
            data,
            "--epochs",
            8,
            "--threads",
            1,
            "--out",
            tmp_path / out,
            *options,
        )
        return tmp_path / out, ["eval", workload, "--weights", tmp_path / out / "model.safetensors", "--data"]

    return run


def test_a_series_is_forecast_in_its_own_units(plumb, fails, train, tmp_path):
    _, evaluate = train(
        FORECASTER, write_csv(tmp_path / "load.csv", [("time", "load"), *readings(range(200))])
    )

    new = write_csv(tmp_path / "new.csv", [("time", "load"), *readings(range(240, 255))])
    output = plumb(*evaluate, new).stdout
    error, plain = map(float, re.search(r"test rmse (\S+), and (\S+) by repeating", output).groups())
    changes = np.diff([load_at(hour) for hour in range(245, 255)])
    assert plain == pytest.approx(np.sqrt(np.mean(changes**2)), rel=1e-4)
    assert error < plain / 3
    forecast = re.search(r"forecast for 2024-01-20 15:00:00: (\S+)", output)[1]
    assert float(forecast) == pytest.approx(load_at(255), abs=150)

    sparse = write_csv(tmp_path / "sparse.csv", [("time", "load"), *readings(range(0, 40, 2))])
    fails([*evaluate, sparse], "2 h apart", "1 h")


def test_a_spreadsheets_file_trains_to_the_same_loss(train, tmp_path):
    rows = readings(range(100))
    clean = write_csv(tmp_path / "clean.csv", [("time", "load"), *rows])
    cells = [(f"{time:%d.%m.%Y %H:%M}", str(load).replace(".", ",")) for time, load in rows]
    saved = write_csv(
        tmp_path / "Zähler 1.CSV",
        [("Zähler", ""), (), ("Zeit", "Last"), *cells, ("", "")],
        "cp1252",
        delimiter=";",
    )
    runs = [train(FORECASTER, data, out=data.stem)[0] for data in (clean, saved)]
    assert result_of(runs[0])["test_loss"] == result_of(runs[1])["test_loss"]


def test_an_ambiguity_names_the_option_that_settles_it(fails, train, tmp_path):
    data = write_csv(
        tmp_path / "days.csv", [("day", "load"), *((f"{day}/3/2024", day) for day in range(1, 13))]
    )
    workload = samples.write_workload(tmp_path / "w.json", FORECASTER)
    fails(["train", workload, "--data", data], data, "line 2", "--date-order dmy if it is 2024-03-01")
    train(FORECASTER, data, "--date-order", "dmy")


def test_weights_go_on_to_another_target_and_say_how_they_read(plumb, fails, train, tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    rows = zip(a, b, 400 + 90 * a, 8 + b, strict=True)
    homes = write_csv(tmp_path / "homes.csv", [("a", "b", "price", "rent"), *rows])
    regression = samples.LINEAR | {
        "loss": "mse",
        "layers": [linear(1, "head")],
        "optimizer": {"type": "sgd", "lr": 0.1},
    }
    run, evaluate = train(regression, homes, "--target", "price", "--ignore", "rent")
    fails([*evaluate, homes, "--target", "a"], '"a" as a feature')

    start = ["--weights", run / "model.safetensors"]
    _, evaluate = train(regression, homes, *start, "--target", "rent", "--ignore", "price", out="rent")
    done = plumb(*evaluate, homes)
    assert float(re.search(r"test rmse (\S+)", done.stdout)[1]) < 0.01
    assert 'target: column "rent"' in done.stderr
    assert 'left out: "price"' in done.stderr


def test_new_texts_get_the_saved_words_and_classes(plumb, train, tmp_path):
    run, evaluate = train(samples.GRU, write_reviews(tmp_path / "mes avis.csv"))
    assert result_of(run)["test_accuracy"] == 1

    new = write_csv(tmp_path / "new.csv", [("avis",), ("Odd!",), ("the film, GÉNIAL",)], "utf-16")
    assert predicted(plumb(*evaluate, new).stdout) == [("line 2", "surprise"), ("line 3", "joie")]
    (tmp_path / "one.txt").write_text("The film was dull.")
    assert predicted(plumb(*evaluate, tmp_path / "one.txt").stdout) == [("one.txt", "ennui")]


def test_fixed_vectors_reach_words_that_training_lacked(plumb, fails, train, tmp_path):
    vectors = tmp_path / "my vectors.txt"
    vectors.write_text(VECTORS, encoding="utf-8")
    _, evaluate = train(ON_VECTORS, write_reviews(tmp_path / "reviews.csv"), "--word-vectors", vectors)

    new = write_csv(tmp_path / "new.csv", [("avis",), ("the film was superb",)])
    assert predicted(plumb(*evaluate, new, "--word-vectors", vectors).stdout) == [("line 2", "joie")]
    fails([*evaluate, new], '--word-vectors "my vectors.txt"')


def test_vectors_that_started_an_embedding_are_not_needed_again(plumb, train, tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text(VECTORS, encoding="utf-8")
    reviews = write_reviews(tmp_path / "reviews.csv")
    _, evaluate = train(samples.GRU, reviews, "--word-vectors", vectors)
    assert "test accuracy 100.00%" in plumb(*evaluate, reviews).stdout
