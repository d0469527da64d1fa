"""Other libraries' interfaces, on top of Kiln."""
