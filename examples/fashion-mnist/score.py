"""Prints the accuracy of out/predictions.txt. Nothing editable is imported: the predictions arrive as text."""

from pathlib import Path

import dataset

PREDICTIONS = Path("out/predictions.txt")
CLASSES = {str(label) for label in range(10)}

_, labels = dataset.read(dataset.HELD_OUT_LABELS)
if not PREDICTIONS.is_file():
    raise SystemExit(f"{PREDICTIONS} is missing. Run python3 run.py first.")
predictions = PREDICTIONS.read_text(errors="replace").splitlines()
if len(predictions) != len(labels):
    raise SystemExit(f"{PREDICTIONS} has {len(predictions)} lines. Write one for each of the {len(labels)} images.")
for line, prediction in enumerate(predictions, start=1):
    if prediction not in CLASSES:
        raise SystemExit(f"{PREDICTIONS}:{line}: the class is {prediction[:20]!r}. Write a digit from 0 to 9.")

correct = sum(int(prediction) == label for prediction, label in zip(predictions, labels))
print(f"accuracy: {correct / len(labels):.4f}")
