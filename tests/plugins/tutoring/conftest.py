import pytest

from rlapps.api.commands import data_files
from rlapps_tutoring.answer_log import read_answers


@pytest.fixture
def read(tmp_path):
    def run(*texts, dates=None, per="question", **named):
        paths = [tmp_path / f"log{i}.csv" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text.replace("|", "\t"))
        with data_files(paths, named, date_order=dates) as given:
            return read_answers(given, per)[0]

    return run
