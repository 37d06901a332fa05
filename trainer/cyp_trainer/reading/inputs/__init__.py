"""From the paths and tables that a user gives to local files, and from their bytes to text."""
