"""OpenTofu's encryption of states and plans, in its formats.

Everything that is stored passes through a `codec.Codec`. Its methods get their keys from key
providers, whose metadata is stored beside the ciphertext and leads back to the key. Only `codec`,
`envelope`, `files` and `journal` are imported by a stack without encryption.
"""
