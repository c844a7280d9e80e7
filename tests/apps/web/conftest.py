from web_rig import browser, served, visit

__all__ = ["browser", "served", "visit"]
