from pathlib import Path

from PIL import Image

from oloproof import current_case, media_file


def describe(case):
    photo = Path(case["photo"])
    thumbnail = Path("thumbs", photo.name)
    thumbnail.parent.mkdir(exist_ok=True)
    with Image.open(photo) as picture:
        picture.resize((24, 18)).save(thumbnail)
    current_case().media([media_file(photo, role="input"), media_file(thumbnail)])
    return {"caption": f"Product {photo.stem}"}
