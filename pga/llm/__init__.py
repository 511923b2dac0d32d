"""A client for chat models at any endpoint that implements OpenAI's API."""
