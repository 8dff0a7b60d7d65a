"""The peer of `photic core fuse`: Spectral Python and OpenCV, whose DIS flow stands in for SIFT flow."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from spectral.io import envi


def open_scan(scan):
    """The counts, a function from a line of them to reflectance, and the wavelengths."""
    images = [
        envi.open(scan / "capture" / f"{part}{scan.name}.hdr") for part in ("", "DARKREF_", "WHITEREF_")
    ]
    counts, *references = (image.open_memmap(interleave="source") for image in images)
    dark, white = (frames.mean(axis=0, dtype=np.float32) for frames in references)
    gain = 1 / np.maximum(white - dark, 1)
    return counts, lambda frame: (frame - dark) * gain, np.array(images[0].bands.centers)


def first_component(cube):
    spectra = cube[:: len(cube) // 48 or 1, :, ::3].transpose(1, 0, 2).reshape(cube.shape[1], -1)
    axis = np.linalg.eigh(np.cov(spectra)).eigenvectors[:, -1].astype(np.float32)
    image = (axis * np.sign(axis.sum())) @ cube
    return (128 + 40 * (image - image.mean()) / image.std()).clip(0, 255).astype(np.uint8)


def fuse(vnir, swir, output):
    (fine, fine_reflectance, fine_nm), (coarse, coarse_reflectance, coarse_nm) = map(open_scan, (vnir, swir))
    moving = coarse_reflectance(coarse)
    lines, _, samples = moving.shape
    along, shrunk = len(fine) // lines, np.empty((lines, len(fine_nm), samples), np.float32)
    for line in range(lines):
        frame = fine_reflectance(fine[line * along : (line + 1) * along].mean(axis=0, dtype=np.float32))
        shrunk[line] = cv2.resize(frame, (samples, len(fine_nm)), interpolation=cv2.INTER_AREA)
    fixed_image, moving_image = first_component(shrunk[:, 60:]), first_component(moving[:, :280])
    offset = np.float32(cv2.phaseCorrelate(np.float32(fixed_image), np.float32(moving_image))[0])
    grid = np.indices((lines, samples), np.float32)[::-1].transpose(1, 2, 0).copy()
    placed = cv2.remap(moving_image, grid + offset, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    flow = offset + cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(
        fixed_image, placed, None
    )
    places, own = grid + flow, fine_nm < coarse_nm[0]
    for band in range(len(coarse_nm)):
        moving[:, band] = cv2.remap(moving[:, band], places, None, cv2.INTER_LINEAR, borderValue=np.nan)
    output.mkdir(exist_ok=True)
    with (output / "reflectance.raw").open("wb") as file:
        for line in range(lines):
            file.writelines([shrunk[line, : own.sum()], moving[line]])
        os.fsync(file.fileno())
    wavelengths_nm = [*fine_nm[own], *coarse_nm]
    layout = {"lines": lines, "samples": samples, "bands": len(wavelengths_nm), "interleave": "bil"}
    envi.write_envi_header(
        output / "reflectance.hdr", {**layout, "data type": 4, "wavelength": wavelengths_nm}
    )
    registered, figure = cv2.remap(moving_image, places, None, cv2.INTER_LINEAR), Figure()
    figure.subplots().imshow(np.dstack([registered, fixed_image, registered]))
    figure.savefig(output / "registration.png")


if __name__ == "__main__":
    fuse(*map(Path, sys.argv[1:]))
