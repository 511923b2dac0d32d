"""Readers for support dialogs and their labels."""
