"""Geographic coordinates on a sphere of the Earth's mean radius."""

import math

import numpy as np

EARTH_RADIUS_M = 6_371_008.8


def to_cartesian(degrees: np.ndarray) -> np.ndarray:
    """Return Earth-centered points in meters for `degrees`, rows of latitude and longitude."""
    latitude, longitude = np.radians(degrees).T
    cosine = np.cos(latitude)
    return EARTH_RADIUS_M * np.column_stack([cosine * np.cos(longitude), cosine * np.sin(longitude), np.sin(latitude)])


def arc_to_chord(arc_m: float) -> float:
    """Return the straight-line distance of two points whose great-circle distance is `arc_m`."""
    return 2 * EARTH_RADIUS_M * math.sin(min(arc_m / EARTH_RADIUS_M, math.pi) / 2)


def chord_to_arc(chord_m: float) -> float:
    """Return the great-circle distance of two points whose straight-line distance is `chord_m`."""
    return 2 * EARTH_RADIUS_M * math.asin(min(chord_m / EARTH_RADIUS_M / 2, 1))


def project_to_plane(degrees: np.ndarray) -> np.ndarray:
    """Return the azimuthal equidistant projection of `degrees` about their centroid.

    The input rows are latitude and longitude, and the output rows are meters east and north.
    """
    points = to_cartesian(degrees)
    x, y, z = points.mean(axis=0)
    latitude, longitude = np.degrees([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])
    axes = np.array([[0, longitude + 90], [latitude + 90, longitude], [latitude, longitude]])
    east, north, up = to_cartesian(axes) @ points.T / EARTH_RADIUS_M
    distance = EARTH_RADIUS_M * np.arctan2(np.hypot(east, north), up)
    bearing = np.arctan2(east, north)
    return np.column_stack([distance * np.sin(bearing), distance * np.cos(bearing)])
