"""Write the files in `written/` with the real libraries: python write_with_libraries.py

It needs datasets, pandas, openpyxl, XlsxWriter and Pillow, which the tests that read the files do not.
"""

import json
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import datasets
import openpyxl
import pandas as pd
from PIL import Image

FOLDER = Path(__file__).parent / "written"
ROWS = [
    {"name": "007", "prompt": '"Stop," she said;\n猫', "reference": "crème", "seed": 1, "speaker": "a"},
    {"name": "b", "prompt": 'tile_x0100_y0200\t5" tall', "reference": None, "seed": None, "speaker": "a"},
    {"name": "c", "prompt": "-5 °C, ذَهَبَ", "reference": "1.50", "seed": 3, "speaker": "b"},
]
CASES = [
    {"id": "a", "input": {"photo": "a.png"}, "expected": {"colour": "red", "tags": ["x"]}, "metadata": {"n": 1}},
    {"id": "b", "input": {"photo": "b.png"}, "expected": {"tags": ["y", "z"]}, "metadata": {"shop": "it's"}},
]


def write_tables():
    frame = pd.DataFrame(ROWS)
    frame.to_csv("flat-pandas.csv")
    frame.to_csv("flat-pandas.tsv.gz", sep="\t", index=False)
    frame.to_json("flat-pandas.jsonl.gz", orient="records", lines=True)
    frame.to_json("flat-pandas.json", orient="records")
    frame.set_index("name").to_parquet("flat-pandas.parquet")
    frame.to_excel("flat-pandas.xlsx", engine="openpyxl")
    frame.to_excel("flat-xlsxwriter.xlsx", engine="xlsxwriter", startrow=2, startcol=1)
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_csv("flat-datasets.csv")
    dataset.to_json("flat-datasets.jsonl")
    dataset.to_parquet("flat-datasets.parquet")
    book = openpyxl.Workbook()
    for cells in (ROWS[0].keys(), *(row.values() for row in ROWS)):
        book.active.append(list(cells))
    book.save("flat-openpyxl.xlsx")

    pd.DataFrame(CASES).to_csv("nested-pandas.csv", index=False)
    pd.DataFrame(CASES).to_excel("nested-pandas.xlsx", index=False)
    pd.DataFrame(CASES).to_parquet("nested-pandas.parquet")
    pd.json_normalize(CASES).to_parquet("nested-dotted.parquet")
    pd.json_normalize(CASES).to_json("nested-dotted.jsonl", orient="records", lines=True)
    datasets.Dataset.from_list(CASES).to_parquet("nested-datasets.parquet")
    for name, rows in (("flat", ROWS), ("nested", CASES)):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def write_image_folder():
    for label, colour in (("cat", "red"), ("dog", "blue")):
        Path("pets", label).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(f"pets/{label}/1.png")
    with tempfile.TemporaryDirectory() as cache:
        pets = datasets.load_dataset("imagefolder", data_dir="pets", split="train", cache_dir=cache)
        # As push_to_hub does, so that the file holds the pictures and not this machine's paths.
        embedded = pets.with_format("arrow").map(datasets.table.embed_table_storage, batched=True)
        embedded.to_parquet("pets.parquet")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    write_tables()
    write_image_folder()
    libraries = ("datasets", "pandas", "openpyxl", "XlsxWriter")
    Path("versions.txt").write_text("".join(f"{name} {version(name)}\n" for name in libraries), encoding="utf-8")
