"""Compare `bt.twin` with posteriordb's reference draws and with figures recomputed by quadrature.

Run it from the repository's root, with BAYESTWIN_REFERENCE_DATA set. Arguments keep the models
whose names contain one of them. The exit status is 1 if any model is off.
"""

import os
import sys
from pathlib import Path

import bayestwin as bt

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.model_twin import models


def main(wanted):
    data, off = Path(os.environ["BAYESTWIN_REFERENCE_DATA"]), []
    print(f"{'model':68} {'stated':>8} {'gap, sd':>8} {'gap, MCSE':>10} {'evidence':>9}")
    for name, entry in models.references(data).items():
        if wanted and not any(part in name for part in wanted):
            continue
        grouped = name.endswith("centered")
        for centred in (True, False) if grouped else (False,):
            twin = bt.twin(models.posteriordb(data, name, centred))
            gaps = models.gaps(twin, entry)
            form = (", centred" if centred else ", non-centred") if grouped else ""
            label = name.removesuffix("_centered").removesuffix("_noncentered") + form
            print(
                f"{label:68} {twin.error:8.0e} {gaps['recomputed']:8.0e} {gaps['draws']:10.1f} "
                f"{gaps['evidence']:9.0e}",
                flush=True,
            )
            allowed = 1e-3 + entry.get("quadrature_change_in_sd", 0)
            if gaps["recomputed"] > allowed or gaps["evidence"] > allowed or gaps["draws"] > 4:
                off.append(label)
    print(f"Off: {', '.join(off)}" if off else "Every model agrees.")
    return bool(off)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
