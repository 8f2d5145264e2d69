"""The web service and the PACS connection. Internal: the routes and commands are the interface."""
