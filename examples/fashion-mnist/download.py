"""Downloads into data/ whichever files the machine does not have."""

import gzip
import hashlib
import urllib.request
import zlib

import dataset

SOURCE = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"

# Of the unpacked content, which is the same however a copy was compressed.
SHA256 = {
    dataset.TRAIN_IMAGES: "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    dataset.TRAIN_LABELS: "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    dataset.HELD_OUT_IMAGES: "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    dataset.HELD_OUT_LABELS: "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}
FIX = "Try again, or install Debian's dataset-fashion-mnist package."


def download(name):
    try:
        with urllib.request.urlopen(SOURCE + name, timeout=60) as response:
            packed = response.read()
        digest = hashlib.sha256(gzip.decompress(packed)).hexdigest()
    except (OSError, EOFError, zlib.error) as error:
        raise SystemExit(f"{SOURCE}{name}: {error}. {FIX}") from error
    if digest != SHA256[name]:
        raise SystemExit(f"{SOURCE}{name}: the checksum is {digest}, not {SHA256[name]}. {FIX}")
    dataset.DOWNLOAD_DIR.mkdir(exist_ok=True)
    # Renamed when whole, so that an interrupted run leaves nothing that looks finished.
    partial = dataset.DOWNLOAD_DIR / f"{name}.partial"
    partial.write_bytes(packed)
    partial.replace(dataset.DOWNLOAD_DIR / name)


if __name__ == "__main__":
    for name in SHA256:
        if dataset.find(name) is None:
            download(name)
        print(dataset.find(name))
