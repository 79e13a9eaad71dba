"""Write the inputs that the example Jobs name, from scikit-learn's digits, under $DATA."""

import os

from sklearn.datasets import load_digits

digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"})
few_labels = digits["label"].astype("Int64").where(digits.index % 19 == 0)
tables = {
    "train.csv": digits[:1000],
    "queries.csv": digits[1000:],
    "partly-labelled.csv": digits.assign(label=few_labels),
}
for name, table in tables.items():
    table.to_csv(f"{os.environ['DATA']}/{name}", mode="x", index_label="id")
