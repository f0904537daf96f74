"""No input is overwritten, nothing is half written, and every error is one line."""

import os
import pickle
import signal
import sys
from pathlib import Path

import pytest

import transferboost_gpu as tb
from transferboost_gpu.backends.cuda import DeviceInfo
from transferboost_gpu.errors import DeviceError

REFIT = "refit model.txt new.csv --target churn"


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("transferboost_gpu.api.load", lambda model: pytest.fail("work began"))


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{REFIT} --output model.txt", "is the input model.txt"),
        (f"{REFIT} --output folder/../new.csv", "is the input new.csv"),
        (f"{REFIT} --output symbolic.csv", "is the input new.csv"),
        (f"{REFIT} --output hard.csv", "is the input new.csv"),
        (f"{REFIT} --output out.txt --report new.csv", "--report new.csv is the input"),
        (f"{REFIT} --output lists.json --categories lists.json", "is the input lists.json"),
        (f"{REFIT} --output out.txt --report ./out.txt", "both name"),
        (f"{REFIT} --output folder/out.txt --eval folder", "inside the input folder"),
        (f"{REFIT} --output shortcut/out.txt --eval folder", "inside the input folder"),
        ("predict model.txt folder --output new.csv", "is the input folder/part.csv"),
        ("predict model.txt . --output predictions.csv", "inside the input folder"),
        (f"{REFIT} --output folder", "it is a folder"),
        (f"{REFIT} --output pipe.csv", "not an ordinary file"),
        (f"{REFIT} --output absent/out.txt", "its folder does not exist"),
        (f"{REFIT} --output out.txt --report new.csv/report.json", "takes no new file"),
        (f"{REFIT} --output old.parquet", "--output old.parquet is named as a data file"),
        (f"{REFIT} --output out.txt --report old.CSV", "--report old.CSV is named as a data"),
        ("predict model.txt new.csv --output predictions.xlsx", ".csv or .parquet"),
    ],
)
def test_bad_output_is_refused_before_any_work(run, line, cause):
    Path("folder").mkdir()
    Path("lists.json").write_text("{}")
    Path("symbolic.csv").symlink_to("new.csv")
    Path("hard.csv").hardlink_to("new.csv")
    Path("folder/part.csv").symlink_to("../new.csv")
    Path("shortcut").symlink_to("folder")
    os.mkfifo("pipe.csv")

    assert cause in run.fails(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("refit model.txt new.csv --output out.txt", "required: --target"),
        ("train", "invalid choice"),
        (f"{REFIT} --output -", "not a path"),
        (f"{REFIT} --output out.txt --eta 1", "--eta"),
        (f"{REFIT} --output out.txt --learning-rate fast", "not a number"),
        (f"{REFIT} --output out.txt --reg-lambda -1", "0 or more"),
        (f"{REFIT} --output out.txt --memory-limit lots", "not a size"),
        (f"{REFIT} --output out.txt --encoding base64", "not an encoding"),
        (f"{REFIT} --output out.txt --categories {{", "not JSON"),
        (f"{REFIT} --output out.txt --categories new.csv", "not JSON"),
        (f"""{REFIT} --output out.txt --class-weight '{{"yes": 2}}'""", "Spell them as"),
        (f"{REFIT} --output out.txt --device tpu", "no device 'tpu'"),
        (f"{REFIT} --output out.txt --cv --eval new.csv", "not allowed with"),
        (f"{REFIT} --output out.txt --random-state 1", "--random-state has no effect"),
        (f"{REFIT} --output out.txt --early-stopping-rounds 2", "Add --eval"),
        (f"{REFIT} --output out.txt --ignore id", "without column names"),
        (f"{REFIT} --output out.txt --huber-slope 1", "pass --objective."),
        ("refit model.txt new.csv --target id --output out.txt", "Pass --objective 'multiclass'"),
        ("predict absent.txt new.csv --output p.csv", "absent.txt does not exist"),
        ("predict model.txt 'two\nlines\x1b.csv' --output p.csv", "two lines\\x1b.csv does not"),
        ("predict new.csv new.csv --output p.csv", "not a LightGBM text model"),
        ("predict model.txt empty --output p.csv", "holds no data"),
        ("predict model.txt pipe.csv --output p.csv", "cannot be read twice"),
        ("predict model.txt text.parquet --output p.csv", "text.parquet cannot be read"),
    ],
)
def test_error_names_its_cause(run, line, cause):
    Path("empty").mkdir()
    Path("text.parquet").write_text("age,plan")
    os.mkfifo("pipe.csv")

    assert cause in run.fails(line)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target zero", "--target has only one class"),
        ("--target churn --weight zero", "Every --weight is zero"),
        ("--target churn --weight debt", "X y/y.csv: Row 3 of the data has '-1' in column 'debt'"),
        ("--target churn --eval held.csv", "--target of --eval held.csv has the label 2"),
        ("--target churn --cv 1", "--cv is 1"),
        ("--target churn --cv --decay-rate .5", "Leave out --decay-rate, or drop --cv."),
        ("--target churn --memory-limit 1KiB", "1,024 are free or allowed. Raise --memory-limit"),
        ("--target churn --objective best", "Pass --objective with either library's name"),
        ("--target 'a y or cv=2'", "There is no column 'a y or cv=2'."),
    ],
)
def test_errors_speak_of_options_and_leave_the_user_s_text_alone(run, rows, options, message):
    Path("X y").mkdir()
    rows.assign(zero=0, debt=1 - rows.index).to_csv("X y/y.csv")
    rows.assign(churn=2).to_csv("held.csv")

    assert message in run.fails(f"refit model.txt 'X y' --output out.txt {options}")


def test_path_that_is_spelled_like_a_keyword_stays_a_path(run):
    assert "error: y does not exist" in run.refit_fails("y")


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_pickles_are_not_loaded(run):
    Path("thing.pkl").write_bytes(pickle.dumps(_MakesAFolder()))

    assert "pickle" in run.refit_fails("new.csv", model="thing.pkl")
    assert "Pickles" in run.refit_fails("thing.pkl")


def test_ctrl_c_while_writing_leaves_the_earlier_file(run, monkeypatch):
    def interrupted(table, file):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr("pyarrow.csv.write_csv", interrupted)
    Path("p.csv").write_text("earlier")

    assert run.status("predict model.txt new.csv --output p.csv") == 130
    assert run.err == "transferboost-gpu: interrupted\n"
    assert Path("p.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["model.txt", "new.csv", "p.csv"]


def test_signal_that_a_library_turns_into_another_error_is_an_interruption(run, monkeypatch):
    def importing(model):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise AttributeError("partially initialized module") from None

    monkeypatch.setattr("transferboost_gpu.api.load", importing)
    before = signal.getsignal(signal.SIGTERM)

    assert run.status(f"{REFIT} --output out.txt") == 130
    assert signal.getsignal(signal.SIGTERM) == before


def test_missing_reader_gives_the_install_line(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert run.refit_fails("new.csv").endswith('pip install ".[cli]"')


def test_version_is_the_package_s(run):
    run("--version")
    assert run.out == f"transferboost-gpu {tb.__version__}\n"


def test_devices_shows_card_driver_and_memory(run, monkeypatch, emulated):
    card = DeviceInfo(0, "NVIDIA H100", "GPU-0", "580.65", "13.0", 80 << 30, 79 << 30)
    monkeypatch.setattr("transferboost_gpu.cli.devices.list_devices", lambda: [card])

    run("devices")

    first, cuda, cpu = run.out.splitlines()
    assert first == "GPU 0: NVIDIA H100, 79.0 of 80.0 GiB free, driver 580.65 (up to CUDA 13.0)"
    assert cuda.endswith("(cuda:0)") and cpu.startswith("--device cpu: CPU")


def test_devices_says_why_cuda_is_unusable_and_what_to_install(run, monkeypatch):
    def no_driver():
        raise DeviceError("The driver is silent.")

    monkeypatch.setattr("transferboost_gpu.cli.devices.list_devices", no_driver)
    monkeypatch.setitem(sys.modules, "cupy", None)

    run("devices")

    assert "The driver is silent." in run.out
    assert "CuPy is not installed" in run.out and 'pip install ".[cuda13]"' in run.out
