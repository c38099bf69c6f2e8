defaults:
  - optimizer: momentum
  - _self_

seed: 0
steps: 200
model:
  width: 16
