"""The PFSA's processing: from samples or journalled windows to classified particles."""
