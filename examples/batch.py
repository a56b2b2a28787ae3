"""Bootstrap the mean sale of each region: one job for each region and resample, with no model."""

from pathlib import Path

from codeact import Job, run_batch, to_frame

RESAMPLE = """
import pandas as pd
amounts = pd.read_csv("sales.csv").query("region == @region").amount
result = {"mean": amounts.sample(frac=1, replace=True).mean()}
"""

jobs = [
    Job(code=RESAMPLE, inputs={"region": region}, id=f"{region}-{number}")
    for region in ("North", "South", "East", "West")
    for number in range(25)
]
results = run_batch(jobs, files=[Path(__file__).with_name("sales.csv")], isolation="process", seed=1)

table = to_frame(results)
print(table.groupby("region")["mean"].quantile([0.05, 0.5, 0.95]).unstack().round(2))
