"""From text to syntax trees: the scanner, the grammar, its parser and the JSON syntax."""
