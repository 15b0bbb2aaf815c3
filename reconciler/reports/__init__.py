"""Plans and states as people and other tools read them."""
