"""The pages of the settings. Each is a row of the bundle `web-ui`, with its template in `../templates/settings`."""
