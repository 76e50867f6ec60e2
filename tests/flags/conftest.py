from tests.flags.plane import open_plane

__all__ = ["open_plane"]
