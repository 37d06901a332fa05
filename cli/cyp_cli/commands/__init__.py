"""One module a command. Each imports its libraries when it runs, so that `cyp --help` is quick."""
