"""Reports as plain text, for tests that compare them."""


def text_of(lines):
    return "".join(f"{line.text}\n" for line in lines)
