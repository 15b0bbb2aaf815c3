"""From a configuration's `encryption` block to the codecs of the stack's state and plans."""
