"""A GPU that cannot be used is refused with the reason and the remedy."""

import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest

from tests.emulator import cupy
from transferboost_gpu import backends
from transferboost_gpu.backends import choose_backend
from transferboost_gpu.backends.cuda import DeviceInfo, list_devices, open_device
from transferboost_gpu.errors import DeviceError


def failing_with(error):
    def fail(*_, **__):
        raise error

    return fail


def test_importing_the_backend_loads_no_cupy():
    code = "import sys, transferboost_gpu.backends.cuda; assert 'cupy' not in sys.modules"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_card_is_named(cuda_device):
    backend = open_device(0)

    assert backend.place == "cuda:0" and backend.describe().endswith(" (cuda:0)")


def test_without_cupy_the_install_line_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    with pytest.raises(DeviceError, match=r"CuPy is not installed.*pip install \"\.\[cuda13\]\""):
        open_device(None)


def test_an_old_cupy_is_refused(machine, monkeypatch):
    monkeypatch.setattr(cupy, "__version__", "13.6.0")

    with pytest.raises(DeviceError, match=r"CuPy 13\.6\.0 is older than 14"):
        open_device(None)


@pytest.mark.parametrize(
    ("status", "driver", "message"),
    [
        (35, 0, "No NVIDIA driver"),
        (35, 12040, r"supports CUDA 12\.4, which is too old.*cuda12"),
        (100, 13000, "No CUDA GPU is visible.*CUDA_VISIBLE_DEVICES"),
        (803, 13000, "CUDA cannot start.*803"),
    ],
)
def test_a_driver_problem_is_named(machine, monkeypatch, status, driver, message):
    runtime = cupy.cuda.runtime
    monkeypatch.setattr(runtime, "getDeviceCount", failing_with(runtime.CUDARuntimeError(status)))
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: driver)

    with pytest.raises(DeviceError, match=message):
        open_device(None)


def test_real_cupy_with_no_gpu_is_refused():
    if pytest.importorskip("cupy").is_available():
        pytest.skip("this machine has a GPU")

    with pytest.raises(DeviceError, match=r"driver|No CUDA GPU"):
        open_device(None)


def test_a_missing_device_is_refused_with_those_that_exist(machine):
    machine.n_devices = 2

    with pytest.raises(DeviceError, match=r"no device 'cuda:2'.*'cuda:0', 'cuda:1'"):
        open_device(2)


def test_an_old_card_is_refused(machine):
    machine.properties |= {"major": 7, "minor": 0}

    with pytest.raises(DeviceError, match=r"capability 7\.0, but the kernels need 7\.5"):
        open_device(None)


def test_missing_nvrtc_is_named_and_looked_for_once(machine, monkeypatch):
    for reason in ["libnvrtc.so not found", "looked again"]:
        monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", failing_with(RuntimeError(reason)))

        with pytest.raises(DeviceError, match=r"NVRTC.*libnvrtc\.so not found.*pip install"):
            open_device(None)


def test_a_full_card_is_tried_again(machine):
    capacity, machine.capacity = machine.capacity, 0
    with pytest.raises(DeviceError, match="full or taken"):
        open_device(None)

    machine.capacity = capacity

    assert open_device(None).name == "cuda"


def test_a_cache_that_cannot_be_written_is_named(machine, monkeypatch):
    monkeypatch.setattr(cupy, "RawKernel", failing_with(PermissionError("/.cupy")))
    machine.properties["name"] = b"A card with no kernels yet"

    with pytest.raises(DeviceError, match=r"/\.cupy.*CUPY_CACHE_DIR"):
        open_device(None)


@pytest.mark.filterwarnings("error")
def test_auto_takes_a_gpu_that_works(cuda_device):
    assert choose_backend("auto", None).name == "cuda"


def test_auto_warns_once_with_the_reason_at_the_callers_line(machine):
    machine.n_devices = 0

    with warnings.catch_warnings(record=True, action="always") as caught:
        places = [choose_backend(device, None).place for device in ["cpu", "auto", "auto"]]

    (warning,) = caught
    assert places == ["host"] * 3 and warning.filename == __file__
    assert "No CUDA GPU is visible" in str(warning.message)


@pytest.mark.filterwarnings("error")
def test_auto_is_silent_with_neither_cupy_nor_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)  # as if it were not installed
    monkeypatch.setattr(backends, "_DRIVER_FILES", [])

    assert choose_backend("auto", None).place == "host"


def test_auto_says_what_to_install_for_a_gpu_without_cupy(machine, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(backends, "_DRIVER_FILES", [tmp_path])

    with pytest.warns(RuntimeWarning, match=r"CuPy is not installed.*pip install"):
        assert choose_backend("auto", None).place == "host"


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CUDA", 0, None])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(DeviceError, match="Pass 'auto', 'cuda'"):
        choose_backend(device, None)


def test_cards_are_listed_with_driver_and_memory(monkeypatch):
    nvml = pytest.importorskip("pynvml")

    def memory(handle):
        if handle == 1:
            raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(total=80, free=60)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": "Card {}".format,
        "nvmlDeviceGetUUID": "GPU-{}".format,
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlSystemGetDriverVersion": lambda: "570.1",
        "nvmlSystemGetCudaDriverVersion": lambda: 12080,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(nvml, name, answer)

    assert list_devices() == [
        DeviceInfo(0, "Card 0", "GPU-0", "570.1", "12.8", 80, 60),
        DeviceInfo(1, "Card 1", "GPU-1", "570.1", "12.8", None, None),
    ]


def test_listing_cards_without_a_driver_says_so(monkeypatch):
    nvml = pytest.importorskip("pynvml")
    error = nvml.NVMLError(nvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    monkeypatch.setattr(nvml, "nvmlInit", failing_with(error))

    with pytest.raises(DeviceError, match="driver does not answer"):
        list_devices()
