"""Directory trees to upload, as dictionaries from path to content."""

import random


def plant(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def contents(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def random_tree(seed, alphabet):
    chance = random.Random(seed)
    directories, files = [""], {}
    for number in range(150):
        path = f"{chance.choice(directories)}{''.join(chance.choices(alphabet, k=3))}{number}"
        if chance.random() < 0.2:
            directories.append(f"{path}/")
        else:
            files[path] = chance.randbytes(chance.choice([0, 1, 100, 100, 32768, 70001]))
    return files
