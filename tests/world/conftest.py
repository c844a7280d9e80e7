from ssh_rig import remote_patch, sshd, world_patch

__all__ = ["remote_patch", "sshd", "world_patch"]
