"""Train a tiny BERT from scratch to tell whether a sequence holds a certain token, with Hugging Face's Trainer."""

import argparse

import torch
from transformers import BertConfig, BertForSequenceClassification, EvalPrediction, Trainer, TrainingArguments, set_seed

VOCABULARY, LENGTH, WANTED = 12, 8, 7


def sequences(count: int) -> list[dict[str, torch.Tensor]]:
    rows = torch.randint(1, VOCABULARY, (count, LENGTH))
    return [{"input_ids": row, "labels": (row == WANTED).any().long()} for row in rows]


def accuracy(prediction: EvalPrediction) -> dict[str, float]:
    return {"accuracy": (prediction.predictions.argmax(axis=1) == prediction.label_ids).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learning_rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    set_seed(args.seed)
    config = BertConfig(
        vocab_size=VOCABULARY, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    settings = TrainingArguments(
        output_dir="output",
        learning_rate=args.learning_rate,
        seed=args.seed,
        num_train_epochs=4,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=128,
        eval_strategy="epoch",
        logging_steps=8,
        report_to="none",
    )
    Trainer(
        BertForSequenceClassification(config),
        settings,
        train_dataset=sequences(768),
        eval_dataset=sequences(256),
        compute_metrics=accuracy,
    ).train()


if __name__ == "__main__":
    main()
