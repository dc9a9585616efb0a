import io

from PIL import Image


def picture(width=40, height=20, kind="PNG", **options):
    saved = io.BytesIO()
    Image.effect_noise((width, height), 64).convert("RGB").save(saved, kind, **options)
    return saved.getvalue()
