"""Register two cameras' principal components, as images of (lines, samples, components)."""

from typing import Any

import numpy as np

from photic.dsp.sift_flow import sift_flow
from photic.errors import import_extra

SMALLEST_SIDE = 12
_INVERTED_BY = 1.1
"""An inverted match must beat the plain one by this factor."""
_DETAIL_PX, _STRUCTURE_PX, _FLOW_PX = 1.5, 4.0, 1.5
_PLAIN_ROUNDS, _MATCHED_ROUNDS = 2, 3
_ENLARGE_BELOW_PX = 64


def opencv() -> Any:
    return import_extra("cv2", "fusion")


def _blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return opencv().GaussianBlur(image, (0, 0), sigma_px).reshape(image.shape)


def _contrast(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Detail of even strength, so that neither the liner's edges nor a camera's own shading dominate."""
    detail = image - _blur(image, sigma_px)
    return detail / np.sqrt(_blur(detail**2, 2 * sigma_px) + 0.1 * np.mean(detail**2) + np.float32(1e-20))


def fill_holes(image: np.ndarray) -> np.ndarray:
    """Give each pixel that is NaN its nearest neighbour's value."""
    is_hole = np.isnan(image[..., 0])
    if is_hole.all() or not is_hole.any():
        return np.nan_to_num(image)
    cv2 = opencv()
    # Its labels count the other pixels from 1, in order.
    _, nearest = cv2.distanceTransformWithLabels(
        is_hole.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return image[~is_hole][nearest - 1]


def resample(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    cv2 = opencv()
    down, across = np.indices(flow.shape[:2], np.float32) + flow.transpose(2, 0, 1)
    return cv2.remap(image, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).reshape(
        image.shape
    )


def similarity(fixed: np.ndarray, moved: np.ndarray, is_inside: np.ndarray) -> float:
    """The correlation of the first components' detail."""
    first, second = (_contrast(image[..., 0].copy(), _STRUCTURE_PX)[is_inside] for image in (fixed, moved))
    spread = np.sqrt(np.sum(first**2) * np.sum(second**2))
    return float(first @ second / spread) if spread > 0 else 0.0


def texture_similarity(fixed: np.ndarray, moved: np.ndarray) -> float:
    """The same without layers and the liner's edges, which look alike in a mirror."""
    across = [image - image.mean(axis=1, keepdims=True) for image in (fixed, moved)]
    first, second = (image - image.mean(axis=0) for image in across)
    return similarity(first, second, np.ones(fixed.shape[:2], bool))


def find_offset(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, int]:
    """The whole-pixel shift at which the images match best, and -1 if they do so inverted, else 1."""
    first, second = (_contrast(image[..., 0].copy(), _STRUCTURE_PX) for image in (fixed, moving))
    shape = tuple(opencv().getOptimalDFTSize(int(side)) for side in np.add(first.shape, second.shape))
    sums = np.fft.irfft2(np.fft.rfft2(second, shape) * np.fft.rfft2(first, shape).conj(), shape)
    shifts, overlaps = [], []
    for length, own, other in zip(shape, first.shape, second.shape, strict=True):
        shifts.append(np.where(np.arange(length) < other, np.arange(length), np.arange(length) - length))
        overlap = (np.minimum(own, other - shifts[-1]) - np.maximum(0, -shifts[-1])) / min(own, other)
        overlaps.append(np.where(overlap >= 0.5, overlap, np.inf).astype(np.float32))
    # Over the root of the overlap, a chance match is as unlikely at one shift as at another.
    scores = sums / np.sqrt(np.outer(*overlaps))
    sign = -1 if -scores.min() > _INVERTED_BY * scores.max() else 1
    row, column = np.unravel_index((sign * scores).argmax(), shape)
    return np.array([shifts[0][row], shifts[1][column]]), sign


def register(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """(lines, samples, 2) steps, down and across, from each pixel of `fixed` to its match in `moving`."""
    first, second = fixed[..., 0].copy(), moving[..., 0].copy()
    flow = _blur(sift_flow(first, second).astype(np.float32), 2.0)
    for _ in range(_PLAIN_ROUNDS):
        flow = _refine(first, second, flow)
    for _ in range(_MATCHED_ROUNDS):
        flow = _refine(*_most_alike(fixed, moving, flow), flow)
    return flow


def _most_alike(fixed: np.ndarray, moving: np.ndarray, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mixture of each camera's components that looks most like the other's: their first canonical pair.

    Minerals that are bright in one range only would otherwise pull the flow by some tenths of a pixel.
    """
    details, whiteners = [], []
    for image in (fixed, resample(moving, flow)):
        rows = (image - _blur(image, 2.0)).reshape(-1, image.shape[2]).astype(float)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        whiteners.append(axes / np.sqrt(variances.clip(0) + 1e-6 * variances[-1] + 1e-30))
        details.append(rows @ whiteners[-1])
    left, _, right = np.linalg.svd(details[0].T @ details[1])
    return fixed @ (whiteners[0] @ left[:, 0]).astype("f4"), moving @ (whiteners[1] @ right[0]).astype("f4")


def _refine(fixed: np.ndarray, moving: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Below a pixel, by OpenCV's DIS flow between `fixed` and `moving` as the flow so far places it."""
    cv2, zoom = opencv(), 2 if min(fixed.shape) < _ENLARGE_BELOW_PX else 1  # Its patches need room.
    pair = []
    for image in (fixed, resample(moving, flow)):
        enlarged = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        pair.append((128 + 40 * _contrast(enlarged, zoom * _DETAIL_PX)).clip(0, 255).astype(np.uint8))
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchSize(4 + 4 * zoom)
    dis.setPatchStride(4)
    dis.setCoarsestScale(1)
    steps = cv2.resize(dis.calc(*pair, None), fixed.shape[::-1], interpolation=cv2.INTER_AREA)
    rest = steps[..., ::-1] / zoom  # OpenCV's steps are across, then down.
    return _blur(resample(flow, rest) + rest, _FLOW_PX)
