"""ByteDance's cluster M3 (bytedance/research-cluster-dataset, Apache-2.0) as Kubernetes objects.

python -m bench.m3_data M3.json FOLDER [--lived-in]

It writes FOLDER/dump.json and FOLDER/traffic.csv.
"""

import argparse
from pathlib import Path

from tests.kit.files import write_dump, write_traffic
from tests.kit.m3_data import lived_in, load

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lived-in", action="store_true")
    arguments = parser.parse_args()
    made, flows = (lived_in if arguments.lived_in else load)(arguments.m3)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(write_dump(arguments.folder / "dump.json", made))
    print(write_traffic(arguments.folder / "traffic.csv", flows))
