"""The command as a process: its streams, the signals that it gets, and what it prints."""

import io
import json
import os
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import discrim
from discrim.cli import console, main
from discrim.runtime.terminal import progress
from textbook import close, posterior, random_table

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd and signals")

X, Y = random_table(0)
FRAME = pd.DataFrame(X, columns=list("abcd"))
EARLIER = b"an earlier line\n"
COMMAND = f"'{sys.executable}' -m discrim"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with t.csv, its model m, a log, and an empty temporary folder."""
    monkeypatch.chdir(tmp_path)
    FRAME.assign(g=Y).to_csv("t.csv", index=False)
    discrim.save(discrim.LDA().fit(FRAME, Y), "m")
    (tmp_path / "log").write_bytes(EARLIER)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path


def shell(line):
    return subprocess.run(line, shell=True, capture_output=True, timeout=120)


def is_scored(table):
    close(table.iloc[:, 1:].to_numpy(float), posterior(X, Y))


def is_scored_csv(data):
    is_scored(pd.read_csv(io.BytesIO(data)))


def is_scored_parquet(data):
    is_scored(pd.read_parquet(io.BytesIO(data)))


def is_scored_workbook(data):
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    is_scored(pd.DataFrame(rows[1:]))


def is_the_model(data):
    with open("copy", "wb") as copy:
        copy.write(data)
    close(discrim.load("copy").predict_proba(FRAME), posterior(X, Y))


def is_the_graph(data):
    close(onnxruntime.InferenceSession(data).run(None, {"X": X})[1], posterior(X, Y))


def is_the_query(data):
    assert data.decode() == discrim.to_sql(discrim.load("m")) + "\n"


def is_the_study(data):
    assert "anova" in json.loads(data)["tables"]


def is_clusters_then_report(data):
    table, _, page = data.partition(b"<!doctype html>")
    assert list(pd.read_csv(io.BytesIO(table))["variable"]) == list("abcdg")
    assert page.endswith(b"</html>")


OUTPUTS = {
    "score m t.csv --output out.csv": is_scored_csv,
    "score m t.csv --output out.parquet": is_scored_parquet,
    "score m t.csv --output out.xlsx": is_scored_workbook,
    "fit t.csv --group g --model out": is_the_model,
    "export m --output out.onnx": is_the_graph,
    "export m --output out.sql": is_the_query,
    "analyze t.csv --group g --json out": is_the_study,
    "cluster t.csv --of variables --output out --html out": is_clusters_then_report,
}


@pytest.mark.parametrize("command", OUTPUTS)
def test_output_through_links_to_a_descriptor_is_appended(command, folder):
    with open("log", "ab") as log:
        (folder / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        (folder / command.split()[-1]).symlink_to("link")
        assert main(command.split()) == 0
    written = (folder / "log").read_bytes()
    assert written.startswith(EARLIER)
    OUTPUTS[command](written.removeprefix(EARLIER))


@pytest.mark.parametrize(
    "line",
    [
        f"{COMMAND} score m t.csv --output /dev/stdout >> log; echo end >> log",
        f"(echo an earlier line; {COMMAND} score m t.csv --output /dev/stdout; echo end) > log",
        f"{COMMAND} score m t.csv 2>&- >> log && echo end >> log",
        f"{COMMAND} score m t.csv --output /dev/fd/3 3>> log <&- >&- 2>&- && echo end >> log",
    ],
    ids=["appended", "shared position", "no standard error", "no standard streams"],
)
def test_a_log_gets_the_table_and_keeps_its_other_lines(line, folder):
    assert shell(line).returncode == 0
    written = (folder / "log").read_bytes()
    assert written.startswith(EARLIER)
    assert written.endswith(b"\nend\n")
    is_scored_csv(written[len(EARLIER) : -4])


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (">&-", "standard output is not open for writing"),
        ("--output /dev/stdout >&-", "/dev/stdout is not open for writing"),
        ("--output /dev/fd/9", "Cannot write /dev/fd/9: descriptor 9 is not open."),
        (
            "--output /dev/stdout >> t.csv",
            "Writing /dev/stdout would overwrite the input: choose another name.",
        ),
    ],
)
def test_results_with_nowhere_to_go_are_an_error(rest, message):
    done = shell(f"{COMMAND} score m t.csv {rest}")
    assert done.returncode == 1
    assert done.stderr.decode().splitlines()[-1] == f"discrim: error: {message}"


def test_a_fit_needs_no_standard_output(folder):
    assert shell(f"{COMMAND} fit t.csv --group g --model new >&-").returncode == 0
    is_the_model((folder / "new").read_bytes())


def test_messages_never_go_to_standard_output():
    done = shell(f"{COMMAND} score --wrong 2>&-")
    assert (done.returncode, done.stdout) == (2, b"")


def stopped(code, number, folder):
    """Run `main` after some code, and signal it when it prints a line. Gives its messages."""
    before = set(folder.rglob("*"))
    script = f"import sys, time, discrim.cli\n{code}\nsys.exit(discrim.cli.main(arguments.split()))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            assert process.stdout.readline() == b"busy\n", process.stderr.read()
            assert set(folder.rglob("*")) > before
            time.sleep(0.1)  # so that the signal finds it in the call that follows the line
            process.send_signal(number)
            messages = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert set(folder.rglob("*")) == before
    return messages


def busy_in(function, work="time.sleep(600)"):
    """Code for scoring into Excel, in which a function never ends."""
    return (
        "import hashlib, signal, xlsxwriter.worksheet, zipfile\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # the caller may ignore them
        "for number in signal.SIGQUIT, signal.SIGHUP: signal.signal(number, signal.SIG_DFL)\n"
        f"def busy(*_): print('busy', flush=True); {work}\n"
        f"{function} = busy\n"
        "arguments = 'score m t.csv --output out.xlsx'"
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGXCPU"])
def test_signal_during_excel_output_leaves_nothing(name, folder):
    code = busy_in("xlsxwriter.worksheet.Worksheet.write_number")
    assert stopped(code, getattr(signal, name), folder) == b"discrim: error: interrupted\n"


def test_signal_while_the_workbook_is_packed_leaves_nothing(folder):
    code = busy_in("zipfile.ZipFile.write")
    assert stopped(code, signal.SIGINT, folder) == b"discrim: error: interrupted\n"


def test_signal_during_compiled_code_leaves_nothing(folder):
    endless = "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"
    stopped(busy_in("zipfile.ZipFile.write", endless), signal.SIGTERM, folder)


def test_ignored_signal_stays_ignored(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert main(["score", "m", "t.csv", "--output", "out.csv"]) == 0
    finally:
        signal.signal(signal.SIGHUP, previous)
    is_scored(pd.read_csv("out.csv"))


def test_sheet_beyond_the_plain_zip_limit(folder, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 10_000)  # in place of 2 GiB
    discrim.score_file(discrim.load("m"), "t.csv", "out.xlsx")
    with zipfile.ZipFile("out.xlsx") as book:
        assert book.getinfo("xl/worksheets/sheet1.xml").file_size > 10_000
    is_scored_workbook((folder / "out.xlsx").read_bytes())


NAME, SPELLED = "a\x1b[2J\r\x9b\u202eé", r"a\x1b[2J\r\x9b\u202eé"


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "m", f"{NAME}.csv"],
        ["score", f"{NAME}.model", "t.csv"],
        ["score", "m", "t.csv", "--output", f"{NAME}/out.csv"],
        ["score", "m", "t.csv", f"--{NAME}"],
    ],
    ids=range(4),
)
def test_control_characters_in_errors_are_spelled_out(arguments, capfd):
    with pytest.raises(SystemExit, match=r"^[12]$"):
        sys.exit(main(arguments))
    assert SPELLED in capfd.readouterr().err


def test_control_characters_in_results_are_spelled_out_but_data_stay(capfd):
    console.show(f"{NAME}\n\tnext")
    console.show_code(NAME)
    assert capfd.readouterr().out == f"{SPELLED}\n\tnext\n{NAME}\n"
    discrim.save(discrim.LDA().fit(FRAME, np.array([NAME, "b", "c"])[Y]), "m")
    assert main(["score", "m", "t.csv"]) == 0
    assert f'"p_{NAME}"' in capfd.readouterr().out


def test_control_characters_in_a_progress_bar_are_spelled_out(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr("discrim.runtime.terminal._DELAY_SECONDS", 0)
    assert list(progress([1, 2], NAME)) == [1, 2]
    assert SPELLED in terminal.getvalue()
