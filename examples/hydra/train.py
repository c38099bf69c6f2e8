"""Fit a sine wave with random features, with its settings from Hydra and its metrics in Hydra's log."""

import logging

import hydra
import numpy as np
from omegaconf import DictConfig

log = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config: DictConfig) -> None:
    random = np.random.default_rng(config.seed)
    x = random.normal(size=(768, 1))
    slopes, offsets = random.normal(size=(2, config.model.width))
    train_x, val_x = np.split(np.tanh(x * slopes + offsets), [512])
    train_y, val_y = np.split(np.sin(x[:, 0]), [512])
    weights, velocity = np.zeros((2, config.model.width))
    for step in range(1, config.steps + 1):
        errors = train_x @ weights - train_y
        velocity = config.optimizer.momentum * velocity + errors @ train_x / len(errors)
        weights -= config.optimizer.lr * velocity
        if step % 20 == 0:
            val_loss = np.mean((val_x @ weights - val_y) ** 2)
            log.info("step: %d, train_loss: %.5f, val_loss: %.5f", step, np.mean(errors**2), val_loss)


if __name__ == "__main__":
    main()
