name: sine
program: train.py
command: ["${env}", "${interpreter}", "${program}", "${args_hydra}"]
metric: {name: val_loss}
trials:
  - {optimizer: momentum, optimizer.lr: 0.05, optimizer.momentum: 0.95}
  - {optimizer: sgd, optimizer.lr: 0.2}
parameters:
  seed: {values: [0, 1, 2]}
