"""Plays the person in a labelling of inbox.csv, by copying labels from inbox-labels.csv.

python stand_in.py FOLDER, where FOLDER is the --out of decision label.
"""

import csv
import sys
from pathlib import Path

from decision import api

HERE = Path(__file__).parent


def read(path: str | Path) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


teams = {row["id"]: row["team"] for row in read(HERE / "inbox-labels.csv")}
while (result := api.label(HERE / "inbox.csv", questions=HERE / "team.yaml", out=sys.argv[1])).json["to_label"]:
    rows = [row | {"team": teams[row["id"]]} for row in read(result.json["to_label"])]
    with Path(result.json["to_label"]).open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    print(f"{result.json['stage']}: labelled {len(rows)} rows")

print(result)
answered = [row for row in read(result.json["finished"]) if row["team_source"] == "model"]
wrong = sum(row["team_final"] != teams[row["id"]] for row in answered)
print(f"Against the labels that it never saw, {wrong} of the model's {len(answered)} answers are wrong.")
