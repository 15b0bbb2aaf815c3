"""The pages: HTML made here, which one small script keeps up to date."""
