"""The model and its training. run.py seeds torch, supplies the data and makes the predictions."""

import torch
from torch import nn

HIDDEN = 32
EPOCHS = 1
BATCH_SIZE = 128
LEARNING_RATE = 0.01
MOMENTUM = 0.0


def train(images, labels):
    """Takes N x 1 x 28 x 28 images from 0 to 1 and their classes. Returns a module that gives ten scores an image."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10))
    model.to(images.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, momentum=MOMENTUM)

    for epoch in range(1, EPOCHS + 1):
        for batch in torch.randperm(len(images), device=images.device).split(BATCH_SIZE):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}, loss of the last batch {loss.item():.3f}")
    return model
