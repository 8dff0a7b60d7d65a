"""Place the SWIR on the VNIR: roughly as a whole, then tile by tile."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from photic.instruments.specim import registration
from photic.instruments.specim.fusion_inputs import Components
from photic.threads import map_on_cores

TILE_LINES, _MARGIN_LINES = 256, 32
_TILES_AT_ONCE, _MOST_DRIFT_PX = 4, 8
_SEARCH_LINES = 4096
POOR_CORRELATION = 0.5
_MIRROR_MARGIN = 0.05


class Quality(NamedTuple):
    first_line: int
    lines: int
    correlation_before: float
    correlation: float
    down_px: float
    across_px: float
    covered: float


class Tile(NamedTuple):
    places: np.ndarray
    """(lines, samples, 2): the line and sample in the SWIR's file of each fused pixel."""
    quality: Quality
    registered: np.ndarray
    """The SWIR's components, moved into place."""

    @property
    def lines(self) -> np.ndarray:
        return self.quality.first_line + np.arange(self.quality.lines)

    @property
    def flow(self) -> np.ndarray:
        """The steps to `places`."""
        return self.places - _grid(self.lines, self.places.shape[1])


@dataclass(frozen=True)
class Pair:
    fixed: Components
    moving: Components
    """Flipped and signed to match."""
    offset: np.ndarray
    """In whole lines and samples, from a pixel of `fixed` to about its match."""


def orient(fixed: Components, moving: Components, mirror: bool | None) -> tuple[Pair, list[str]]:
    """Also returns notes for the user."""
    if mirror is not None:
        return _placed(fixed, replace(moving, is_mirrored=mirror)), []

    def attempt(is_mirrored: bool) -> tuple[Pair, float]:
        pair = _placed(fixed, replace(moving, is_mirrored=is_mirrored))
        return pair, _texture_match(pair)

    (plain, as_seen), (flipped, as_flipped) = map_on_cores(attempt, (False, True))
    if (gain := as_flipped - as_seen) > _MIRROR_MARGIN:
        return flipped, ["The SWIR is mirrored, and was flipped."]
    doubt = "The core has too little texture to show whether the SWIR is mirrored. If it is, give --mirror."
    return plain, [doubt] * (gain > -_MIRROR_MARGIN)


def _placed(fixed: Components, moving: Components) -> Pair:
    starts = (image.window(np.arange(min(image.cube.lines, _SEARCH_LINES))) for image in (fixed, moving))
    offset, sign = registration.find_offset(*starts)
    return Pair(fixed, replace(moving, sign=sign), offset)


def _texture_match(pair: Pair) -> float:
    """Of half a tile, from the middle of what the search for the offset saw."""
    down = pair.offset[0]
    first, end = max(-down, 0), min(pair.fixed.cube.lines, pair.moving.cube.lines - down, _SEARCH_LINES)
    start = max((first + end - TILE_LINES // 2) // 2, first)
    tile = _register(pair, min(TILE_LINES // 2, end - start), start)
    return registration.texture_similarity(pair.fixed.window(tile.lines), tile.registered)


def register_tiles(pair: Pair) -> Iterator[Tile]:
    """A few at once, from where the last good one ended, so that an error of scale cannot build up."""
    starts = range(0, pair.fixed.cube.lines, TILE_LINES)
    while starts:
        guess = pair.offset
        for tile in list(map_on_cores(partial(_register, pair, TILE_LINES), starts[:_TILES_AT_ONCE])):
            starts, quality = starts[1:], tile.quality
            yield tile
            if quality.correlation >= POOR_CORRELATION:
                pair = replace(pair, offset=np.round([quality.down_px, quality.across_px]).astype(int))
            if np.abs(pair.offset - guess).max() > _MOST_DRIFT_PX:  # The rest began too far off.
                break


def _grid(lines: np.ndarray, samples: int) -> np.ndarray:
    return np.stack(np.broadcast_arrays(lines[:, None], np.arange(samples)), axis=-1)


def _register(pair: Pair, count: int, start: int) -> Tile:
    fixed, moving, offset = pair.fixed, pair.moving, pair.offset
    stop = min(start + count, fixed.cube.lines)
    lines = np.arange(max(start - _MARGIN_LINES, 0), min(stop + _MARGIN_LINES, fixed.cube.lines))
    samples, own = np.arange(fixed.cube.samples), slice(start - lines[0], stop - lines[0])
    first, second = fixed.window(lines), moving.window(lines + offset[0], samples + offset[1])
    flow = registration.register(first, second)
    registered = registration.resample(second, flow)
    places = _grid(lines[own], len(samples)) + offset + flow[own]
    ends = np.array([moving.cube.lines, moving.cube.samples]) - 0.5
    is_scored = np.zeros(flow.shape[:2], bool)
    is_scored[own] = ((places >= -0.5) & (places <= ends)).all(axis=2)
    before, after = (registration.similarity(first, image, is_scored) for image in (second, registered))
    down_px, across_px = offset + np.median(flow[own], axis=(0, 1))
    quality = Quality(start, stop - start, before, after, down_px, across_px, is_scored[own].mean())
    return Tile(np.stack(moving.in_file(places[..., 0], places[..., 1]), axis=-1), quality, registered[own])
