"""Tell the inside of a circle from the outside, with a plain PyTorch loop that prints its metrics."""

import argparse

import torch
from torch import nn


def points(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(count, 2)
    return x, (x.norm(dim=1) < 1.2).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=8)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    (train_x, train_y), (val_x, val_y) = points(1024), points(512)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    for epoch in range(1, args.epochs + 1):
        for x, y in zip(train_x.split(64), train_y.split(64), strict=True):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            logits = model(val_x)
            val_loss = nn.functional.cross_entropy(logits, val_y)
            val_acc = (logits.argmax(dim=1) == val_y).float().mean()
        print(f"epoch {epoch}: loss={loss:.4f} val_loss={val_loss:.4f} val_acc={val_acc:.4f}")
    torch.save(model.state_dict(), "model.pt")


if __name__ == "__main__":
    main()
