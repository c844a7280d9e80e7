"""`dsh desktop`: the web app in a native window, with the system's folder picker."""
