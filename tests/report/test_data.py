import shlex
from pathlib import Path

import numpy as np
import pytest


def test_the_textbooks_first_file(report, shared_data):
    file = shared_data / "textbook" / "2d_classification_data_v1.csv"
    results = report("--data", file, "--layout=columns").results
    assert results["data.fit"]["status"] == "no minimum"
    assert results["data.fit"]["lipschitz"] == pytest.approx(1.9926102777, abs=1e-10)
    descent = results["data.descent"]
    assert descent["weights"] == pytest.approx([-11.405080169, 10.997948732], abs=1e-9)
    assert descent["cost"] == pytest.approx(0.0809601045, abs=1e-10)


def test_the_textbooks_second_file(report, shared_data):
    file = shared_data / "textbook" / "3d_classification_data_v0.csv"
    results = report("--data", file, "--layout=columns").results
    assert results["data.fit"]["cost"] == pytest.approx(0.3430054202, abs=1e-10)
    assert results["data.fit"]["misclassified"] == [2, 16, 17, 49, 88]
    reached = [-0.635081425, 2.210531025, -2.095147600]
    assert results["data.descent"]["weights"] == pytest.approx(reached, abs=1e-9)
    assert results["data.methods"]["squared_lipschitz"] == pytest.approx(71.72, abs=0.01)


def test_unscaled_columns_get_their_own_weights_and_a_descent_that_arrives(report, shared_data):
    results = report("--data", shared_data / "binary.csv", "--target=admit").results
    weights = {"bias": -3.449548, "gre": 0.002294, "gpa": 0.777014, "rank": -0.560031}
    assert results["data.fit"]["weights"] == pytest.approx(weights, abs=1e-6)
    assert results["data.descent"]["cost"] == pytest.approx(results["data.fit"]["cost"])


def test_three_classes_in_the_target_make_a_multiclass_report(report, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 3))
    classes = (X + random.gumbel(size=X.shape)).argmax(axis=1)
    rows = [f"{a},{b},{c},{'ABC'[k]}" for (a, b, c), k in zip(X, classes, strict=True)]
    (file := tmp_path / "three.csv").write_text("\n".join(["a,b,c,kind", *rows]), encoding="utf-8")
    three = report("--data", file, "--target=kind")
    assert three.results["loss"] == "multinomial"
    assert three.results["data.fit"]["status"] == "converged"
    assert "data-regions" in three.figures


def test_a_ridge_gives_separable_data_the_fit_that_train_finds(lossproof, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("a,b,y\n-1,1,0\n-0.5,-1,0\n0.5,1,1\n1,0,1\n", encoding="utf-8")
    options = "--target=y", "--l2=0.5", "--json"
    trained = lossproof("train", "t.csv", *options).json
    result = lossproof("report", "--data=t.csv", "--examples=1", *options).json
    assert result["data.fit"]["status"] == "converged"
    for key in ("weights", "cost", "lipschitz", "l2"):
        assert result["data.fit"][key] == trained[key]
    assert result["data.descent"]["cost"] == pytest.approx(trained["cost"])
    assert "--l2 0.5" in result["command"]
    assert "with a ridge term" in Path("reports/softmax-t-y-l2_0_5/report.md").read_text("utf-8")


def test_awkward_names_stay_text_and_the_command_reproduces(lossproof, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = r"<script>$\frac{y$"
    rows = [f"{1.7e9 + 86400 * day},{label}" for day, label in enumerate("aababab")]
    Path("my data.csv").write_text("\n".join([f"$t_{{$,{target}", *rows]), encoding="utf-8")
    arguments = ["softmax", "--data", "my data.csv", "--examples", "1", "--target", target]
    result = lossproof("report", *arguments, "--json").json
    assert shlex.split(result["command"]) == ["lossproof", "report", *arguments]
    (folder,) = Path("reports").iterdir()
    assert folder.name.startswith("softmax-my_data-")
    assert result["files"][0] == str(folder / "report.html")
    assert "<script" not in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--target", "y"], "--data FILE"),
        (["--data", "absent.csv", "--target", "y"], "absent.csv"),
        (["--examples", "0"], "examples"),
        (["--l2", "-1"], "0 or more"),
        (["log(z)"], "log"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(lossproof, tmp_path, arguments, advice):
    run = lossproof("report", *arguments, "--out", tmp_path / "out")
    assert (run.status, advice in run.err) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("rows", "advice"),
    [("1,0,0\n2,0,1\n", "positive weight"), ("1,1,0\n-1e308,1,1\n", "'a' reaches 1e+308")],
)
def test_bad_data_is_refused_and_is_no_finding(lossproof, tmp_path, rows, advice):
    (file := tmp_path / "t.csv").write_text("a,w,y\n" + rows, encoding="utf-8")
    run = lossproof("report", "--data", file, "--target=y", "--weights=w", "--out", tmp_path)
    assert (run.status, advice in run.err) == (2, True)
