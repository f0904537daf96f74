"""The ``devices`` command: the machine's GPUs, and what ``--device`` can use."""

from ..backends import choose_backend
from ..backends.cuda import DeviceInfo, list_devices
from ..errors import DeviceError


def show_devices() -> None:
    try:
        cards = [_describe(card) for card in list_devices()] or ["GPUs: the driver lists none."]
    except (DeviceError, ImportError) as error:
        cards = [f"GPUs: none can be listed. {error}"]
    print(*cards, sep="\n")
    for device in ("cuda", "cpu"):
        try:
            print(f"--device {device}: {choose_backend(device, None).describe()}")
        except (DeviceError, ImportError) as error:
            print(f"--device {device}: unusable. {error}")


def _describe(card: DeviceInfo) -> str:
    memory = "memory not reported"
    if card.free_bytes is not None and card.total_bytes is not None:
        memory = f"{card.free_bytes / 2**30:.1f} of {card.total_bytes / 2**30:.1f} GiB free"
    return (
        f"GPU {card.index}: {card.name}, {memory}, "
        f"driver {card.driver_version} (up to CUDA {card.cuda_version})"
    )
