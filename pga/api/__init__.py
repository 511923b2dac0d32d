"""The functions and classes that users and the command line call."""
