"""Helpers for inspecting Matplotlib figures."""


def find_artists(parent, gid):
    """Return the artists below `parent` whose group id is `gid`."""
    return parent.findobj(lambda artist: artist.get_gid() == gid)
