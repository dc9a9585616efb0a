import csv
from typing import Annotated

from gatepress.plugin import Kind, StepContext, Verdict


class Rotation(Kind):
    """Gives one row of a table, and starts again after the last."""

    table: Annotated[str, "A CSV file with a header, relative to the workflow file."]
    turn: Annotated[int, "Which row, from 1."]

    def run(self, step: StepContext) -> Verdict:
        with (step.project / self.table).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        if not rows:
            return Verdict("fail", f"{self.table} has no rows.", remedy="Add one.")
        index = (self.turn - 1) % len(rows)
        message = f"Took row {index + 1} of {len(rows)} in {self.table}."
        return Verdict("pass", message, evidence=rows[index], outputs=rows[index])
