"""One upload fans out into several sizes, and is published once all of them exist.

pip install pillow
python thumbnails.py photo.jpg
workline worker thumbnails:app --concurrency 3 --until-empty
"""

import sys
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from workline import App, Context, Message, Reject

SIZES = (64, 256, 1024)

app = App()


class Uploaded(Message):
    photo: Path


class Resize(Message):
    photo: Path
    size: int


class Publish(Message):
    photo: Path


@app.handler
def fan_out(msg: Uploaded, ctx: Context) -> None:
    ctx.send_group([Resize(msg.photo, size) for size in SIZES], then=Publish(msg.photo))


# Decoding an upload can hang, crash or leak. Isolated, that ends one child and nothing else.
@app.handler(isolate=True, timeout=30, max_attempts=3)
def resize(msg: Resize) -> None:
    try:
        with Image.open(msg.photo) as original:
            image = ImageOps.exif_transpose(original).convert("RGBA")
    except UnidentifiedImageError:
        raise Reject(f"{msg.photo.name} is not an image") from None  # No retry would help.
    image.thumbnail((msg.size, msg.size))
    image.save(f"{msg.photo}.{msg.size}.png")


@app.handler
def publish(msg: Publish) -> None:
    print(f"Published {msg.photo.name} in {len(SIZES)} sizes", flush=True)


if __name__ == "__main__":
    app.send_many(Uploaded(Path(name).resolve()) for name in sys.argv[1:])
