"""From a lab's files to trials."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.data.task import DEFAULT_WINDOW, Task
from dynbci.data.trials import make_trials


def read_trials(source: Any, *, window: float | None = None, bins: int = 64, buttons: Any = None) -> xr.Dataset:
    """Trials from a tidy table or CSV file."""
    table = source.copy() if isinstance(source, pd.DataFrame) else pd.read_csv(source, dtype={"participant": str})
    table["participant"] = table["participant"].astype(str) if "participant" in table else "1"
    if "n_right" in table:
        right, total = table.pop("n_right"), table.pop("n_trials")
        table = pd.concat([table.assign(response=1, count=right), table.assign(response=-1, count=total - right)])
    table["response"] = table["response"].astype(object).replace({"left": -1, "right": 1})
    table = table.astype({name: float for name in ("s_a", "s_v", "response", "rt", "same", "count") if name in table})
    values = np.unique(table[["s_a", "s_v", "response"]].to_numpy())
    values = values[~np.isnan(values)]
    kind = "side" if "report" not in table else "buttons" if buttons is not None or len(values) < 30 else "continuous"
    task = Task(
        response=kind,
        buttons=tuple(values if buttons is None else buttons) if kind == "buttons" else (),
        response_range=(values[0], values[-1]),
        window=window or DEFAULT_WINDOW,
        bins=bins,
    )
    text = table.select_dtypes(exclude="number").columns
    table[text] = table[text].fillna("")
    return make_trials({name: table[name].to_numpy() for name in table}, task)
