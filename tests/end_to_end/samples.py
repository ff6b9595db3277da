"""Small generated data sets whose targets can be learnt, and jobs on them."""

import numpy as np

# Nothing divides it: neither a batch size nor a number of workers.
ROWS = 101
# Keys of `train` for a run that does not end by itself.
ENDLESS = {"epochs": 1_000_000, "max_steps": 10_000_000, "schedule": "constant"}


def arrays(kind, target="classes", rows=ROWS, seed=0):
    """Inputs of a kind, and three unequal classes, one number, or several numbers."""
    random = np.random.default_rng(seed)
    shapes = {"vector": (13,), "spectrum": (21,), "sequence": (19, 3), "image": (12, 11, 3)}
    if kind == "pixels":
        x = random.integers(256, size=(rows, 13, 10), dtype=np.uint8)
    elif kind == "tokens":
        x = random.integers(11, size=(rows, 17), dtype=np.int32)
    else:
        x = random.standard_normal((rows, *shapes[kind]), dtype=np.float32)
    flat = x.reshape(rows, -1).astype(np.float64)
    flat = (flat - flat.mean()) / flat.std()
    signal = flat[:, :3] + flat[:, 3:6] + 0.3 * random.standard_normal((rows, 3))
    if target == "classes":
        return x, (signal + np.array([1, 0, -0.5])).argmax(axis=1)
    numbers = (signal * [1, 2, 0.5] + [0.5, -1, 0]).astype(np.float32)
    return x, numbers[:, 0] if target == "number" else numbers


def save_arrays(folder, name, x, y):
    """Returns the value of `data.train` or `data.test`."""
    np.save(folder / f"{name}-x.npy", x)
    np.save(folder / f"{name}-y.npy", y)
    return {"inputs": f"{name}-x.npy", "targets": f"{name}-y.npy"}


def array_job(folder, x, y, layers, **train):
    """By default, the 20 steps of plain SGD after which two trainings are compared."""
    defaults = {"epochs": 20, "max_steps": 20, "batch_size": 16, "precision": "fp32"}
    return {
        "data": {"train": save_arrays(folder, "train", x, y), "validation": "none"},
        "model": {"layers": layers},
        "train": defaults | {"optimizer": "sgd", "learning_rate": 0.1} | train,
    }


def write_table(path, rows=600, kinds=("flat", "house", "villa"), seed=0, size_offset=0):
    """Numbers with gaps and a category; `kind` and `price` both follow from them."""
    random = np.random.default_rng(seed)
    centres = {"barn": 0, "flat": 60, "house": 120, "villa": 180}
    premiums = {"north": 0, "south": 40000, "west": 90000}
    lines = ["size,age,district,kind,price"]
    for _ in range(rows):
        kind, district = random.choice(kinds), random.choice(list(premiums))
        size = centres[kind] + size_offset + 8 * random.standard_normal()
        age = "" if random.random() < 0.05 else f"{random.uniform(0, 80):.1f}"
        price = 2000 * size + premiums[district] + 3000 * random.standard_normal()
        lines.append(f"{size:.2f},{age},{district},{kind},{price:.0f}")
    path.write_text("\n".join(lines) + "\n")
    return path.name


def table_job(folder, target="kind", **sections):
    return {"data": {"train": write_table(folder / "homes.csv"), "target": target}} | sections


def write_reviews(path, rows=400):
    """Free text, in which one word gives the `mood` away."""
    random = np.random.default_rng(0)
    filler = ["the", "film", "was", "a", "plot", "and", "actors", "very", "quite", "story", "it"]
    clues = {"glad": ["superb", "lovely"], "sad": ["awful", "dull"]}
    lines = ["mood,review"]
    for _ in range(rows):
        mood = random.choice(list(clues))
        words = [*random.choice(filler, random.integers(7, 14)), random.choice(clues[mood])]
        lines.append(f"{mood},{' '.join(random.permutation(words))}")
    path.write_text("\n".join(lines) + "\n")
    return path.name
