"""The stages that score a document's candidates and sort them, best first."""
