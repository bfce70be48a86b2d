"""Writes the samples of the current format: `python -m tests.formats.write`."""

import json
import pickle
from pathlib import Path

import fastsmo
from fastsmo._estimators.state import FORMAT
from tests import samples
from tests.io import zoo

NAMES = [name for name in fastsmo.__all__ if name in zoo.NAMES]
NAMES += ["far origin", "sparse", "standard", "streamed", "weighted probabilities"]
NAMES += ["labels", "outputs", "linear labels", "linear outputs", "linear probabilities", "sum"]
MODELS = {name: zoo.fitted(name) for name in NAMES}
MODELS["SequenceSVC"] = fastsmo.SequenceSVC().fit(*samples.chains())

if __name__ == "__main__":
    (folder := Path(__file__).parent / str(FORMAT)).mkdir(exist_ok=True)
    answers = {"rows": (rows := zoo.ROWS[:8]).tolist()}
    for name, model in MODELS.items():
        stem = name.replace(" ", "-")
        fastsmo.save(model, folder / f"{stem}.fastsmo")
        if name != "standard":  # a scaler's pickle is tied to scikit-learn's version
            (folder / f"{stem}.pickle").write_bytes(pickle.dumps(model))
        answers[stem] = {key: own.tolist() for key, own in zoo.answers(model, rows).items()}
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in answers.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
