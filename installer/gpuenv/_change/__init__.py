"""The only writer of an environment. A Plan says what must change, and `driver` carries it out."""
