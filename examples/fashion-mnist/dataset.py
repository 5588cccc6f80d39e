"""Finds and reads the Fashion-MNIST files."""

import gzip
import struct
from pathlib import Path

DEBIAN_DIR = Path("/usr/share/datasets/fashion-mnist")
DOWNLOAD_DIR = Path(__file__).parent / "data"

TRAIN_IMAGES = "train-images-idx3-ubyte.gz"
TRAIN_LABELS = "train-labels-idx1-ubyte.gz"
HELD_OUT_IMAGES = "t10k-images-idx3-ubyte.gz"
HELD_OUT_LABELS = "t10k-labels-idx1-ubyte.gz"


def find(name):
    return next((folder / name for folder in (DEBIAN_DIR, DOWNLOAD_DIR) if (folder / name).exists()), None)


def read(name):
    """Returns the shape and the bytes of an IDX file."""
    path = find(name)
    if path is None:
        raise SystemExit(f"{name} is missing. Run python3 download.py.")
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    return struct.unpack_from(f">{dimensions}I", content, 4), content[4 + 4 * dimensions :]
