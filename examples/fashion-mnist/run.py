"""Trains with train.py, and writes a class for each held-out image. This process never loads their labels."""

import os
import sys
from pathlib import Path

import torch

import dataset

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def load(name):
    shape, content = dataset.read(name)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8).reshape(shape).to(DEVICE)


def as_input(pixels):
    return pixels.unsqueeze(1).float().div_(255)


def refuse_held_out_files(event, arguments):
    if event == "open" and any(name in str(arguments[0]) for name in (dataset.HELD_OUT_IMAGES, dataset.HELD_OUT_LABELS)):
        raise PermissionError("The held-out files are for score.py. Validate on a part of the training images.")


def main():
    images, labels = as_input(load(dataset.TRAIN_IMAGES)), load(dataset.TRAIN_LABELS).long()
    held_out = as_input(load(dataset.HELD_OUT_IMAGES))
    torch.manual_seed(int(os.environ.get("LOOPWRIGHT_SEED", "0")))
    print(f"training on {DEVICE}")

    # A tripwire, not a wall: README.md says what gets past it. It must be set before any editable code runs.
    sys.addaudithook(refuse_held_out_files)
    from train import train

    model = train(images, labels).eval()
    with torch.no_grad():
        classes = torch.cat([model(batch).argmax(dim=1) for batch in held_out.split(1000)])
    Path("out").mkdir(exist_ok=True)
    Path("out/predictions.txt").write_text("".join(f"{label}\n" for label in classes.tolist()))


if __name__ == "__main__":
    main()
