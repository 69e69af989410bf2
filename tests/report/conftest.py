import json
import shutil
import subprocess
from functools import cache

import pytest

from verify.cli import main


class Report:
    def __init__(self, folder, *arguments):
        self.folder = folder
        self.status = main(["report", *map(str, arguments), "--examples=1", f"--out={folder}"])

    def read(self, suffix):
        return (self.folder / f"report.{suffix}").read_text(encoding="utf-8")

    @property
    def results(self):
        return json.loads(self.read("json"), parse_constant=pytest.fail)["results"]

    @property
    def figures(self):
        return {path.stem for path in self.folder.glob("figures/*.png")}


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """`report("huber")` runs the command once, however many tests read the result."""
    return cache(lambda *arguments: Report(tmp_path_factory.mktemp("report"), *arguments))


@pytest.fixture
def pdflatex():
    """Compile the report in a folder, and fail with the end of the log if that goes wrong."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")

    def compile_in(folder):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "report.tex"]
        run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        assert run.returncode == 0, run.stdout[-2000:]

    return compile_in
