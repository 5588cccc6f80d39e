"""A network with one hidden layer, trained on 10,000 Fashion-MNIST images and scored on 5,000 others."""

import os

import numpy as np

LR = 0.01
MOMENTUM = 0.5
BATCH = 128
HIDDEN = 32
DECAY = 0.0001
DROPOUT = 0.1
INIT = 1.0
WARMUP = 0.05
FINAL_LR = 1.0
SMOOTHING = 0.0

EPOCHS = 2
TRAINED_ON = 10000

random = np.random.default_rng(int(os.environ["LOOPWRIGHT_SEED"]))
images = np.load(os.environ["DATA"] + "/images.npy").astype(np.float32) / 255 - 0.29
labels = np.load(os.environ["DATA"] + "/labels.npy")


def layer(inputs, outputs):
    return (random.standard_normal((inputs, outputs)) * INIT / inputs**0.5).astype(np.float32)


weights = [layer(images.shape[1], HIDDEN), np.zeros(HIDDEN, np.float32), layer(HIDDEN, 10), np.zeros(10, np.float32)]
speeds = [np.zeros_like(weight) for weight in weights]
order = np.concatenate([random.permutation(TRAINED_ON) for _ in range(EPOCHS)])
batches = np.array_split(order, len(order) // BATCH)

for step, batch in enumerate(batches, start=1):
    w1, b1, w2, b2 = weights
    x = images[batch]
    before = x @ w1 + b1
    gate = (before > 0) * (random.random(before.shape, np.float32) >= DROPOUT) / np.float32(1 - DROPOUT)
    hidden = before * gate
    scores = hidden @ w2 + b2
    error = np.exp(scores - scores.max(1, keepdims=True))
    error = error / error.sum(1, keepdims=True) - SMOOTHING / 10
    error[np.arange(len(batch)), labels[batch]] -= 1 - SMOOTHING
    error /= len(batch)
    back = error @ w2.T * gate
    done = step / len(batches)
    rate = LR * min(1, done / max(WARMUP, 1e-9)) * (1 - done * (1 - FINAL_LR))
    for weight, speed, slope in zip(weights, speeds, [x.T @ back, back.sum(0), hidden.T @ error, error.sum(0)]):
        speed *= MOMENTUM
        speed += slope + DECAY * weight
        weight -= rate * speed

w1, b1, w2, b2 = weights
guesses = (np.maximum(images[TRAINED_ON:] @ w1 + b1, 0) @ w2 + b2).argmax(1)
print(f"accuracy: {100 * (guesses == labels[TRAINED_ON:]).mean():.2f}")
