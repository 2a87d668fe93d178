"""Make the folder `clips` from Debian's Asterisk prompts: python prepare.py [ROOT, where the packages are unpacked]

The prompts are spoken by Allison Smith, and licensed CC BY-SA 3.0. Every one of 6 to 40 words is taken, except
those whose script has a symbol or a remark that is not read out as it is written.
"""

import csv
import gzip
import re
import shutil
import sys
from pathlib import Path


def main(root: Path) -> None:
    sounds = root / "usr/share/asterisk/sounds/en_US_f_Allison"
    scripts = gzip.decompress((root / "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes())
    prompts = dict(re.findall(r"^([\w/-]+): ([\w .,?!'-]+)$", scripts.decode(), re.MULTILINE))
    Path("clips").mkdir(exist_ok=True)
    with open("clips/metadata.csv", "w", encoding="utf-8", newline="") as sheet:
        writer = csv.writer(sheet)
        writer.writerow(["file_name", "text"])
        for name, text in prompts.items():
            if 6 <= len(text.split()) <= 40 and (sounds / f"{name}.wav").is_file():
                file_name = f"{name.replace('/', '-')}.wav"
                shutil.copyfile(sounds / f"{name}.wav", Path("clips", file_name))
                writer.writerow([file_name, text])


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "/"))
