from shell_rig import rig

__all__ = ["rig"]
