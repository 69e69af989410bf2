import pytest

SOURCE = """
from scipy.special import expit

print("loading")

def gradient(y, z):
    return expit(z) - y
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "mine.py").write_text(SOURCE, encoding="utf-8")
    return path


def test_a_formula_that_begins_with_a_minus(lossproof):
    assert lossproof("audit", "softmax", "--derivative", "-y*sigmoid(-y*z)").status == 0
    wrong = lossproof("audit", "softmax", "--derivative", "-y*sigmoid(y*z)")
    assert wrong.status == 1
    assert "The right formula: -y*sigmoid(-y*z)" in wrong.out


def test_a_function_in_a_file(lossproof, file):
    options = ("audit", "cross_entropy", "--derivative", f"{file}:gradient", "--examples", 5)
    swapped = lossproof(*options, "--json")
    assert (swapped.status, swapped.json["findings"][0]["code"]) == (1, "swapped-arguments")
    assert lossproof(*options, "--order", "y,z").status == 0


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("{}:slope", "Its functions: expit, gradient"),
        ("{}", "Say which function"),
        ("{}.py:f", "no file"),
        ("z +", "^"),
    ],
)
def test_bad_claims_are_refused(lossproof, file, claim, message):
    run = lossproof("audit", "softmax", "--derivative", claim.format(file))
    assert run.status == 2
    assert message in run.err


def test_a_file_that_does_not_run_is_bad_input(lossproof, file):
    file.write_text("import a_missing_neighbour", encoding="utf-8")
    run = lossproof("audit", "softmax", "--derivative", f"{file}:gradient")
    assert run.status == 2
    assert "ModuleNotFoundError" in run.err


def test_an_audit_of_nothing_is_an_error(lossproof):
    assert lossproof("audit", "softmax").status == 2
