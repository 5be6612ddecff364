"""A module for each format, with `read(path)` and `write(picture, output)`.

`write` gets a picture that its own `read` made, or one that `convert.fit` has brought within what
the format holds, with nothing native left on it.
"""
