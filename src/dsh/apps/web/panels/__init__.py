"""The panels around a session. Each is a row of the bundle `web-ui`, with its template in `../templates`."""
